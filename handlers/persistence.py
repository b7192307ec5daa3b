"""Background work that a fault must not end."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from mcpolly.events.refusals import Unavailable

RESTART_SECONDS = 2.0


async def keep_trying(name: str, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await work()
        except Unavailable as refusal:
            structlog.get_logger().warning("work will start again", name=name, cause=str(refusal))
        except Exception:
            structlog.get_logger().exception("work failed, and will start again", name=name)
        await asyncio.sleep(RESTART_SECONDS)
