"""The reactor that keeps a lane running for each destination with alerts waiting."""

import asyncio
from collections import defaultdict
from collections.abc import Set

from mcpolly.events.alerts import (
    AlertFired,
    AlertRequeued,
    AlertTested,
    BudgetUnenforceable,
    RuleChanged,
    RuleDeleted,
    RuleSaved,
)
from mcpolly.events.event import Event
from mcpolly.handlers.alerts import destinations
from mcpolly.handlers.alerts.attempts import Result, give_up
from mcpolly.handlers.alerts.channels.http import open_client
from mcpolly.handlers.alerts.destinations import Destination
from mcpolly.handlers.alerts.lane import Lane, Sender
from mcpolly.handlers.context import Context
from mcpolly.handlers.persistence import keep_trying
from mcpolly.projections.rules import rules_with_mail

_NEWS = frozenset(
    {AlertFired, BudgetUnenforceable, AlertTested, AlertRequeued, RuleChanged, RuleDeleted}
)
_GATHER_SECONDS = 0.02


class Outbox:
    def __init__(self, context: Context, address: str) -> None:
        self._context = context
        self._address = address
        self._lanes: dict[Destination, Lane] = {}
        self._news = asyncio.Event()

    async def run(self) -> None:
        listeners = self._context.log.listeners
        listeners.append(self._on_commit)
        try:
            async with open_client() as client, asyncio.TaskGroup() as tasks:
                while True:
                    self._news.clear()
                    waiting = await self._sort_mail()
                    for destination in waiting.keys() - self._lanes.keys():
                        lane = self._lanes[destination] = Lane(
                            self._context, destination, client, self._address
                        )
                        tasks.create_task(self._drive(destination, lane))
                    for destination, lane in self._lanes.items():
                        lane.assign(waiting.get(destination, []))
                    await asyncio.sleep(_GATHER_SECONDS)
                    await self._news.wait()
        finally:
            listeners.remove(self._on_commit)

    async def _drive(self, destination: Destination, lane: Lane) -> None:
        await keep_trying("lane", lane.run)
        del self._lanes[destination]

    async def _sort_mail(self) -> dict[Destination, list[Sender]]:
        log, waiting = self._context.log, defaultdict[Destination, list[Sender]](list)
        if not (rules := await rules_with_mail(log.database)):
            return waiting
        urls = await destinations.urls(log.database)
        secrets = await destinations.signing_secrets(log.database)
        versions = await log.load((it.saved_from for it, _ in rules), text=False)
        for (rule, last_turn), version in zip(rules, versions, strict=True):
            assert isinstance(version.event, RuleSaved)
            if rule.id in urls:
                sender = Sender(rule.id, rule.url_from, last_turn, secrets.get(rule.id))
                waiting[Destination(version.event.channel_type, urls[rule.id])].append(sender)
            else:
                cause = "The rule was deleted." if rule.deleted_at else "The rule has no URL."
                await give_up(self._context, rule.id, Result("failed", cause))
        return waiting

    def _on_commit(self, types: Set[type[Event]]) -> None:
        if types & _NEWS:
            self._news.set()
