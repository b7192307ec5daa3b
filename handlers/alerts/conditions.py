"""What an event means to rules: the conditions that it may meet, and how bad it is."""

import fnmatch
from functools import cache
from typing import NamedTuple, get_args

from mcpolly.events.agents import (
    FAILED,
    AgentRegistered,
    ErrorPosted,
    Severity,
    State,
    StatusPosted,
    StatusSet,
    ToolCalled,
)
from mcpolly.events.alerts import SPELLINGS, RuleSaved
from mcpolly.events.capture import AgentMerged, ToolStarted
from mcpolly.events.event import Event, Recorded
from mcpolly.events.silence import WentSilent
from mcpolly.events.stops import StopExpired, StopRequested
from mcpolly.events.usage import UsagePosted

RANKS: dict[str | None, int] = {it: rank for rank, it in enumerate((None, *get_args(Severity)))}

_ERROR_CONDITIONS = ("error_rate", "new_error_group")
PER_ERROR_CONDITIONS = ("any_status", "agent_error", "agent_warning")
_STATE_EVENTS = (StatusPosted, StatusSet, ErrorPosted, StopRequested, StopExpired, WentSilent)


class Signal(NamedTuple):
    conditions: tuple[str, ...]
    state: State | None = None
    severity: Severity | None = None
    spent: int | None = None
    # Equal for errors of one group. Absent unless a rule has a cooldown per error.
    fingerprint: str | None = None


_NOTHING, _REPEAT = Signal(()), Signal(("agent_looping",))


def signal(record: Recorded) -> Signal:
    event = record.event
    if type(event) is StatusPosted or type(event) is StatusSet:
        return _NOTHING if type(event) is StatusPosted and event.stale else _of_state(event.state)
    if type(event) is ToolCalled:
        return _REPEAT if event.repeats else _NOTHING
    if type(event) is ErrorPosted:
        return _of_error(event.severity, bool(event.group == record.position or event.reopens))
    if type(event) is WentSilent or (type(event) is StopExpired and event.state == "offline"):
        return _NOTHING if event.historic else _of_state("offline")
    return _of_state("stopping") if type(event) is StopRequested else _NOTHING


@cache
def _of_state(state: State) -> Signal:
    condition = SPELLINGS.get(f"agent_{state}", f"agent_{state}")
    severity: Severity | None = "error" if state in FAILED else None
    return Signal(("any_status", condition), state, "warning" if state == "warning" else severity)


@cache
def _of_error(severity: Severity, is_new: bool) -> Signal:
    conditions = ("any_status", "agent_error", "error_rate", *["new_error_group"] * is_new)
    if severity == "warning":
        return Signal((*conditions, "agent_warning"), "warning", severity)
    return Signal(conditions, "error", severity)


def events_for(condition: str) -> tuple[type[Event], ...]:
    """The types of event that a rule must be shown."""
    if condition in _ERROR_CONDITIONS:
        return (ErrorPosted,)
    if condition == "agent_offline":
        return (*_STATE_EVENTS, ToolCalled, ToolStarted, UsagePosted, AgentRegistered)
    if condition == "agent_waiting":
        return (*_STATE_EVENTS, AgentMerged)
    if condition == "cost_exceeded":
        return (UsagePosted, AgentMerged, AgentRegistered)
    return (ToolCalled,) if condition == "agent_looping" else _STATE_EVENTS


def weighs_severity(condition: str) -> bool:
    return condition in ("any_status", "agent_error", *_ERROR_CONDITIONS)


def has_cooldown_per_error(rule: RuleSaved) -> bool:
    """Return whether `rule` has a separate cooldown for each error fingerprint."""
    return rule.silence_minutes > 0 and rule.meaning in PER_ERROR_CONDITIONS


def covers(rule: RuleSaved, agent_id: str, name: str | None) -> bool:
    if not rule.by_name:
        return rule.agent_id in (None, agent_id)
    if not (name and rule.agent_pattern):
        return False
    # Only * and ? are special, so that a name like "[ci] build" is a pattern for itself.
    pattern = rule.agent_pattern.casefold().replace("[", "[[]")
    return fnmatch.fnmatchcase(name.casefold(), pattern)
