"""What a hook or a telemetry record says, in the same terms whichever client sent it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mcpolly.events.agents import CallStatus
from mcpolly.handlers.capture.loose import Fields, text
from mcpolly.handlers.capture.tokens import UsageSeen
from mcpolly.handlers.idempotency import digest

NO_RESULT = "No result: it was denied or interrupted"


@dataclass(frozen=True)
class Session:
    """A coding session, or one of its subagents."""

    client: str
    id: str | None
    folder: str | None = None
    subagent_id: str | None = None
    subagent_type: str | None = None
    # Its MCP calls carry the id that its hooks give them.
    sends_call_ids: bool = False
    # Its telemetry knows a subagent as a session of its own, by the subagent's id.
    has_threads: bool = False

    @property
    def is_subagent(self) -> bool:
        """Whether this is a subagent, and not the session itself."""
        return self.subagent_id not in (None, self.id)

    @property
    def thread(self) -> str:
        """The id that all sources give with its tool calls."""
        return str((self.has_threads and self.subagent_id) or self.id)

    def key(self, own_id: str) -> str:
        """For a call or a record. A session's keys are neighbours, and touch few index pages."""
        return digest(self.thread, size=4) + digest(f"{self.thread} {own_id}")


@dataclass
class CallSeen:
    """One source's account of a tool call."""

    id: str | None
    tool: str | None
    arguments: Any = None
    # None if no result was seen.
    status: CallStatus | None = None
    duration_ms: int | None = None
    failure: str | None = None
    # Read only for the id that register_agent returns.
    result: Any = None


Step = Literal[
    "start",
    "prompt",
    "tool_start",
    "tool_end",
    "permission",
    # It waits for a person, for a reason that an earlier hook may have given.
    "notice",
    "idle",
    "turn_end",
    "turn_failed",
    "end",
]


@dataclass
class Hook:
    step: Step
    session: Session
    words: object = None
    calls: Sequence[CallSeen] = ()
    # What the client can be made to do by the reply to this hook.
    can_halt: bool = False
    can_tell: bool = False
    # A subagent that this hook shows to have ended.
    ends: Session | None = None
    # The hook program denied this event by itself, because the server did not answer.
    was_denied: bool = False


@dataclass(frozen=True)
class Denial:
    """Why a stopped agent may not continue. `user_message` also says how to resume it."""

    model_message: str
    user_message: str


@dataclass
class Orders:
    """What the reply to a hook must do: halt with a reason, or else put words before the model."""

    halt: Denial | None = None
    tell: str | None = None


@dataclass(slots=True)
class LogRecord:
    service: str
    name: str
    at: int
    attributes: Fields

    @classmethod
    def of(cls, service: str, name: object, at: int, attributes: Fields) -> LogRecord:
        """Coding agents name an event in an attribute, whatever they put in its name or body."""
        return cls(service, text(attributes.get("event.name")) or text(name) or "", at, attributes)


@dataclass
class Logged:
    """What a coding agent's log record says. `id` tells it from the session's other records."""

    session: Session
    id: str
    step: Literal["prompt", "allowed", "halted", "subagent_end"] | None = None
    call: CallSeen | None = None
    usage: UsageSeen | None = None
    error: str | None = None


@dataclass(slots=True)
class Span:
    service: str
    # The library that made it.
    scope: str
    trace: str
    id: str
    # Empty for the root.
    parent: str
    name: str
    start: int
    end: int
    is_client: bool
    # None unless its status is an error.
    failure: str | None
    attributes: Fields = field(default_factory=dict)
