"""Tell listening clients when skills or documents change, whichever process changed them."""

import asyncio
import math
from collections.abc import Set

from mcp.server.subscriptions import ServerEvent, SubscriptionBus
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged

from mcpolly.events.event import Event
from mcpolly.events.log import Log
from mcpolly.projections import knowledge, skills

# The first change is told at once. Those that follow it closely are told as one, when they pause.
QUIET_SECONDS, LONGEST_WAIT_SECONDS = 0.12, 10
# A change this long after the last notice is a first one again. No longer pause is waited for.
_BURST_SECONDS = 1.0

_NEWS = frozenset(knowledge.KNOWLEDGE.events)


class Announcer:
    def __init__(self, log: Log, bus: SubscriptionBus) -> None:
        self._log = log
        self._bus = bus
        self._news = asyncio.Event()
        self._told = 0, 0

    async def start(self) -> None:
        self._log.listeners.append(self._on_commit)
        self._told = await self._latest()

    async def run(self) -> None:
        loop, told_at = asyncio.get_running_loop(), -math.inf
        while True:
            await self._news.wait()
            self._news.clear()
            if (latest := await self._latest()) == self._told:
                continue
            if (gap := loop.time() - told_at) < _BURST_SECONDS:
                # The next change of a burst is due after much the same gap.
                latest = await self._after_a_pause(latest, max(2 * gap, QUIET_SECONDS))
            await self._tell(latest)
            told_at = loop.time()

    async def _after_a_pause(self, latest: tuple[int, int], quiet: float) -> tuple[int, int]:
        """Each further change doubles the pause that it takes."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LONGEST_WAIT_SECONDS
        until = loop.time() + min(quiet, _BURST_SECONDS)
        while (left := min(until, deadline) - loop.time()) > 0:
            await asyncio.sleep(min(left, QUIET_SECONDS))
            earlier, latest = latest, await self._latest()
            if latest != earlier:
                quiet *= 2
                until = loop.time() + min(quiet, _BURST_SECONDS)
        return latest

    async def _latest(self) -> tuple[int, int]:
        sql = self._log.database
        return await skills.last_change(sql), await knowledge.last_change(sql)

    async def _tell(self, latest: tuple[int, int]) -> None:
        changes: list[ServerEvent] = [ResourcesListChanged()]
        if latest[0] != self._told[0]:
            changes = [ToolsListChanged(), PromptsListChanged(), *changes]
        self._told = latest
        for change in changes:
            await self._bus.publish(change)

    def _on_commit(self, types: Set[type[Event]]) -> None:
        if types & _NEWS:
            self._news.set()
