"""Messages to agents, and which of them have been delivered."""

from dataclasses import dataclass

from mcpolly.events.database import Sql
from mcpolly.events.event import Recorded
from mcpolly.events.messages import MessageDelivered, MessageMissed, MessageSent
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Letter:
    position: int
    agent: int
    sent_at: int
    delivered_at: int | None = None
    carrier: str | None = None


def subject(record: Recorded) -> int:
    return getattr(record.event, "sent", record.position)


def fold(record: Recorded, letter: Letter | None) -> tuple[Letter]:
    event, letter = record.event, letter or Letter(record.position, record.key, record.at)
    letter.delivered_at, letter.carrier = (
        (record.at, event.carrier) if isinstance(event, MessageDelivered) else (None, None)
    )
    return (letter,)


_LETTERS = Table("messages", Letter, key="position", indexes=["agent, position"])

MESSAGES = Projection(
    "messages",
    version=1,
    events=(MessageSent, MessageDelivered, MessageMissed),
    fold=fold,
    state=_LETTERS,
    subject=subject,
)


async def latest_letters(sql: Sql, agent: int, limit: int, offset: int) -> list[Letter]:
    clauses = "WHERE agent = ? ORDER BY position DESC LIMIT ? OFFSET ?"
    return await _LETTERS.select(sql, clauses, agent, limit, offset)


async def letters_for(sql: Sql, agent: int, carrier: str | None) -> list[Letter]:
    """Those that wait, and those that went out in an earlier reply to the same request."""
    clauses = "WHERE agent = ? AND (delivered_at IS NULL OR carrier = ?) ORDER BY position"
    return await _LETTERS.select(sql, clauses, agent, carrier)
