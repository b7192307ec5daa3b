"""Keep projections current: all of them at start, and the background ones from then on."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog

from mcpolly.events.batch import Batch
from mcpolly.events.event import SERVER
from mcpolly.events.log import Log
from mcpolly.events.refusals import Conflict, Refusal, Unavailable
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner.generations import create, is_current, live, make_live, mark_stalled
from mcpolly.projections.runner.inline import outdated
from mcpolly.projections.runner.rebuild import Rebuilder
from mcpolly.projections.runner.replay import Replay, Stalled
from mcpolly.projections.runner.workspace import Workspace

RETRY_SECONDS = 5.0
_STEP = 1000
_GATHER_SECONDS, _QUIET_SECONDS = 0.1, 0.5
_REST_PER_EVENT = 0.02
_MOST_REST = 80

logger = structlog.get_logger()


async def prepare(
    rebuilder: Rebuilder, projections: Sequence[Projection[Any]], *, upgrade: bool
) -> None:
    """Give every projection tables, and bring the inline ones up to date.

    Nothing can be decided before that, so this waits for a rival process to finish or die.
    """
    database = rebuilder.log.database

    async def start_empty(batch: Batch) -> None:
        known = await live(batch.sql)
        missing = [it for it in projections if it.name not in known]
        await make_live(batch.sql, {it: await create(batch.sql, it, None) for it in missing})
        await batch.reload_projections()

    if {it.name for it in projections} - (await live(database)).keys():
        await rebuilder.writer.run(start_empty, alone=True)
    while stale := await outdated(database, projections):
        if not upgrade:
            # Rebuilding here would pull the tables from under a server of the other version.
            raise Unavailable(
                f"The {stale[0].name} projection is from another version of MCPolly. Restart the "
                "server with this version, or run `mcpolly projections rebuild`."
            )
        logger.info("rebuilding projections", names=[it.name for it in stale])
        try:
            await rebuilder.rebuild(stale, SERVER)
        except Conflict:
            await asyncio.sleep(1)


async def follow(rebuilder: Rebuilder, projection: Projection[Any]) -> None:
    """Run a background projection for as long as the server does."""
    while True:
        try:
            await _catch_up(rebuilder, projection)
        except Conflict:
            # Another process moved the checkpoint or is rebuilding; start again from what it left.
            await asyncio.sleep(_GATHER_SECONDS * 2)
        except Exception:
            logger.exception("projection is not advancing", name=projection.name)
            await asyncio.sleep(RETRY_SECONDS)


async def _catch_up(rebuilder: Rebuilder, projection: Projection[Any]) -> None:
    log, writer = rebuilder.log, rebuilder.writer
    generation = (await live(log.database))[projection.name]
    try:
        if not is_current(projection, generation):
            await rebuilder.rebuild([projection], SERVER)
            return
        replay = Replay([Workspace(projection, generation)])
        while True:
            head = await log.wait(replay.position)
            started = time.monotonic()
            await rebuilder.approach(replay, min(head, replay.position + _STEP))
            # Callers come first, so the more they wrote meanwhile, the longer this rests.
            took = time.monotonic() - started
            rest = min((log.head - head) * _REST_PER_EVENT, _MOST_REST * took)
            # At the head, events are left to gather, so that a trickle costs few transactions.
            await _rest(log, max(rest, _GATHER_SECONDS) if replay.position == head else rest)
    except Stalled as stalled:
        cause = str(stalled)

        async def record_stall(batch: Batch) -> None:
            mark_stalled(batch.sql, generation, cause)

        with suppress(Refusal):
            if is_current(projection, generation):
                # The failed page left the cache half changed. Redo its sound part afresh.
                sound = Replay([Workspace(projection, generation)])
                await rebuilder.approach(sound, stalled.position - 1)
            await writer.run(record_stall, alone=True)
        raise


async def _rest(log: Log, seconds: float) -> None:
    """It ends early once nobody is writing."""
    until, seen = time.monotonic() + seconds, None
    while (left := until - time.monotonic()) > 0 and seen != log.head:
        seen = log.head
        await asyncio.sleep(min(left, _QUIET_SECONDS))
