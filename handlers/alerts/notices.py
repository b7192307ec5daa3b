"""An alert in words, from the events that it points to. History and every channel show these."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from mcpolly.events.agents import ErrorPosted, Severity, State, StatusSet, ToolCalled
from mcpolly.events.alerts import (
    RECOVERED,
    AlertFired,
    AlertImported,
    AlertTested,
    BudgetUnenforceable,
    RuleMet,
    RuleSaved,
)
from mcpolly.events.event import Event, Recorded
from mcpolly.events.log import Log
from mcpolly.events.silence import WentSilent
from mcpolly.events.stops import StopExpired, StopRequested
from mcpolly.events.text import ERASED
from mcpolly.events.times import rfc3339
from mcpolly.events.usage import UsagePosted, dollars
from mcpolly.handlers.activity import agents_of, describe
from mcpolly.handlers.alerts.budgets import UNPRICED_REMEDY, describe_model
from mcpolly.projections.models import model_names

_STATES: dict[State, str] = {
    "waiting": "is waiting for a person",
    "warning": "reported a warning",
    "error": "reported an error",
    "errored": "has failed",
    "stopped": "has stopped",
    "completed": "has completed",
}


@dataclass(frozen=True)
class Notice:
    rule_id: str
    rule_name: str
    condition: str
    time: int
    # What happened, in a line.
    headline: str
    # The agent's own words, if it had any.
    words: str | None = None
    agent_id: str | None = None
    agent_name: str = "MCPolly"
    cause: int | None = None
    state: State | None = None
    severity: Severity | None = None
    held: int = 0

    @property
    def held_note(self) -> str:
        return f" ({self.held:,} held back since the last alert)" if self.held else ""

    @property
    def summary(self) -> str:
        return self.headline + self.held_note

    @property
    def path(self) -> str:
        """The page that replays the moment."""
        if self.agent_id is None:
            return "/alerts"
        return f"/agents/{self.agent_id}?at={quote(rfc3339(self.time), safe=':')}"


async def notices(log: Log, records: Sequence[Recorded]) -> list[Notice]:
    """`records` are firings, held-back counts and tests."""
    versions = {version for it in records if (version := getattr(it.event, "rule_from", None))}
    rules = {it.position: it.event for it in await log.load(versions)}
    return await notices_under(log, records, rules)


async def notices_under(
    log: Log, records: Sequence[Recorded], rules: dict[int, Event]
) -> list[Notice]:
    positions = {it.event.cause for it in records if isinstance(it.event, RuleMet)}
    causes = {it.position: it.event for it in await log.load(positions)}
    named = await agents_of(log, records)
    model_ids = {model_id for record in records if (model_id := getattr(record.event, "model", 0))}
    models = await model_names(log.database, model_ids) if model_ids else {}

    def notice(record: Recorded) -> Notice:
        met = record.event
        if isinstance(met, AlertImported):
            return _imported(record, met, rules.get(met.rule_from or 0))
        assert isinstance(met, RuleMet | AlertTested)
        rule = rules[met.rule_from]
        assert isinstance(rule, RuleSaved)
        if isinstance(met, AlertTested):
            headline = "This is a test. Alerts from this rule will arrive here."
            return Notice(record.subject_id, rule.name or ERASED, "test", record.at, headline)
        cause, name = causes[met.cause], named[record.key].shown
        if isinstance(met, BudgetUnenforceable):
            model = describe_model(met.model, models)
            headline = _describe_unpriced_usage(name, model, rule)
            words: str | None = f"The budget cannot be enforced for {model}. {UNPRICED_REMEDY}"
        else:
            is_stop = rule.stops and isinstance(met, AlertFired)
            action = ", so it is to be stopped" if is_stop else ""
            headline = f"{name} {_what(met, rule, cause)}{action}"
            words = _words(met, cause)
        return Notice(
            *(met.rule_id, rule.name or ERASED, met.condition, met.met_at),
            headline=headline,
            words=words,
            agent_id=record.subject_id,
            agent_name=name,
            cause=met.cause,
            state=met.state,
            severity=met.severity,
            held=met.held,
        )

    return list(map(notice, records))


def _imported(record: Recorded, alert: AlertImported, rule: Event | None) -> Notice:
    name, condition = alert.agent_name or ERASED, alert.condition or ERASED
    rule_name = (rule.name or ERASED) if isinstance(rule, RuleSaved) else "(deleted)"
    agent_id = record.subject_id if record.stream.startswith("agent/") else None
    headline = f"{name}: {condition}"
    return Notice(
        alert.rule_id, rule_name, condition, record.at, headline, alert.message, agent_id, name
    )


def _words(met: RuleMet, cause: Event) -> str | None:
    if met.condition == RECOVERED or isinstance(cause, WentSilent | StopExpired | UsagePosted):
        return None
    return describe(cause)[2]


def _what(met: RuleMet, rule: RuleSaved, cause: Event) -> str:
    if met.condition == RECOVERED:
        return "is back"
    match cause:
        case ErrorPosted() if met.condition == "error_rate":
            return f"reported {rule.threshold:,} errors within {rule.window_minutes:,} min"
        case ErrorPosted() if met.condition == "new_error_group":
            return f"hit {'an error that was resolved' if cause.reopens else 'a new kind of error'}"
        case ErrorPosted(severity="critical"):
            return "reported a critical error"
        case ToolCalled():
            return f"made the same tool call {cause.repeats:,} times running"
        case UsagePosted():
            return _overspent(rule, met.spent_micros)
        case WentSilent():
            return "has gone silent"
        case StopRequested():
            return "was asked to stop"
        case StopExpired():
            return "did not stop when asked"
        case StatusSet():
            return f"was set to {cause.state}"
    assert met.state
    return _STATES.get(met.state, f"is {met.state}")


def _describe_unpriced_usage(agent_name: str, model: str, rule: RuleSaved) -> str:
    budget = f"the budget of {dollars(rule.limit_micros or 0)}"
    return f"{agent_name} used {model}, which has no price, so {budget} cannot be enforced"


def _overspent(rule: RuleSaved, micros: int | None) -> str:
    spent, limit = dollars(micros or 0), dollars(rule.limit_micros or 0)
    whose = "took the day's cost to" if rule.period == "day" else "has cost"
    return f"{whose} {spent}, over the limit of {limit}"


def stop_reason(rule: RuleSaved, spent: int | None) -> str:
    """It quotes nothing of the agent's, since every key may read it."""
    why = {
        "cost_exceeded": _overspent(rule, spent),
        "agent_looping": f"made the same tool call {rule.threshold} times running",
    }
    return f"The agent {why.get(rule.meaning, f'met a rule on {rule.meaning}')}"
