"""One generation's rows in memory: the state that folds read, and the writes they have made."""

from collections.abc import Hashable, Iterable, Set
from typing import Any

from mcpolly.events.database import Sql, Transaction, marks
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Removal, Rewrite
from mcpolly.projections.runner.generations import Generation

_MAX_CACHED = 10_000


class Workspace[R]:
    """Good only while nobody else writes to the generation, and each `save` is committed."""

    def __init__(self, projection: Projection[R], generation: Generation) -> None:
        self.projection = projection
        self.generation = generation
        self.cache: dict[Hashable, R | None] = {}
        self._fold = projection.fold
        self._changed: dict[Hashable, R] = {}
        self._added: dict[type, list[Any]] = {table.row: [] for table in projection.feeds}
        self._removals = self._added[Removal] = []
        self._rewrites = self._added[Rewrite] = []

    @property
    def unsaved(self) -> int:
        return len(self._changed) + sum(map(len, self._added.values()))

    async def load(self, sql: Sql, keys: Iterable[Hashable]) -> None:
        table = self.projection.state
        if table and (missing := [key for key in keys if key not in self.cache]):
            rows = await sql.fetch(
                f"SELECT {table.key}, * FROM {table.copy(self.generation.number)} "
                f"WHERE {table.key} IN ({marks(len(missing))})",
                *missing,
            )
            self.cache |= dict.fromkeys(missing) | {row[0]: table.row(*row[1:]) for row in rows}

    async def reload(self, sql: Sql, keys: Set[Hashable]) -> None:
        stale = self.cache.keys() & keys
        for key in stale:
            del self.cache[key]
        await self.load(sql, stale)

    def apply(self, key: Hashable, record: Recorded) -> None:
        """Fold an event whose subject, `key`, is loaded."""
        state: Any = self.cache.get(key)
        for row in self._fold(record, state):
            if row is state:
                self._changed[key] = row
            elif (added := self._added.get(type(row))) is not None:
                added.append(row)
            else:
                self.cache[key] = self._changed[key] = row

    def save(self, sql: Transaction) -> None:
        number, state = self.generation.number, self.projection.state
        if state and self._changed:
            sql.insert(
                state.copy(number), list(map(state.values, self._changed.values())), state.upsert
            )
            self._changed.clear()
        for table in self.projection.feeds:
            if rows := self._added[table.row]:
                table.add(sql, number, rows)
                rows.clear()
        while self._removals:
            removal = self._removals.pop()
            for table in self.projection.feeds:
                if table.row in removal.rows:
                    table.remove(sql, number, removal.first, removal.last)
        for row, statement, values in self._rewrites:
            [table] = (it for it in self.projection.tables if it.row is row)
            sql.execute(statement.format(table.copy(number)), *values)
        self._rewrites.clear()
        if len(self.cache) > _MAX_CACHED:
            self.cache.clear()
