"""Terms: each server that takes the lead begins one, and no write of an earlier one commits."""

from contextvars import ContextVar

from mcpolly.events.database import Transaction
from mcpolly.events.refusals import Conflict

# Set for a leader's tasks, and so for all that they start.
TERM = ContextVar[int | None]("term", default=None)


async def begin_term(sql: Transaction) -> int:
    [(term,)] = await sql.fetch("UPDATE log SET term = term + 1 RETURNING term")
    return int(term)


async def confirm(sql: Transaction, term: int) -> None:
    if await sql.fetch("SELECT term FROM log") != [(term,)]:
        raise Conflict("Another server has taken over this work.")
