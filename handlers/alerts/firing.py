"""The reactor that follows the log with the matcher, and appends what it decides."""

import asyncio
from contextlib import suppress
from functools import partial

from mcpolly.events.agents import agent_key, agent_stream
from mcpolly.events.alerts import AlertFired, AlertsHeld, BudgetUnenforceable, RuleSaved
from mcpolly.events.cursors import ALERTS, HISTORY, cursor_of, move_cursor
from mcpolly.events.event import stream_key
from mcpolly.events.refusals import Conflict
from mcpolly.events.stops import StopRequested
from mcpolly.events.times import MINUTE, SECOND
from mcpolly.handlers.alerts.feeding import Feeder, Overdraft
from mcpolly.handlers.alerts.matcher import Decision
from mcpolly.handlers.alerts.notices import stop_reason
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.silence import Uptime
from mcpolly.handlers.stops import StopRequest, stop_agent
from mcpolly.projections.agents import began_waiting, went_offline
from mcpolly.projections.alerts import ALERTS as ALERT_HISTORY
from mcpolly.projections.alerts import fetch_unpriced_alerts
from mcpolly.projections.errors import errors_since
from mcpolly.projections.pauses import PAUSES, pair
from mcpolly.projections.rules import rule_changes
from mcpolly.projections.stops import STOPS, Stop, latest_stop

_GATHER_SECONDS = 0.02
_TICK_SECONDS = 0.5
_AT_ONCE = 200
_CHECKPOINT_EVERY = 5000
_MOST_AGENTS = 5000
# Held-back counts are written at most once a second, and at most 50 a second on average.
_COUNT_EVERY, _PER_COUNT = SECOND, SECOND // 50


class Firing:
    """The checkpoint may lag: the matcher passes over whatever the log shows to be decided."""

    def __init__(self, context: Context, uptime: Uptime) -> None:
        self._context = context
        self._log = context.log
        self._uptime = uptime
        self._feeder = Feeder(context.log)
        self._matcher = self._feeder.matcher
        self._position = self._checkpoint = self._counted_at = 0

    async def run(self) -> None:
        await self.resume()
        while True:
            await self.step()
            await asyncio.sleep(_GATHER_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._log.wait(self._position)

    async def resume(self) -> None:
        """Recall what came before the checkpoint and still counts: rules, errors and waits."""
        log, sql = self._log, self._log.database
        self._position = self._checkpoint = await cursor_of(sql, ALERTS)
        self._matcher.awake_since = self._uptime.since()
        changed = set(await rule_changes(sql, 0, self._position))
        changes = [it.event for it in await log.load(changed, text=False)]
        rules = [it for it in changes if isinstance(it, RuleSaved)]
        recalled = set[int]()
        if window := max((it.window_minutes or 0 for it in rules), default=0):
            since = (await log.link(self._position)).time - window * MINUTE
            recalled.update(await errors_since(sql, since))
        if any(it.meaning == "agent_offline" for it in rules):
            recalled.update(await went_offline(sql))
        if any(it.meaning == "agent_waiting" for it in rules):
            recalled.update(await began_waiting(sql))
        history = await cursor_of(sql, HISTORY)
        past = sorted(changed | {it for it in recalled if history < it <= self._position})
        for start in range(0, len(past), 1000):
            records = await log.load(past[start : start + 1000], text=False)
            # Rules need their patterns. The text of the errors could be vast, and is not needed.
            patterns = await log.texts("agent_pattern", {it.position for it in records} & changed)
            for record in records:
                if isinstance(record.event, RuleSaved):
                    record.event.agent_pattern = patterns.get(record.position)
            await self._feeder.show(records)

    async def step(self) -> None:
        log, matcher = self._log, self._matcher
        now, head = self._context.recorder.clock(), log.head
        matcher.awake_since = self._uptime.since()
        if head > self._position:
            for change in await rule_changes(log.database, self._position, head):
                await self._advance(change - 1)
                await self._feeder.show(await log.load([change]))
                self._position = change
            await self._advance(head)
        matcher.pass_time(now)
        counting = abs(now - self._counted_at) >= _COUNT_EVERY + matcher.holding * _PER_COUNT
        if counting and matcher.holding:
            self._counted_at = now
        await self._append(matcher.take(held_too=counting))
        if overdrawn := self._feeder.overdrawn:
            self._feeder.overdrawn = {}
            await self._context.change(partial(_stop_overdrawn, overdrawn))
        if not matcher.holding and head - self._checkpoint >= _CHECKPOINT_EVERY:
            await self._context.change(partial(_move_on, head))
            self._checkpoint = head
            if len(matcher.agents) > _MOST_AGENTS:
                matcher.forget_idle(now)

    async def _advance(self, through: int) -> None:
        async for _ in self._feeder.show_range(self._position, through):
            await self._append(self._matcher.take(held_too=False))
        self._position = through

    async def _append(self, decisions: list[Decision]) -> None:
        for start in range(0, len(decisions), _AT_ONCE):
            await self._context.change(partial(_record, decisions[start : start + _AT_ONCE]))


async def _record(decisions: list[Decision], change: Change) -> None:
    for agent_id, met, rule in decisions:
        stream = agent_stream(agent_id)
        pause = await change.get(PAUSES, pair(met.rule_id, stream_key(stream)))
        # Another server on this database may have got here first.
        if isinstance(met, BudgetUnenforceable):
            if await fetch_unpriced_alerts(change.sql(ALERT_HISTORY), met.rule_id, met.cause):
                continue
        elif pause and pause.through >= met.cause:
            continue
        if isinstance(met, AlertsHeld):
            met.entry = (pause and pause.entry) or change.next_position
        await change.append(stream, met)
        if rule.stops and isinstance(met, AlertFired):
            await _stop(change, agent_id, stop_reason(rule, met.spent_micros))


async def _stop_overdrawn(overdrawn: dict[tuple[str, str], Overdraft], change: Change) -> None:
    """One that had finished could not be stopped then, and a stop may have expired unheard."""
    for (agent_id, rule_id), overdraft in overdrawn.items():
        pause = await change.get(PAUSES, pair(rule_id, agent_key(agent_id)))
        stop = await latest_stop(change.sql(STOPS), agent_key(agent_id))
        last_in_force = (stop.resolved_at or change.now) if stop else 0
        has_expired = stop and stop.status == "expired" and await _was_ours(change, stop)
        if pause and last_in_force < (overdraft.time if has_expired else pause.fired_at):
            await _stop(change, agent_id, overdraft.reason)


async def _was_ours(change: Change, stop: Stop) -> bool:
    [request] = await change.batch.records_at([stop.position], [StopRequested])
    return request.actor == change.caller.actor


async def _stop(change: Change, agent_id: str, reason: str) -> None:
    request = {"agent_id": agent_id, "reason": reason, "requested_by": "rule"}
    # It may have finished meanwhile, or have been asked already.
    with suppress(Conflict):
        await stop_agent.function(change, StopRequest.read(request))


async def _move_on(position: int, change: Change) -> None:
    move_cursor(change.batch.sql, ALERTS, position)
