"""Online rebuilds: build the next generation aside, in short transactions, then switch to it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcpolly.events.batch import Batch
from mcpolly.events.log import Log, Progress, latest, unwatched
from mcpolly.events.refusals import Conflict, Refusal
from mcpolly.events.replay import PAGE
from mcpolly.events.times import SECOND, Clock
from mcpolly.events.upkeep import LOG_STREAM, ProjectionsRebuilt
from mcpolly.events.writer import Writer
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner import generations
from mcpolly.projections.runner.generations import LEASE
from mcpolly.projections.runner.rebuild_failures import record_failure
from mcpolly.projections.runner.replay import Replay
from mcpolly.projections.runner.workspace import Workspace

# Long enough for a writer in another process to take the lock.
LET_OTHERS_IN = 0.002


@dataclass
class Rebuilder:
    log: Log
    writer: Writer
    clock: Clock

    async def rebuild(
        self,
        projections: Sequence[Projection[Any]],
        actor: str,
        progress: Progress = unwatched,
    ) -> int:
        """Replace the projections with fresh ones, and return how many events they now cover."""

        async def switch(batch: Batch) -> int:
            await self.finish(replay, batch, batch.position)
            built = {it.projection: it.generation for it in replay.workspaces}
            await generations.make_live(batch.sql, built)
            await batch.reload_projections()
            # The event is how other processes learn that they must write to the new tables.
            event = ProjectionsRebuilt(names=[it.name for it in projections])
            await batch.append(LOG_STREAM, actor, event)
            return replay.position

        async with self.aside(projections) as replay, self._record_failure(replay):
            # Even a few events may be large documents, so little is left for the lock.
            while True:
                start, head = replay.position, (await latest(self.log.database)).position
                await self.approach(replay, head, progress)
                if head - start <= PAGE:
                    break
            return await self.writer.run(switch, alone=True)

    @asynccontextmanager
    async def _record_failure(self, replay: Replay) -> AsyncIterator[None]:
        """Store an exception raised in the block on the generations of `replay`, and re-raise."""

        async def record(batch: Batch, error: Exception) -> None:
            built = (workspace.generation for workspace in replay.workspaces)
            record_failure(batch.sql, built, error)

        try:
            yield
        except Exception as error:
            with suppress(Refusal):
                await self.writer.run(partial(record, error=error), alone=True)
            raise

    @asynccontextmanager
    async def aside(self, projections: Sequence[Projection[Any]]) -> AsyncIterator[Replay]:
        """Empty generations under a lease. Those not made live are removed afterwards."""

        async def start(batch: Batch) -> Replay:
            now, names = self.clock(), {it.name for it in projections}
            for rival in await generations.generations(batch.sql, "building"):
                if rival.projection in names and rival.is_leased(now):
                    raise Conflict(
                        f"The {rival.projection} projection is already being rebuilt or checked. "
                        f"If that process has died, try again in {LEASE // SECOND} seconds."
                    )
            await generations.retire_abandoned(batch.sql, now)
            return Replay(
                [
                    Workspace(it, await generations.create(batch.sql, it, now + LEASE))
                    for it in projections
                ]
            )

        async def release(batch: Batch) -> None:
            for workspace in replay.workspaces:
                generations.abandon(batch.sql, workspace.generation)

        replay = await self.writer.run(start, alone=True)
        try:
            yield replay
        finally:
            # If this fails too, the lease runs out and a later sweep does the same.
            with suppress(Refusal):
                await self.writer.run(release, alone=True)
                await self.sweep()

    async def approach(self, replay: Replay, position: int, progress: Progress = unwatched) -> None:
        """Replay up to a position, folding outside the write lock."""
        while replay.position < position:
            await replay.fold(self.log.database, position)
            await self.writer.run(lambda it: replay.save(it.sql, self.clock() + LEASE), alone=True)
            progress(replay.position)

    async def finish(self, replay: Replay, batch: Batch, position: int) -> None:
        """Replay the last few events under the write lock."""
        while True:
            await replay.fold(batch.sql, position)
            await replay.save(batch.sql, self.clock() + LEASE)
            if replay.position >= position:
                return

    async def sweep(self) -> None:
        """Remove the tables of retired and abandoned generations."""
        while not await self.writer.run(
            lambda it: generations.sweep(it.sql, self.clock()), alone=True
        ):
            await asyncio.sleep(LET_OTHERS_IN)
