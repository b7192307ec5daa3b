"""One open MCPolly database, with its writer and its projections: what every operation runs on."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from mcpolly.events.log import Log, open_log
from mcpolly.events.places import Place
from mcpolly.events.refusals import Refusal
from mcpolly.events.times import Clock, system_clock
from mcpolly.events.writer import Writer
from mcpolly.handlers.assistant.setup import Setup
from mcpolly.handlers.keyring import Keyring
from mcpolly.handlers.knowledge.embedders import Embedder
from mcpolly.handlers.knowledge.vectors import Vectors
from mcpolly.handlers.nodes import Node
from mcpolly.handlers.persistence import keep_trying
from mcpolly.handlers.skills.catalog import Catalog, SkillPolicy
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner.background import follow, prepare
from mcpolly.projections.runner.erasing import Eraser
from mcpolly.projections.runner.inline import Inline
from mcpolly.projections.runner.rebuild import Rebuilder

_SWEEP_SECONDS = 600


class Recorder:
    def __init__(
        self,
        log: Log,
        projections: Sequence[Projection[Any]],
        clock: Clock,
        embedder: Embedder,
        policy: SkillPolicy,
    ) -> None:
        self.log = log
        self.projections = projections
        self.clock = clock
        self.inline = Inline(projections)
        self.writer = Writer(log, self.inline, clock)
        self.rebuilder = Rebuilder(log, self.writer, clock)
        self.eraser = Eraser(self.rebuilder, projections)
        self.keyring = Keyring(log, self.writer, clock)
        self.vectors = Vectors(log, self.writer, embedder)
        self.skills = Catalog(log.database, policy)
        self.node = Node(log.database)
        # A server sets this.
        self.assistant = Setup()
        # The server's public URL, without a trailing slash. A server sets this too.
        self.address = ""
        # The position and a hash of each agent's last tool call, which spare most look-ups of it.
        self.recent_calls: dict[int, tuple[int, int]] = {}
        self.opened = time.monotonic()
        self._tasks: set[asyncio.Task[Any]] = set()

    def background_work(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """What keeps the derived tables current. One server at a time does it."""
        followed = [it for it in self.projections if not it.inline]
        return {
            "sweeping": self._keep_sweeping,
            "vectors": self.vectors.follow,
            **{f"{it.name} projection": partial(follow, self.rebuilder, it) for it in followed},
        }

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run something that nobody waits for, until it ends or the recorder closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.vectors.close()
        await self.keyring.save_uses()
        await self.writer.close()

    async def _keep_sweeping(self) -> None:
        while True:
            with suppress(Refusal):
                await self.rebuilder.sweep()
            await asyncio.sleep(_SWEEP_SECONDS)


@asynccontextmanager
async def open_recorder(
    place: Place,
    *,
    create: bool = False,
    upgrade: bool = True,
    clock: Clock = system_clock,
    projections: Sequence[Projection[Any]] = PROJECTIONS,
    embedder: Embedder | None = None,
    skills: SkillPolicy | None = None,
) -> AsyncIterator[Recorder]:
    async with open_log(place, create=create) as log:
        recorder = Recorder(
            log, projections, clock, embedder or Embedder(), skills or SkillPolicy()
        )
        recorder.start(keep_trying("watching the log", log.watch))
        try:
            await prepare(recorder.rebuilder, projections, upgrade=upgrade)
            yield recorder
        finally:
            await recorder.close()
