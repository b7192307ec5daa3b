"""Check a projection: rebuild it aside, and compare that with the live one, row by row."""

from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from mcpolly.events.batch import Batch
from mcpolly.events.database import Row, Sql, marks
from mcpolly.events.log import Progress, unwatched
from mcpolly.events.refusals import Conflict
from mcpolly.events.replay import PAGE
from mcpolly.projections.projection import Projection, Table
from mcpolly.projections.runner.generations import is_current, live
from mcpolly.projections.runner.rebuild import Rebuilder
from mcpolly.projections.runner.replay import Replay

_ROWS = 4000


@dataclass
class Difference:
    """The first place where a table differs. A row is None where that side has no more."""

    table: str
    live: Row | None
    rebuilt: Row | None


async def check(
    rebuilder: Rebuilder, projection: Projection[Any], progress: Progress = unwatched
) -> Difference | None:
    database = rebuilder.log.database
    async with rebuilder.aside([projection]) as replay:
        for table in projection.tables:
            after: Row | Difference | None = ()
            await rebuilder.approach(replay, await _checkpoint(database, projection), progress)
            while isinstance(after, tuple):
                while (goal := await _checkpoint(database, projection)) - replay.position > PAGE:
                    await rebuilder.approach(replay, goal, progress)
                job = partial(_compare, rebuilder, replay, table, after)
                after = await rebuilder.writer.run(job, alone=True)
            if after:
                return after
    return None


async def _checkpoint(sql: Sql, projection: Projection[Any]) -> int:
    generation = (await live(sql)).get(projection.name)
    if not generation or not is_current(projection, generation):
        raise Conflict(f"The {projection.name} projection is not built yet. Rebuild it first.")
    return generation.position


async def _compare(
    rebuilder: Rebuilder, replay: Replay, table: Table[Any], after: Row, batch: Batch
) -> Row | Difference | None:
    """Compare the rows that follow a key, and return the key to go on from, if there are more.

    The live rows keep changing, so the rebuilt ones are first brought to the same position.
    """
    [workspace] = replay.workspaces
    await rebuilder.finish(replay, batch, await _checkpoint(batch.sql, workspace.projection))
    where = f"WHERE ({table.key}) > ({marks(len(after))})" if after else ""
    rebuilt = table.rows(batch.sql.dialect, workspace.generation.number)
    live_rows, rebuilt_rows = [
        await batch.sql.fetch(
            f"SELECT * FROM {name} {where} ORDER BY {table.key} LIMIT {_ROWS}", *after
        )
        for name in (table.name, f"({rebuilt}) AS rebuilt")
    ]
    for live_row, rebuilt_row in zip_longest(live_rows, rebuilt_rows):
        if live_row != rebuilt_row:
            return Difference(table.name, live_row, rebuilt_row)
    if len(live_rows) < _ROWS:
        return None
    return tuple(live_rows[-1][table.columns.index(name)] for name in table.key.split(", "))
