"""One server at a time runs the reactors and the background projections."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import structlog

from mcpolly.events.terms import TERM, begin_term
from mcpolly.handlers.persistence import keep_trying
from mcpolly.handlers.recorder import Recorder

Duties = Mapping[str, Callable[[], Awaitable[None]]]

_CONFIRM_SECONDS = 1.0


async def lead(recorder: Recorder, duties: Callable[[], Duties]) -> None:
    """Wait for the lead, and do the duties until it is lost. They start afresh in each term."""
    async with recorder.log.database.leading() as confirm:
        # This takes the write lock, so the last leader has committed all that it ever will.
        term = await recorder.writer.run(lambda batch: begin_term(batch.sql), alone=True)
        if recorder.log.database.is_shared:
            structlog.get_logger().info("this server runs the reactors", term=term)
        unfenced = TERM.set(term)
        tasks = [asyncio.create_task(keep_trying(*it)) for it in duties().items()]
        TERM.reset(unfenced)
        try:
            while True:
                await asyncio.sleep(_CONFIRM_SECONDS)
                await confirm()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
