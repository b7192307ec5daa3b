"""Why a rebuild failed. The message stays on the abandoned generation, where every node sees it."""

from collections.abc import Iterable

from mcpolly.events.database import Sql, Transaction
from mcpolly.events.refusals import Refusal
from mcpolly.projections.runner.generations import Generation


def record_failure(sql: Transaction, generations: Iterable[Generation], error: Exception) -> None:
    """Store a description of `error` on each of `generations` that was not made live."""
    # An unexpected error's own message may quote text, which must stay erasable.
    message = str(error) if isinstance(error, Refusal) else f"Unexpected {type(error).__name__}."
    for generation in generations:
        sql.execute(
            """UPDATE generations SET stall = ?
            WHERE projection = ? AND number = ? AND state != 'live'""",
            message,
            generation.projection,
            generation.number,
        )


async def fetch_failures(sql: Sql) -> dict[str, str]:
    """Return the failure message of each projection whose latest rebuild failed, by name."""
    rows = await sql.fetch(
        """SELECT projection, stall FROM generations AS failed
        WHERE state != 'live' AND stall IS NOT NULL
        AND number = (SELECT max(number) FROM generations WHERE projection = failed.projection)"""
    )
    return {row[0]: row[1] for row in rows}
