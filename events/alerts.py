"""Alert rules, their firings and their deliveries.

A firing is on its agent's stream, and all else on `rule/<id>`. A rule's URL and signing secret are
kept with the secrets.
"""

from dataclasses import dataclass
from typing import Literal

from mcpolly.events.agents import Severity, State
from mcpolly.events.event import Event, Text, event

Condition = Literal[
    "any_status",
    "agent_starting",
    "agent_running",
    "agent_waiting",
    "agent_paused",
    "agent_warning",
    "agent_error",
    "agent_errored",
    "agent_stopping",
    "agent_stopped",
    "agent_completed",
    "agent_offline",
    "agent_silent",
    "error_rate",
    "new_error_group",
    "agent_looping",
    "cost_exceeded",
]
ChannelType = Literal["discord", "slack", "generic", "apprise", "none"]
Action = Literal["notify", "stop"]
# A limit on cost is for one agent with its subagents, or for all that are covered in a UTC day.
Period = Literal["agent", "day"]
# `gone` is a failure after which the URL must not be used again.
Outcome = Literal["sent", "retrying", "failed", "gone"]

# A rule keeps the spelling that it was given.
SPELLINGS: dict[str, Condition] = {"agent_errored": "agent_error", "agent_silent": "agent_offline"}
RECOVERED = "agent_recovered"
BUDGET_UNENFORCEABLE = "budget_unenforceable"


def rule_stream(rule_id: str) -> str:
    return f"rule/{rule_id}"


@dataclass(slots=True, kw_only=True)
class RuleSaved(Event):
    """The whole of a rule, which holds for the events after this one."""

    condition: Condition
    channel_type: ChannelType
    enabled: bool
    silence_minutes: int
    snoozed_until: int | None = None
    agent_id: str | None = None
    # It has a pattern. If that is erased, the rule covers no agent rather than all of them.
    by_name: Literal[True] | None = None
    min_severity: Severity | None = None
    threshold: int | None = None
    window_minutes: int | None = None
    limit_micros: int | None = None
    period: Period | None = None
    # It also asks the agent to stop.
    stops: Literal[True] | None = None
    name: Text = None
    agent_pattern: Text = None

    @property
    def meaning(self) -> Condition:
        return SPELLINGS.get(self.condition, self.condition)


@event("rule.created")
class RuleCreated(RuleSaved):
    """An alert rule was made."""


@event("rule.changed")
class RuleChanged(RuleSaved):
    """A rule was edited, enabled, disabled or snoozed."""

    new_url: Literal[True] | None = None
    new_secret: Literal[True] | None = None


@event("rule.deleted")
class RuleDeleted(Event):
    """A rule was deleted, with its secrets. Its history stays."""


@dataclass(slots=True, kw_only=True)
class RuleMet(Event):
    """The event at position `cause` met the rule as saved at `rule_from`."""

    rule_id: str
    rule_from: int
    condition: str
    cause: int
    # The cause's time, or the end of an offline rule's wait.
    met_at: int
    state: State | None = None
    severity: Severity | None = None
    # How many the rule has held back for this agent since its last alert.
    held: int = 0
    spent_micros: int | None = None


@event("alert.fired")
class AlertFired(RuleMet):
    """A rule was met, and an alert is to be sent."""

    # The rule only stops agents, and has nowhere to send it.
    unsent: Literal[True] | None = None


@event("alert.budget_unenforceable")
class BudgetUnenforceable(RuleMet):
    """An agent that a budget covers used a model with no price, and an alert is to be sent."""

    # The position of the `model.named` event. Absent if the usage named no model.
    model: int | None = None
    # The rule has no URL.
    unsent: Literal[True] | None = None


@event("alert.held")
class AlertsHeld(RuleMet):
    """A paused or snoozed rule was met, perhaps many times. `cause` is the latest."""

    # The position of the first such event since the rule's last alert for this agent.
    entry: int


@event("alert.imported")
class AlertImported(Event):
    """An alert that the Rust server sent, or failed to."""

    former_id: str
    rule_id: str
    # Absent if the rule had been deleted.
    rule_from: int | None = None
    was_sent: bool
    condition: Text = None
    agent_name: Text = None
    message: Text = None


@event("alert.tested")
class AlertTested(Event):
    """A person asked for a test message."""

    rule_from: int


@event("alert.requeued")
class AlertRequeued(Event):
    """A person asked for an alert to be sent again."""

    alert: int


@event("alert.attempted")
class AlertAttempted(Event):
    """The server tried to deliver an alert, or gave it up."""

    alert: int
    outcome: Outcome
    # The receiver asked for nothing more before this time.
    not_before: int | None = None
    cause: Text = None
