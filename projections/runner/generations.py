"""The catalogue of each projection's sets of tables: one live, and perhaps one being built."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Literal

from mcpolly.events.database import Sql, Transaction
from mcpolly.events.times import SECOND
from mcpolly.projections.projection import Projection

LEASE = 15 * SECOND


@dataclass
class Generation:
    projection: str
    number: int
    version: int
    state: Literal["building", "live", "retired"]
    # The checkpoint: every event up to here is in the tables.
    position: int
    # Kept here because the next version of the projection may name others.
    tables: str
    lease_until: int | None = None
    stall: str | None = None

    @property
    def copies(self) -> list[str]:
        return [f"{name}_{self.number}" for name in self.tables.split()]

    def is_leased(self, now: int) -> bool:
        # A lease that ends too far ahead was taken before the clock was set back.
        return self.lease_until is not None and abs(self.lease_until - now - LEASE) <= LEASE


_THIS = "projection = ? AND number = ?"


async def generations(sql: Sql, state: str) -> list[Generation]:
    rows = await sql.fetch("SELECT * FROM generations WHERE state = ?", state)
    return [Generation(*row) for row in rows]


async def live(sql: Sql) -> dict[str, Generation]:
    return {it.projection: it for it in await generations(sql, "live")}


def is_current(projection: Projection[Any], generation: Generation | None) -> bool:
    return generation is not None and generation.version == projection.version


async def create(
    sql: Transaction, projection: Projection[Any], lease_until: int | None
) -> Generation:
    [(number,)] = await sql.fetch(
        "SELECT coalesce(max(number), 0) + 1 FROM generations WHERE projection = ?", projection.name
    )
    tables = " ".join(table.name for table in projection.tables)
    generation = Generation(
        projection.name, number, projection.version, "building", 0, tables, lease_until
    )
    sql.insert("generations", [astuple(generation)])
    for table in projection.tables:
        private = table.unsampled(sql.dialect, number) if projection.copies_text else []
        for statement in (*table.create(sql.dialect, number), *private):
            sql.execute(statement)
    return generation


async def advance(
    sql: Transaction, generation: Generation, position: int, lease_until: int | None
) -> bool:
    """Move a checkpoint, unless someone else has moved or retired it since it was read."""
    moved = await sql.fetch(
        f"""UPDATE generations SET position = ?, lease_until = ?, stall = NULL
        WHERE {_THIS} AND state = ? AND position = ? RETURNING 1""",
        *(position, lease_until, generation.projection, generation.number),
        *(generation.state, generation.position),
    )
    return bool(moved)


def mark_stalled(sql: Transaction, generation: Generation, cause: str) -> None:
    _set(sql, generation, "stall", cause)


async def make_live(sql: Transaction, built: Mapping[Projection[Any], Generation]) -> None:
    names = {it.name for it in built}
    if replaced := [it for it in await generations(sql, "live") if it.projection in names]:
        await sql.drop_views([name for it in replaced for name in it.tables.split()])
    for old in replaced:
        _set(sql, old, "state", "retired")
    for projection, generation in built.items():
        for table in projection.tables:
            sql.execute(f"CREATE VIEW {table.name} AS {table.rows(sql.dialect, generation.number)}")
        _set(sql, generation, "state", "live")


def abandon(sql: Transaction, generation: Generation) -> None:
    """Retire a generation, unless it has been made live."""
    statement = f"UPDATE generations SET state = 'retired' WHERE {_THIS} AND state = 'building'"
    sql.execute(statement, generation.projection, generation.number)


async def retire_abandoned(sql: Transaction, now: int) -> None:
    for generation in await generations(sql, "building"):
        if not generation.is_leased(now):
            abandon(sql, generation)


async def sweep(sql: Transaction, now: int) -> bool:
    """Take one short step in removing retired and abandoned generations. True if none is left."""
    await retire_abandoned(sql, now)
    for generation in await generations(sql, "retired"):
        if not generation.tables:
            continue
        for copy in generation.copies:
            if not await sql.drop_gradually(copy):
                return False
        # The last such row stays: its builder may only be slow, so its number must not return.
        _set(sql, generation, "tables", "")
        sql.execute(
            "DELETE FROM generations WHERE projection = ? AND number < ? AND tables = ''",
            generation.projection,
            generation.number,
        )
    return True


def _set(sql: Transaction, generation: Generation, column: str, value: object) -> None:
    statement = f"UPDATE generations SET {column} = ? WHERE {_THIS}"
    sql.execute(statement, value, generation.projection, generation.number)
