"""Where each reactor resumes. Unlike a projection's position, no rebuild moves it back."""

from mcpolly.events.batch import Batch
from mcpolly.events.database import Sql, Transaction

ALERTS = "alerts"
# The end of the last restore or import. What came before is history, and alerts nobody.
HISTORY = "history"


async def cursor_of(sql: Sql, reactor: str) -> int:
    rows = await sql.fetch("SELECT position FROM reactors WHERE name = ?", reactor)
    return rows[0][0] if rows else 0


def move_cursor(sql: Transaction, reactor: str, position: int) -> None:
    sql.execute(
        "INSERT INTO reactors VALUES (?, ?) ON CONFLICT (name) DO UPDATE "
        "SET position = excluded.position WHERE excluded.position > reactors.position",
        reactor,
        position,
    )


async def close_history(batch: Batch) -> None:
    """No alert will be fired for anything up to here."""
    for reactor in (ALERTS, HISTORY):
        move_cursor(batch.sql, reactor, batch.position)
