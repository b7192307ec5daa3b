"""A conversation's events, put together as its turns, their answers and their calls."""

from dataclasses import dataclass, field

from mcpolly.events.conversations import (
    CallDecided,
    CallEnded,
    ModelAnswered,
    QuestionAsked,
    Request,
    ServerFailed,
    TurnEnded,
    conversation_stream,
)
from mcpolly.events.event import stream_key
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import quote
from mcpolly.handlers.context import Context
from mcpolly.projections.conversations import CONVERSATIONS, Conversation, lines_of


@dataclass
class Call:
    request: Request
    is_held: bool
    approved: bool | None = None
    ended: CallEnded | None = None


@dataclass
class Answer:
    position: int
    event: ModelAnswered
    calls: list[Call]


@dataclass
class Turn:
    position: int
    at: int
    question: str | None
    answers: list[Answer] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    ended: TurnEnded | None = None


async def find_conversation(
    context: Context, conversation_id: str, *, deleted: bool = False
) -> Conversation:
    key = stream_key(conversation_stream(conversation_id.lower()))
    conversation = await context.get(CONVERSATIONS, key)
    if conversation is None or (conversation.deleted_at and not deleted):
        raise NotFound(f"No conversation has the id {quote(conversation_id)}.")
    return conversation


async def turns_of(context: Context, conversation: Conversation, after: int = 0) -> list[Turn]:
    """An answer that has been erased has no calls."""
    turns: list[Turn] = []
    calls: dict[tuple[int, int], Call] = {}
    log = context.log
    for record in await log.load(await lines_of(log.database, conversation.key, after)):
        match event := record.event:
            case QuestionAsked():
                turns.append(Turn(record.position, record.at, event.question))
            case ModelAnswered():
                made = [Call(it, n in event.held) for n, it in enumerate(event.requests)]
                calls |= {(record.position, n): it for n, it in enumerate(made)}
                turns[-1].answers.append(Answer(record.position, event, made))
            case CallDecided() if call := calls.get((event.answer, event.call)):
                call.approved = event.approved
            case CallEnded() if call := calls.get((event.answer, event.call)):
                call.ended = event
            case ServerFailed() if event.problem:
                turns[-1].problems.append(event.problem)
            case TurnEnded():
                turns[-1].ended = event
    return turns
