"""What a node has only in memory, and lets the others see: its listeners and unfinished answers."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from mcpolly.events.database import Database
from mcpolly.handlers.assistant.setup import cleaned
from mcpolly.handlers.keyring import Caller

MOST_WORDS = 90_000
# A node that is up has shown what it has within this time.
LAG_SECONDS = 5.0
_LOOK_SECONDS, _REPEAT_SECONDS = 0.2, 1.0


@dataclass(frozen=True, eq=False)
class Listener:
    """An MCP client with a stream open to this process."""

    caller: Caller
    version: str
    since: int
    is_open: Callable[[], bool]


class Client(BaseModel):
    actor: str
    name: str | None
    version: str
    collections: list[str] | None
    since: int


class Present(BaseModel):
    clients: list[Client] = []
    answers: dict[int, str] = {}


class Node:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.listening: dict[Listener, None] = {}
        # What the assistant has written so far of each answer, by the position of its question.
        self.writing: dict[int, str] = {}

    async def clients(self) -> list[Client]:
        """On every node, the latest to connect first."""
        found = self._clients() + [it for node in await self._shown() for it in node.clients]
        return sorted(found, key=lambda it: it.since)[::-1]

    async def answers(self) -> dict[int, str]:
        """The turns that some node is at work on."""
        others = {turn: text for it in await self._shown() for turn, text in it.answers.items()}
        return others | self._answers()

    async def turns_with_words(self) -> set[int]:
        """Those that a node is writing, or still shows."""
        return set(self.writing).union(*(it.answers for it in await self._shown(own_too=True)))

    async def keep_showing(self) -> None:
        shown, shown_at = None, 0.0
        while self._database.is_shared:
            seen = tuple(self.listening), dict(self.writing)
            if seen != shown or time.monotonic() - shown_at > _REPEAT_SECONDS:
                present = Present(clients=self._clients(), answers=self._answers())
                await self._database.show_node(present.model_dump_json())
                shown, shown_at = seen, time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _shown(self, *, own_too: bool = False) -> list[Present]:
        states = await self._database.shown_by_nodes(own_too=own_too)
        return list(map(Present.model_validate_json, states))

    def _answers(self) -> dict[int, str]:
        return {turn: cleaned(text, (), MOST_WORDS) for turn, text in self.writing.items()}

    def _clients(self) -> list[Client]:
        return [
            Client(
                actor=it.caller.actor,
                name=it.caller.client,
                version=it.version,
                collections=None if (names := it.caller.collections) is None else sorted(names),
                since=it.since,
            )
            for it in self.listening
            if it.is_open()
        ]
