"""Show a matcher a stretch of the log."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from mcpolly.events.agents import AgentRegistered
from mcpolly.events.alerts import RuleDeleted, RuleSaved
from mcpolly.events.capture import AgentMerged
from mcpolly.events.event import Recorded
from mcpolly.events.log import Log
from mcpolly.events.replay import facts_at, read_pages
from mcpolly.events.times import DAY, MINUTE
from mcpolly.events.usage import UsagePosted
from mcpolly.handlers.alerts.budgets import Budgets
from mcpolly.handlers.alerts.conditions import has_cooldown_per_error, signal
from mcpolly.handlers.alerts.cooldowns import MAX_FINGERPRINT_COUNT, start_error_cooldown
from mcpolly.handlers.alerts.fingerprints import fetch_fingerprints
from mcpolly.handlers.alerts.matcher import Matcher
from mcpolly.handlers.alerts.memory import Pair
from mcpolly.handlers.alerts.notices import stop_reason
from mcpolly.projections.alerts import fetch_error_alerts, fetch_unpriced_alerts
from mcpolly.projections.names import AgentName, names
from mcpolly.projections.pauses import Pause, last_fired, pauses_of

_ABOUT_RULES = (RuleSaved, RuleDeleted)
_LOOKED_UP = frozenset({UsagePosted, AgentRegistered, AgentMerged})


class Overdraft(NamedTuple):
    reason: str
    # Of the latest spending past the limit.
    time: int


class Feeder:
    """It looks up what the matcher may not: names, cooldowns, fingerprints and totals of cost."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._budgets = Budgets(log.database)
        self._said_at: dict[str, int] = {}
        # By the position of a rule version: the models that it has alerted about as unpriced.
        self._unpriced_models: dict[int, set[int]] = {}
        self.matcher = Matcher()
        # By agent and rule: those that are to be stopped.
        self.overdrawn: dict[tuple[str, str], Overdraft] = {}

    async def show(self, records: Sequence[Recorded]) -> None:
        matcher = self.matcher
        await self._introduce(
            {
                it.key: it.subject_id
                for it in records
                if it.key not in matcher.agents and not isinstance(it.event, _ABOUT_RULES)
            }
        )
        has_budgets = any(it.saved.period for it in matcher.rules.values())
        fingerprints = {}
        if any(has_cooldown_per_error(rule.saved) for rule in matcher.rules.values()):
            fingerprints = await fetch_fingerprints(self._log, records)
        for record in records:
            fingerprint = fingerprints.get(record.position)
            if fingerprint and not matcher.agents[record.key].are_error_alerts_loaded:
                await self._load_error_cooldowns(record)
            matcher.see(record, fingerprint)
            if isinstance(record.event, _ABOUT_RULES):
                # Usage is not shown while no rule wants it, so the totals may have missed some.
                self._budgets.forget()
            elif type(record.event) in _LOOKED_UP:
                await self._look_up(record, has_budgets)

    async def show_range(self, after: int, through: int) -> AsyncIterator[None]:
        """Show what the rules need of a range in which they do not change. Yields after a page."""
        if wanted := self.matcher.events():
            async with aclosing(read_pages(self._log.database, after, through, wanted)) as pages:
                async for page in pages:
                    await self.show(page.records())
                    yield

    async def _introduce(self, strangers: dict[int, str]) -> None:
        if strangers:
            sql, pauses = self._log.database, defaultdict[int, list[Pause]](list)
            for pause in await pauses_of(sql, strangers):
                pauses[pause.agent].append(pause)
            for key, named in (await names(sql, strangers)).items():
                self.matcher.meet(key, strangers[key], named.name, pauses[key])

    async def _load_error_cooldowns(self, record: Recorded) -> None:
        """Restore the agent's cooldowns that may still be in effect at the time of `record`."""
        for pair in self.matcher.list_pairs_with_error_cooldowns(record.key):
            after_time = record.time - pair.rule.saved.silence_minutes * MINUTE
            if pair.pause.fired_at > after_time:
                await self._load_error_alerts(pair, after_time)
        self.matcher.agents[record.key].are_error_alerts_loaded = True

    async def _load_error_alerts(self, pair: Pair, after_time: int) -> None:
        database = self._log.database
        alerts = await fetch_error_alerts(
            database, pair.rule.id, pair.pause.agent, after_time, MAX_FINGERPRINT_COUNT
        )
        causes = await facts_at(database, [alert.cause for alert in alerts])
        fingerprints = await fetch_fingerprints(self._log, causes)
        fired_at = {alert.cause: alert.fired_at for alert in alerts}
        for cause in causes:
            error_signal = signal(cause)._replace(fingerprint=fingerprints.get(cause.position))
            start_error_cooldown(pair, error_signal, fired_at[cause.position])

    async def _look_up(self, record: Recorded, has_budgets: bool) -> None:
        event = record.event
        if isinstance(event, UsagePosted):
            if has_budgets and event.cost_micros:
                await self._weigh_cost(record)
            elif has_budgets and event.cost_micros is None:
                await self._check_unpriced_usage(record, event.model)
        elif isinstance(event, AgentRegistered) and not event.renames:
            self._budgets.notice_parent(record.key, event.parent_id)
        else:
            self._budgets.forget()
            if isinstance(event, AgentRegistered):
                named = await names(self._log.database, [record.key])
                self.matcher.rename(record.key, named[record.key].name)

    async def _load_root_agent(self, key: int) -> AgentName:
        root_agent = await self._budgets.head_of(key)
        if root_agent.agent not in self.matcher.agents:
            await self._introduce({root_agent.agent: root_agent.id})
        return root_agent

    async def _check_unpriced_usage(self, record: Recorded, model_id: int | None) -> None:
        """Alert once for each budget and model, until the budget's limit or scope changes."""
        root_agent = await self._load_root_agent(record.key)
        for rule in self.matcher.budgets(root_agent.agent):
            if rule.since not in self._unpriced_models:
                alerts = await fetch_unpriced_alerts(self._log.database, rule.id, rule.since)
                self._unpriced_models[rule.since] = {alert.model for alert in alerts}
            alerted_models = self._unpriced_models[rule.since]
            if (model_id or 0) in alerted_models:
                continue
            if record.time >= (rule.saved.snoozed_until or 0):
                alerted_models.add(model_id or 0)
                self.matcher.fire_unpriced_alert(root_agent.agent, rule, record, model_id)

    async def _weigh_cost(self, record: Recorded) -> None:
        head, matcher = await self._load_root_agent(record.key), self.matcher
        for rule in matcher.budgets(head.agent):
            spent = await self._budgets.spent(rule.saved, rule.position, head, record)
            # Late usage of an earlier day is not today's to answer for.
            is_current = rule.saved.period != "day" or record.at // DAY == record.time // DAY
            if is_current and spent > (rule.saved.limit_micros or 0):
                if rule.id not in self._said_at:
                    self._said_at[rule.id] = await last_fired(self._log.database, rule.id)
                matcher.overspend(head.agent, rule, record, spent, self._said_at[rule.id])
                if rule.saved.stops:
                    reason = stop_reason(rule.saved, spent)
                    self.overdrawn[head.id, rule.id] = Overdraft(reason, record.time)
