"""Conversations with the assistant. The stream is `conversation/<id>`."""

from typing import Any, Literal, NamedTuple

import orjson

from mcpolly.events.event import Event, Text, event

CallOutcome = Literal["success", "error", "timeout", "denied"]
TurnOutcome = Literal["answered", "cancelled", "failed"]


def conversation_stream(conversation_id: str) -> str:
    return f"conversation/{conversation_id}"


@event("conversation.asked")
class QuestionAsked(Event):
    """A person asked the assistant a question, which begins a turn."""

    question: Text = None


class Request(NamedTuple):
    """A model's wish to call a tool."""

    id: str
    tool: str
    arguments: dict[str, Any]


@event("conversation.answered")
class ModelAnswered(Event):
    """The model wrote some text, or asked for tool calls, or both."""

    # The numbers, from 0, of the calls that wait for a person.
    held: list[int]
    # As pydantic-ai writes a response in JSON, with the signatures that its provider wants back.
    response: Text = None

    def _parts(self, kind: str) -> list[dict[str, Any]]:
        parts = orjson.loads(self.response)["parts"] if self.response else []
        return [it for it in parts if it["part_kind"] == kind]

    @property
    def words(self) -> str:
        return "".join(it["content"] for it in self._parts("text"))

    @property
    def requests(self) -> list[Request]:
        calls = self._parts("tool-call")
        return [Request(it["tool_call_id"], it["tool_name"], it["args"]) for it in calls]


@event("conversation.call_decided")
class CallDecided(Event):
    """A person approved or denied a call of the answer at position `answer`."""

    answer: int
    call: int
    approved: bool


@event("conversation.call_ended")
class CallEnded(Event):
    """A tool call ended. What it read of this log is not copied, but read again when wanted."""

    answer: int
    call: int
    outcome: CallOutcome
    # For such a read: the head that it saw, the agent that it meant, and the events that it listed.
    as_of: int | None = None
    agent_id: str | None = None
    positions: list[int] | None = None
    result: Text = None


@event("conversation.server_failed")
class ServerFailed(Event):
    """An outside MCP server could not be used in this turn."""

    problem: Text = None


@event("conversation.turn_ended")
class TurnEnded(Event):
    """The assistant has answered, or will not."""

    outcome: TurnOutcome
    problem: Text = None
    # What the model had written of an answer that was cut off.
    unfinished: Text = None


@event("conversation.deleted")
class ConversationDeleted(Event):
    """A conversation is about to be erased."""


CONVERSATION_EVENTS = (
    *(QuestionAsked, ModelAnswered, CallDecided, CallEnded, ServerFailed, TurnEnded),
    ConversationDeleted,
)
