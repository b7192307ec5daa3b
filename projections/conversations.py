"""Conversations with the assistant: where their events are, and whether a turn is open."""

from dataclasses import dataclass
from typing import NamedTuple

from mcpolly.events.conversations import (
    CONVERSATION_EVENTS,
    ConversationDeleted,
    QuestionAsked,
    TurnEnded,
)
from mcpolly.events.database import Sql
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Conversation:
    key: int
    id: str
    first_from: int
    questions: int = 0
    # The question that is being answered.
    turn_from: int | None = None
    changed_from: int = 0
    changed_at: int = 0
    deleted_at: int | None = None


class Line(NamedTuple):
    conversation: int
    position: int


def fold(record: Recorded, known: Conversation | None) -> tuple[Conversation, Line]:
    conversation = known or Conversation(record.key, record.subject_id, record.position)
    conversation.changed_from, conversation.changed_at = record.position, record.at
    match record.event:
        case QuestionAsked():
            conversation.questions += 1
            conversation.turn_from = record.position
        case TurnEnded():
            conversation.turn_from = None
        case ConversationDeleted():
            conversation.deleted_at = record.at
    return conversation, Line(record.key, record.position)


_CONVERSATIONS = Table(
    "conversations",
    Conversation,
    key="key",
    indexes=["changed_from", "turn_from WHERE turn_from IS NOT NULL"],
)
_LINES = Table("conversation_lines", Line, key="conversation, position")

CONVERSATIONS = Projection(
    "conversations",
    version=1,
    events=CONVERSATION_EVENTS,
    fold=fold,
    state=_CONVERSATIONS,
    feeds=(_LINES,),
)


async def latest_conversations(sql: Sql, limit: int, offset: int) -> list[Conversation]:
    clauses = "WHERE deleted_at IS NULL ORDER BY changed_from DESC LIMIT ? OFFSET ?"
    return await _CONVERSATIONS.select(sql, clauses, limit, offset)


async def busy_conversations(sql: Sql) -> list[Conversation]:
    return await _CONVERSATIONS.select(sql, "WHERE turn_from IS NOT NULL")


async def lines_of(sql: Sql, conversation: int, after: int = 0) -> list[int]:
    clauses = "WHERE conversation = ? AND position > ? ORDER BY position"
    return [it.position for it in await _LINES.select(sql, clauses, conversation, after)]
