"""What the matcher remembers: each rule as it watches, and what it knows of each agent."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from mcpolly.events.agents import Severity, State
from mcpolly.events.alerts import RuleSaved
from mcpolly.events.event import Recorded
from mcpolly.handlers.alerts.conditions import Signal
from mcpolly.projections.pauses import Pause


class Watching(NamedTuple):
    id: str
    position: int
    saved: RuleSaved
    # The position and time since which it has watched the same agents for the same thing.
    since: int
    since_time: int


class ErrorAlert(NamedTuple):
    """A rule's last alert about one error fingerprint of one agent."""

    fired_at: int
    severity: Severity | None
    state: State | None


@dataclass(slots=True, eq=False)
class Pair:
    """One rule's memory of one agent."""

    agent_id: str
    rule: Watching
    pause: Pause
    # The times of the errors that count towards its rate.
    errors: deque[int] | None = None
    # The event that took the agent offline or made it wait, while the rule puts off saying so.
    waiting: Recorded | None = None
    # By fingerprint, oldest first.
    error_alerts: dict[str, ErrorAlert] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Group:
    """An agent's pairs for one condition. While all hold a signal back, a repeat is one step."""

    pairs: list[Pair]
    holding: Signal | None = None
    # By fingerprint, or None for a signal without one: the time until which all suppress it.
    suppressed_until: dict[str | None, int] = field(default_factory=dict)
    repeats: int = 0
    # The last of them.
    cause: int = 0
    time: int = 0


@dataclass(slots=True)
class Watched:
    id: str
    name: str | None
    pauses: dict[str, Pause]
    pairs: dict[str, Pair] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    are_error_alerts_loaded: bool = False

    def clear_rule_caches(self) -> None:
        """Discard what depends on which rules match this agent."""
        self.groups.clear()
        self.are_error_alerts_loaded = False
