"""What agents report, and what people do to them. The stream is `agent/<id>`."""

from dataclasses import dataclass
from typing import Any, Literal

from mcpolly.events.event import Event, Text, event, stream_key

State = Literal[
    "starting",
    "running",
    "waiting",
    "paused",
    "warning",
    "error",
    "errored",
    "stopping",
    "stopped",
    "completed",
    "offline",
]
Severity = Literal["warning", "error", "critical"]
CallStatus = Literal["success", "error", "timeout"]
Source = Literal["hooks", "telemetry", "assistant"]

FAILED = ("error", "errored")
FINISHED = ("stopped", "completed")
ENDS_A_RUN = (*FINISHED, "errored")


def agent_stream(agent_id: str) -> str:
    return f"agent/{agent_id}"


def agent_key(agent_id: str) -> int:
    return stream_key(agent_stream(agent_id))


@dataclass(slots=True, kw_only=True)
class Report(Event):
    """An event that the agent itself sent."""

    # Keyed digests of the idempotency key and of the arguments, joined by a dot.
    idempotency: str | None = None
    # Its id in the database that it was imported from.
    former_id: str | None = None
    # It was captured rather than chosen, so among agents' keys only its sender's may read its text.
    via: Source | None = None
    # It came after a state that is newer, and so changes nothing.
    stale: Literal[True] | None = None


@event("agent.registered", version=2)
class AgentRegistered(Report):
    """An agent registered, for the first time or again."""

    parent_id: str | None = None
    heartbeat_seconds: int | None = None
    # The registrations, this one or an earlier one, whose text now holds.
    description_from: int | None = None
    metadata_from: int | None = None
    # The best source that there is for this agent, apart from its own reports.
    followed_by: Source | None = None
    # Its name replaces that of the first registration.
    renames: Literal[True] | None = None
    # A digest of an id that another source may also know this agent by.
    link: str | None = None
    # On a first registration: the key whose owner owns the agent.
    owner_key: str | None = None
    name: Text = None
    session_id: Text = None
    description: Text = None
    metadata: Text = None

    @classmethod
    def upcast(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has no `owner_key`; an `agent.owner_assigned` event supplies it."""
        return fields


@event("agent.owner_assigned")
class OwnerAssigned(Event):
    """An agent that was registered without an `owner_key` was given one."""

    owner_key: str


@event("agent.status_posted")
class StatusPosted(Report):
    """An agent said what state it is in."""

    state: State
    # The state is a failure and there is a message, which is then the agent's last error.
    explains_failure: Literal[True] | None = None
    link: str | None = None
    message: Text = None
    metadata: Text = None


@event("agent.error_posted")
class ErrorPosted(Report):
    """An agent reported an error."""

    severity: Severity
    # The position of the first error of the same shape.
    group: int
    # That group had been resolved.
    reopens: Literal[True] | None = None
    shape: Text = None
    message: Text = None
    stack_trace: Text = None


@event("agent.tool_called")
class ToolCalled(Report):
    """An agent reported a call it made to a tool."""

    status: CallStatus
    duration_ms: int | None = None
    # The position of the call that `parent_span_id` names, if it names one.
    parent: int | None = None
    # From the second on: how many calls running have had this tool and this input.
    repeats: int | None = None
    # For a captured call: digests of its id, and of its tool and whole input.
    call: str | None = None
    sameness: str | None = None
    # No result was seen, so it is taken to have been denied or interrupted.
    unanswered: Literal[True] | None = None
    link: str | None = None
    tool_name: Text = None
    input_summary: Text = None
    output_summary: Text = None
    parent_span_id: Text = None


@event("agent.status_set")
class StatusSet(Event):
    """A person set an agent's state."""

    state: State
    message: Text = None
