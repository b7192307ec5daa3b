"""Apply rules to events, in the log's order. Live alerts and backtests both run on this.

It reads no clock and no database, and ignores what a pause says it has seen. So it can be started
anywhere in the past, and gives the same alerts, none of them twice.
"""

import heapq
from collections import deque
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from mcpolly.events.agents import AgentRegistered, Report, StatusSet, ToolCalled
from mcpolly.events.alerts import (
    BUDGET_UNENFORCEABLE,
    RECOVERED,
    SPELLINGS,
    AlertFired,
    AlertsHeld,
    BudgetUnenforceable,
    RuleDeleted,
    RuleMet,
    RuleSaved,
)
from mcpolly.events.capture import AgentMerged
from mcpolly.events.event import Event, Recorded
from mcpolly.events.times import DAY, MINUTE
from mcpolly.handlers.alerts.conditions import (
    PER_ERROR_CONDITIONS,
    RANKS,
    Signal,
    covers,
    events_for,
    has_cooldown_per_error,
    signal,
)
from mcpolly.handlers.alerts.cooldowns import (
    MAX_FINGERPRINT_COUNT,
    compute_cooldown_end,
    start_error_cooldown,
)
from mcpolly.handlers.alerts.memory import Group, Pair, Watched, Watching
from mcpolly.projections.pauses import Pause, new_pause

# A stop may be cancelled.
_MAY_STILL_WAIT = (None, "waiting", "stopping")
_BACK = Signal(())
_get_criteria = attrgetter("meaning", "agent_id", "by_name", "limit_micros", "period", "stops")


class Decision(NamedTuple):
    agent_id: str
    met: RuleMet
    rule: RuleSaved


class Matcher:
    def __init__(self) -> None:
        self.rules: dict[str, Watching] = {}
        self.agents: dict[int, Watched] = {}
        # Quiet before this time is the server's own, and shortens no wait.
        self.awake_since = 0
        self.held_back = 0
        self._overspent: dict[str, int] = {}
        self._decisions: list[Decision] = []
        self._held: dict[Pair, tuple[Watching, Signal, int]] = {}
        self._repeating: dict[Group, None] = {}
        # What is put off: the earliest end of each wait, then a tie-break.
        self._waits: list[tuple[int, int, int, Pair]] = []

    @property
    def holding(self) -> int:
        return len(self._held)

    def events(self) -> set[type[Event]]:
        rules = [it.saved for it in self.rules.values()]
        renamings = {AgentRegistered} if any(it.by_name for it in rules) else set()
        return {cls for rule in rules for cls in events_for(rule.meaning)} | renamings

    def meet(self, key: int, agent_id: str, name: str | None, pauses: Iterable[Pause]) -> None:
        """An agent must be met before its events are seen."""
        self.agents[key] = Watched(agent_id, name, {it.rule: it for it in pauses})

    def rename(self, key: int, name: str | None) -> None:
        self._settle_all()
        self.agents[key].name = name
        self.agents[key].clear_rule_caches()

    def list_pairs_with_error_cooldowns(self, key: int) -> list[Pair]:
        """Return an agent's pairs whose rule has a separate cooldown for each error."""
        return [
            pair
            for condition in PER_ERROR_CONDITIONS
            for pair in self._group(key, self.agents[key], condition).pairs
            if has_cooldown_per_error(pair.rule.saved)
        ]

    def budgets(self, key: int) -> list[Watching]:
        """The rules on cost that cover an agent."""
        return [it.rule for it in self._group(key, self.agents[key], "cost_exceeded").pairs]

    def overspend(
        self, key: int, rule: Watching, record: Recorded, spent: int, said_at: int
    ) -> None:
        """A limit is passed once: by each agent, or on each day.

        `said_at` is the rule's last alert for any agent. A rule that stops must reach every one.
        """
        pair, daily = self.agents[key].pairs[rule.id], rule.saved.period == "day"
        since = max(rule.since_time, record.time // DAY * DAY if daily else 0)
        shared = daily and not rule.saved.stops
        last = max(said_at, self._overspent.get(rule.id, 0)) if shared else pair.pause.fired_at
        if last < since and record.position > pair.pause.through:
            self._decide(pair, record.position, record.time, Signal((), spent=spent))
            self._overspent[rule.id] = pair.pause.fired_at

    def fire_unpriced_alert(
        self, key: int, rule: Watching, record: Recorded, model_id: int | None
    ) -> None:
        """Fire the alert that `rule` cannot count the usage in `record`.

        It leaves the cooldown state unchanged, so that an overrun of the limit still fires.
        """
        alert = BudgetUnenforceable(
            rule_id=rule.id,
            rule_from=rule.position,
            condition=BUDGET_UNENFORCEABLE,
            cause=record.position,
            met_at=record.time,
            severity="warning",
            model=model_id,
            unsent=True if rule.saved.channel_type == "none" else None,
        )
        self._decisions.append(Decision(self.agents[key].id, alert, rule.saved))

    def see(self, record: Recorded, fingerprint: str | None = None) -> None:
        """Apply the rules to `record`. `fingerprint` identifies the error that it reports."""
        if self._waits and self._waits[0][0] <= record.time:
            self.pass_time(record.time)
        event = record.event
        if isinstance(event, RuleSaved | RuleDeleted):
            self._change_rule(record, event)
            return
        agent, meaning = self.agents[record.key], signal(record)
        is_heard = isinstance(event, StatusSet) or (isinstance(event, Report) and not event.stale)
        if is_heard and meaning.state != "offline":
            for pair in self._group(record.key, agent, "agent_offline").pairs:
                self._end_silence(pair, record)
        if self._waits and (meaning.state not in _MAY_STILL_WAIT or type(event) is AgentMerged):
            for pair in self._group(record.key, agent, "agent_waiting").pairs:
                pair.waiting = None
        for condition in meaning.conditions:
            group = agent.groups.get(condition) or self._group(record.key, agent, condition)
            if group.holding is meaning and group.time <= record.time < group.suppressed_until.get(
                fingerprint, 0
            ):
                group.repeats += 1
                group.cause, group.time = record.position, record.time
            elif group.pairs:
                self._apply(group, record, meaning, fingerprint)

    def pass_time(self, now: int) -> None:
        while self._waits and self._waits[0][0] <= now:
            _, position, version, pair = heapq.heappop(self._waits)
            if (record := pair.waiting) and record.position == position:
                if (end := self._end_of_wait(pair, record, self.awake_since)) > now:
                    heapq.heappush(self._waits, (end, position, version, pair))
                else:
                    pair.waiting = None
                    self._decide(pair, position, end, signal(record))

    def take(self, *, held_too: bool) -> list[Decision]:
        """What has been decided since this was last asked, in order."""
        if held_too:
            self._settle_all()
            for pair in list(self._held):
                self._count_held(pair)
        taken, self._decisions = self._decisions, []
        return taken

    def forget_idle(self, now: int) -> None:
        """Drop the agents whose recorded pauses say all that is known of them."""
        self.agents = {
            key: agent
            for key, agent in self.agents.items()
            if any(
                it.waiting or it in self._held or (it.errors and it.errors[-1] > now - _window(it))
                for it in agent.pairs.values()
            )
        }

    def _change_rule(self, record: Recorded, event: RuleSaved | RuleDeleted) -> None:
        rule_id, position = record.subject_id, record.position
        self._settle_all()
        before, rule = self.rules.pop(rule_id, None), None
        if isinstance(event, RuleSaved) and event.enabled:
            rule = Watching(rule_id, position, event, position, record.time)
            if before and _has_same_criteria(before.saved, event):
                rule = before._replace(position=position, saved=event)
            self.rules[rule_id] = rule
        for agent in self.agents.values():
            agent.clear_rule_caches()
            if not (before and (pair := agent.pairs.get(rule_id))):
                continue
            same = rule and rule.saved.meaning == before.saved.meaning
            if rule and same and covers(rule.saved, agent.id, agent.name):
                pair.rule = rule
                if pair.waiting:
                    self._wait(pair, pair.waiting)
            else:
                self._count_held(pair)
                agent.pairs.pop(rule_id).waiting = None

    def _group(self, key: int, agent: Watched, condition: str) -> Group:
        if (group := agent.groups.get(condition)) is None:
            group = agent.groups[condition] = Group([])
            for rule in self.rules.values():
                if rule.saved.meaning == condition and covers(rule.saved, agent.id, agent.name):
                    pause = agent.pauses.setdefault(rule.id, new_pause(rule.id, key))
                    pair = agent.pairs.setdefault(rule.id, Pair(agent.id, rule, pause))
                    group.pairs.append(pair)
        return group

    def _apply(
        self, group: Group, record: Recorded, meaning: Signal, fingerprint: str | None
    ) -> None:
        # A snooze suppresses any number of fingerprints, so their cache needs a limit.
        is_cache_valid = (
            group.holding is meaning and len(group.suppressed_until) <= MAX_FINGERPRINT_COUNT
        )
        if not is_cache_valid:
            group.suppressed_until.clear()
        self._settle(group)
        full_signal = meaning._replace(fingerprint=fingerprint) if fingerprint else meaning
        ends = [
            self._decide(pair, record.position, record.time, full_signal)
            if record.position > pair.pause.through and self._weigh(pair, record, meaning)
            else 0
            for pair in group.pairs
        ]
        # Rates, loops and silences must each be looked at.
        rule = group.pairs[0].rule.saved
        if all(ends) and rule.threshold is None and rule.meaning != "agent_offline":
            group.holding, group.time = meaning, record.time
            group.suppressed_until[fingerprint] = min(ends)
            self._repeating[group] = None

    def _settle(self, group: Group) -> None:
        """Pass a group's repeats on to its pairs."""
        if group.holding:
            for pair in group.pairs if group.repeats else ():
                self._hold(pair, group.cause, group.time, group.holding, group.repeats)
            group.holding, group.repeats = None, 0
            del self._repeating[group]

    def _settle_all(self) -> None:
        for group in list(self._repeating):
            self._settle(group)

    def _weigh(self, pair: Pair, record: Recorded, meaning: Signal) -> bool:
        """Count an event towards a rule, and say whether the rule is now met."""
        rule = pair.rule.saved
        if rule.min_severity and 0 < RANKS[meaning.severity] < RANKS[rule.min_severity]:
            return False
        if meaning.state == "offline" and rule.meaning == "agent_offline":
            return self._weigh_silence(pair, record)
        if rule.meaning == "agent_waiting":
            return self._is_due(pair, record)
        if rule.threshold is None:
            return True
        if isinstance(record.event, ToolCalled):
            # One that a person resumes, and that loops on, is stopped again.
            repeats = record.event.repeats or 0
            return repeats % rule.threshold == 0 if rule.stops else repeats == rule.threshold
        errors = pair.errors = pair.errors or deque()
        errors.append(record.time)
        while errors[0] <= record.time - _window(pair):
            errors.popleft()
        if len(errors) >= rule.threshold:
            pair.errors = None
        return pair.errors is None

    def _weigh_silence(self, pair: Pair, record: Recorded) -> bool:
        return not (pair.waiting or _said_offline(pair)) and self._is_due(pair, record)

    def _is_due(self, pair: Pair, record: Recorded) -> bool:
        """If not, it is said later, unless the agent has moved on by then."""
        pair.waiting = None
        if self._end_of_wait(pair, record, 0) > record.time:
            self._wait(pair, record)
        return pair.waiting is None

    def _wait(self, pair: Pair, record: Recorded) -> None:
        pair.waiting = record
        entry = self._end_of_wait(pair, record, 0), record.position, pair.rule.position, pair
        heapq.heappush(self._waits, entry)

    def _end_of_wait(self, pair: Pair, record: Recorded, awake_since: int) -> int:
        rule, fired_at = pair.rule.saved, pair.pause.fired_at
        if rule.meaning == "agent_offline":
            since: int = max(getattr(record.event, "quiet_since", record.time), awake_since)
        else:
            since = fired_at if fired_at <= record.time else 0
        # Each is said once, so a snooze must put it off rather than hold it back.
        return max(since + rule.silence_minutes * MINUTE, rule.snoozed_until or 0)

    def _end_silence(self, pair: Pair, record: Recorded) -> None:
        pair.waiting = None
        is_news = record.position > pair.pause.through and isinstance(record.event, Report)
        if is_news and _said_offline(pair):
            self._fire(pair, RECOVERED, record.position, record.time, _BACK)

    def _decide(self, pair: Pair, cause: int, time: int, meaning: Signal) -> int:
        """Fire and return 0, or hold back and return until when the same would be."""
        rule = pair.rule.saved
        until = max(rule.snoozed_until or 0, compute_cooldown_end(pair, meaning, time))
        if time < until:
            self._hold(pair, cause, time, meaning, 1)
            return until
        self._fire(pair, rule.condition, cause, time, meaning)
        return 0

    def _hold(self, pair: Pair, cause: int, time: int, meaning: Signal, count: int) -> None:
        pause = pair.pause
        pause.through, pause.state, pause.held = cause, meaning.state, pause.held + count
        self._held[pair] = pair.rule, meaning, time
        self.held_back += count

    def _fire(self, pair: Pair, condition: str, cause: int, time: int, meaning: Signal) -> None:
        self._count_held(pair)
        fired = AlertFired(
            condition=condition, cause=cause, **_facts(pair, pair.rule, meaning, time)
        )
        fired.unsent = True if pair.rule.saved.channel_type == "none" else None
        pair.pause.note(fired)
        start_error_cooldown(pair, meaning, time)
        self._decisions.append(Decision(pair.agent_id, fired, pair.rule.saved))

    def _count_held(self, pair: Pair) -> None:
        if latest := self._held.pop(pair, None):
            condition, cause = latest[0].saved.condition, pair.pause.through
            # Its entry in history is known only when it is appended.
            held = AlertsHeld(condition=condition, cause=cause, entry=0, **_facts(pair, *latest))
            self._decisions.append(Decision(pair.agent_id, held, latest[0].saved))


def _facts(pair: Pair, rule: Watching, meaning: Signal, time: int) -> dict[str, Any]:
    return {
        "rule_id": rule.id,
        "rule_from": rule.position,
        "met_at": time,
        "state": meaning.state,
        "severity": meaning.severity,
        "spent_micros": meaning.spent,
        "held": pair.pause.held,
    }


def _has_same_criteria(previous: RuleSaved, current: RuleSaved) -> bool:
    """Return whether two versions of a rule match the same agents, condition and limit.

    An erased pattern counts as unchanged, so that an erasure does not repeat an alert.
    """
    is_pattern_erased = bool(previous.by_name) and previous.agent_pattern is None
    has_same_pattern = is_pattern_erased or previous.agent_pattern == current.agent_pattern
    return has_same_pattern and _get_criteria(previous) == _get_criteria(current)


def _window(pair: Pair) -> int:
    return (pair.rule.saved.window_minutes or 0) * MINUTE


def _said_offline(pair: Pair) -> bool:
    """If the rule has looked away since, the agent may have come back unseen."""
    last = pair.pause.condition or ""
    return SPELLINGS.get(last, last) == "agent_offline" and pair.pause.through > pair.rule.since
