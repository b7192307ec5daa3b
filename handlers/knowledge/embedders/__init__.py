"""Embedders turn text into vectors. Any of them may be away, and nothing may depend on one."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

PROBE = "ready"
QUERY_SECONDS = 5.0
# After a failure, searches do not wait for the embedder for this long.
REST_SECONDS = 5.0

_FRESH_SECONDS = 30.0


class Away(Exception):
    """The embedder gave no vectors. The message says why, and is shown to callers."""


class Embedded(NamedTuple):
    # Differs whenever the vectors are not comparable with earlier ones of the same name.
    edition: str
    vectors: list[bytes]


class Embedder:
    """This one is always away: it stands for no embedder."""

    name = "none"
    ollama_model: str | None = None
    # How many passages to ask for at once. A query waits for at most that many.
    batch = 1

    def __init__(self) -> None:
        self.problem: str | None = None
        self._asked_at = -math.inf
        self._bulk = asyncio.Lock()

    @property
    def is_set(self) -> bool:
        return type(self) is not Embedder

    async def passages(self, texts: Sequence[str]) -> Embedded:
        async with self._bulk:
            return await self._ask(texts, None)

    async def query(self, text: str) -> Embedded:
        if self.problem and time.monotonic() - self._asked_at < REST_SECONDS:
            raise Away(self.problem)
        return await self._ask([text], QUERY_SECONDS)

    async def answers(self) -> bool:
        if self.problem or time.monotonic() - self._asked_at > _FRESH_SECONDS:
            with suppress(Away):
                await self.query(PROBE)
        return self.problem is None

    async def close(self) -> None:
        """Release whatever it holds."""

    async def _embed(self, texts: Sequence[str]) -> Embedded:
        raise Away("No embedding model is set.")

    async def _ask(self, texts: Sequence[str], seconds: float | None) -> Embedded:
        try:
            async with asyncio.timeout(seconds):
                embedded = await self._embed(texts)
        except (Away, TimeoutError) as error:
            problem = str(error) or "The embedding model is still starting, or slow to answer."
            self.problem, self._asked_at = problem, time.monotonic()
            raise Away(problem) from None
        self.problem, self._asked_at = None, time.monotonic()
        return embedded
