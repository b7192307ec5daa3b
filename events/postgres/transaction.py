"""Writes under the lock, in as few trips to PostgreSQL as may be: all nodes wait for them."""

from collections.abc import Sequence
from typing import Any

import asyncpg

from mcpolly.events.database import Row, Statement, Transaction, marks
from mcpolly.events.postgres.connection import Connection, without_nul
from mcpolly.events.refusals import Unavailable

_TRIES_FOR_VIEWS = 20

# Rows for one statement, by their table: what to do on a conflict, and each column as an array.
_Inserts = dict[str, tuple[str, list[list[Any]]]]


class PostgresTransaction(Transaction):
    def __init__(self, connection: Connection, arrays: dict[str, str]) -> None:
        """`arrays` remembers the arguments that each table takes."""
        self.dialect = connection.dialect
        self._connection = connection
        self._arrays = arrays
        self._queued: list[Statement | _Inserts] = []

    def execute(self, sql: str, *args: Any) -> None:
        self._queued.append((sql, args))

    def insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        if rows:
            last = self._queued[-1] if self._queued else None
            if not isinstance(last, dict) or table in last:
                self._queued.append(last := {})
            last[table] = on_conflict, list(map(without_nul, zip(*rows, strict=True)))

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        await self.flush()
        return await self._connection.fetch(sql, *args)

    async def flush(self) -> None:
        queued, self._queued = self._queued, []
        for it in queued:
            sql, args = await self._as_statement(it) if isinstance(it, dict) else it
            await self._connection.execute(sql, *args)

    async def _as_statement(self, inserts: _Inserts) -> Statement:
        parts, args = [], []
        for table, (on_conflict, columns) in inserts.items():
            if table not in self._arrays:
                one_row = f"INSERT INTO {table} VALUES ({marks(len(columns))})"
                types = await self._connection.types_for(one_row)
                self._arrays[table] = ",".join(f"?::{it}[]" for it in types)
            rows = f"SELECT * FROM unnest({self._arrays[table]})"
            parts.append(f"into_{table} AS (INSERT INTO {table} {rows} {on_conflict})")
            args += columns
        return f"WITH {','.join(parts)} SELECT", args

    async def drop_views(self, names: Sequence[str]) -> None:
        # A reader may hold one view and wait for another. Giving way at once avoids a deadlock.
        for _ in range(_TRIES_FOR_VIEWS):
            if await self._try(f"DROP VIEW IF EXISTS {','.join(names)}", "250ms"):
                return
        raise Unavailable("A long query by another program holds MCPolly's views. End it.")

    async def drop_gradually(self, table: str) -> bool:
        # Dropping is quick, but `pg_dump` or a vacuum may be using the table.
        return await self._try(f"DROP TABLE IF EXISTS {table}", "1ms")

    async def _try(self, statement: str, patience: str) -> bool:
        await self.flush()
        try:
            await self._connection.execute(
                f"SAVEPOINT try; SET LOCAL lock_timeout = '{patience}'; {statement}; "
                "SET LOCAL lock_timeout TO DEFAULT; RELEASE try"
            )
        except Unavailable as error:
            if not isinstance(error.__cause__, asyncpg.LockNotAvailableError):
                raise
            await self._connection.execute("ROLLBACK TO try; RELEASE try")
            return False
        return True
