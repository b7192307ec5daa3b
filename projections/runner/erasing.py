"""Carry out an erasure: the text, the projections' copies of it, and its traces in the files.

Every step can be done again, and by two processes at once.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcpolly.events import erasure as texts
from mcpolly.events.batch import Batch
from mcpolly.events.erasure import ErasureFinished, TextErased
from mcpolly.events.event import SERVER, Recorded
from mcpolly.events.log import Progress, unwatched
from mcpolly.events.refusals import Conflict, Unavailable
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.projections.erasures import ERASURES
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner import generations
from mcpolly.projections.runner.rebuild import LET_OTHERS_IN, Rebuilder
from mcpolly.projections.runner.replay import Replay
from mcpolly.projections.runner.workspace import Workspace

_AT_ONCE = 100
_CHECKPOINT_TRIES = 120


@dataclass
class Eraser:
    rebuilder: Rebuilder
    projections: Sequence[Projection[Any]]

    async def finish(self, position: int, progress: Progress = unwatched) -> int:
        """Return how many events lost their text."""
        log, writer = self.rebuilder.log, self.rebuilder.writer
        [record] = await log.load([position])
        assert isinstance(record.event, TextErased)
        for projection in self._indexes():
            await self._bring_up(projection, position)
        done = 0
        while positions := await texts.next_with_text(log.database, record.event, done, _AT_ONCE):
            await writer.run(partial(self._remove, positions, position), alone=True)
            progress(done := positions[-1])
            await asyncio.sleep(LET_OTHERS_IN)
        await writer.run(self._stop_rebuilds, alone=True)
        await self.rebuilder.sweep()
        count = await texts.erased_count(log.database, record.event, position)
        await writer.run(partial(self._close, record, count), alone=True)
        await self.clear_deleted()
        return count

    async def clear_deleted(self) -> None:
        for _ in range(_CHECKPOINT_TRIES):
            if await self.rebuilder.log.database.clear_deleted():
                return
            await asyncio.sleep(0.25)
        raise Unavailable(
            "The text is erased, but a long read by another program keeps it in the WAL file. "
            "End that program. The server then empties the file, as does its next start."
        )

    def _indexes(self) -> list[Projection[Any]]:
        return [it for it in self.projections if it.copies_text and not it.inline]

    async def _bring_up(self, projection: Projection[Any], position: int) -> None:
        """Past the erasure, it holds all that must be taken out, and nobody can add to that."""
        database = self.rebuilder.log.database
        while (
            generation := (await generations.live(database))[projection.name]
        ).position < position:
            with suppress(Conflict):
                if generations.is_current(projection, generation):
                    replay = Replay([Workspace(projection, generation)])
                    await self.rebuilder.approach(replay, position)
                else:
                    await self.rebuilder.rebuild([projection], SERVER)
            await asyncio.sleep(LET_OTHERS_IN)

    async def _remove(self, positions: list[int], erasure: int, batch: Batch) -> None:
        live = await generations.live(batch.sql)
        positions = await texts.still_with_text(batch.sql, positions)
        # A contentless index must be told the very words that it was given.
        for projection in self._indexes():
            [index] = projection.feeds
            table = index.copy(live[projection.name].number)
            for record in await batch.records_at(positions, projection.copies_text):
                for row in projection.fold(record, None):
                    batch.sql.dialect.plain_index.withdraw(batch.sql, table, *row)
        texts.remove_texts(batch.sql, positions, erasure)
        await self._stop_rebuilds(batch)

    async def _stop_rebuilds(self, batch: Batch) -> None:
        """One in progress may hold the text in its tables or in its memory."""
        copying = {it.name for it in self.projections if it.copies_text}
        for generation in await generations.generations(batch.sql, "building"):
            if generation.projection in copying:
                generations.abandon(batch.sql, generation)

    async def _close(self, record: Recorded, count: int, batch: Batch) -> None:
        """The event makes other processes drop their caches, so these copies cannot come back."""
        erasure = await ERASURES.get(batch.sql, record.position)
        if erasure and erasure.events is None:
            live = await generations.live(batch.sql)
            for projection in self.projections:
                if projection.scrub:
                    await projection.scrub(batch.sql, live[projection.name].number)
            await batch.reload_projections()
            finished = ErasureFinished(erasure=record.position, events=count)
            await batch.append(LOG_STREAM, record.actor, finished)
