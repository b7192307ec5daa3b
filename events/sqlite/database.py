"""The seam to SQLite: connections, the write lock, and the few statements that are its own."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, cast

import aiosqlite
import apsw
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random

from mcpolly.events.database import Database, MissingTable, Row, Statement, Transaction, marks
from mcpolly.events.refusals import Unavailable
from mcpolly.events.sqlite.dialect import SQLITE
from mcpolly.events.sqlite.file import claim
from mcpolly.events.sqlite.locks import get_leader_lock_path, open_lock, try_acquire_lock
from mcpolly.events.sqlite.quick_reads import QuickReads

_READERS = 3
_POLL_SECONDS = 0.1
_LONGEST_WAL, _WAL_STEP = 48 << 20, 8 << 20
_LOCK_TRIES = 10_000
_ROWS_PER_INSERT = 256
_ROWS_PER_DELETE = 5000
_WRITER_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -12000;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 33554432;
"""
_FAULTS: dict[type[Exception], str] = {
    apsw.FullError: "The disk is full. Free some space, and try again.",
    apsw.IOError: "The disk refused a read or write; it may be full or failing.",
    apsw.BusyError: "Another process has held the database's write lock for ten seconds.",
    apsw.ProtocolError: "Other processes kept the database's WAL locked.",
    apsw.ReadOnlyError: "The database is read-only. MCPolly must write to it.",
    apsw.CantOpenError: "The database or its WAL file cannot be opened.",
    apsw.CorruptError: "The database file is damaged. Restore it from a backup.",
}


def _run(connection: apsw.Connection, statements: Sequence[Statement]) -> list[Row]:
    """Run the statements in order, and return the rows of the last."""
    try:
        rows: list[Row] = []
        for sql, args in statements:
            rows = connection.execute(sql, args).fetchall()
        return rows
    except tuple(_FAULTS) as error:
        raise Unavailable(_FAULTS[type(error)]) from error
    except apsw.SQLError as error:
        if "no such table" not in str(error):
            raise
        raise MissingTable from error


def _poll(most: int, tries: int) -> bool:
    # SQLite's own back-off sleeps so long that a busy server starves a second writer.
    time.sleep(0.001)
    return tries < most


def _sqlite_vec() -> str:
    # Importing the package for its `loadable_path` would also import NumPy, which is 15 MiB.
    package = find_spec("sqlite_vec")
    assert package
    return str(Path(str(package.origin)).with_name("vec0"))


class _Connection(aiosqlite.Connection):
    """aiosqlite's thread around APSW, which can load extensions where `sqlite3` often cannot."""

    dialect = SQLITE

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        flags = apsw.SQLITE_OPEN_READONLY if read_only else apsw.SQLITE_OPEN_READWRITE

        def connect() -> apsw.Connection:
            connection = apsw.Connection(str(path), flags=flags)
            connection.set_busy_handler(poll_for_lock)
            connection.enable_load_extension(True)
            connection.load_extension(_sqlite_vec())
            connection.enable_load_extension(False)
            return connection

        def poll_for_lock(tries: int) -> bool:
            return threading.current_thread() is not loop_thread and _poll(_LOCK_TRIES, tries)

        loop_thread = threading.current_thread()
        super().__init__(cast(Callable[[], Any], connect), 64)

    @property
    def raw(self) -> apsw.Connection:
        return cast(apsw.Connection, self._conn)

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        return await self.run((sql, args))

    async def run(self, *statements: Statement) -> list[Row]:
        return cast(list[Row], await self._execute(_run, self.raw, statements))  # type: ignore[no-untyped-call]

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        try:
            await self.run(("BEGIN", ()))
            yield
        finally:
            await self.run(("ROLLBACK", ()))


class _Transaction(Transaction):
    """What is queued reaches SQLite in one trip to its thread."""

    dialect = SQLITE

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection
        self._queued: list[Statement] = []

    def execute(self, sql: str, *args: Any) -> None:
        self._queued.append((sql, args))

    def insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        # APSW gives up the GIL for every step, so many rows a statement beat `executemany`.
        # Counts are powers of two, so that a few prepared statements serve every batch.
        start = 0
        while left := len(rows) - start:
            count = min(1 << left.bit_length() - 1, _ROWS_PER_INSERT)
            sql = _insert_sql(table, len(rows[0]), count, on_conflict)
            self._queued.append((sql, tuple(chain.from_iterable(rows[start : start + count]))))
            start += count

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        """For index look-ups, which take less time than a trip to the thread."""
        return _run(self._connection.raw, [*self._take(), (sql, args)])

    async def flush(self) -> None:
        await self._connection.run(*self._take())

    async def drop_views(self, names: Sequence[str]) -> None:
        for name in names:
            self.execute(f"DROP VIEW IF EXISTS {name}")

    async def drop_gradually(self, table: str) -> bool:
        # A full-text index keeps its bulk in tables of its own.
        for part in (f"{table}_data", f"{table}_docsize", f"{table}_content", table):
            if await self._delete_some(part):
                return False
        self.execute(f"DROP TABLE IF EXISTS {table}")
        return True

    async def _delete_some(self, table: str) -> bool:
        key = await self.fetch("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
        columns = ",".join(f'"{name}"' for (name,) in key)
        latest_first = ",".join(f'"{name}" DESC' for (name,) in key)
        select = f"SELECT {columns} FROM {table} ORDER BY {latest_first} LIMIT 1 OFFSET ?"
        if bound := key and await self.fetch(select, _ROWS_PER_DELETE):
            self.execute(f"DELETE FROM {table} WHERE ({columns}) > ({marks(len(key))})", *bound[0])
        return bool(bound)

    def _take(self) -> list[Statement]:
        queued, self._queued = self._queued, []
        return queued


@lru_cache(maxsize=256)
def _insert_sql(table: str, width: int, count: int, on_conflict: str) -> str:
    return f"INSERT INTO {table} VALUES {','.join([f'({marks(width)})'] * count)} {on_conflict}"


class _Database(Database):
    is_shared = False

    def __init__(self, path: Path, writer: _Connection, readers: list[_Connection]) -> None:
        super().__init__(str(path), path, SQLITE, readers[1:])
        self._writer = writer
        self._quick = QuickReads(readers[0].raw)
        self._wal, self._wal_allowed = Path(f"{path}-wal"), _LONGEST_WAL

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        rows = self._quick.attempt(sql, args)
        return await super().fetch(sql, *args) if rows is None else rows

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        transaction = _Transaction(self._writer)
        try:
            # The lock is nearly always free. Taking it without a pause lets this batch start
            # at once, so that the last one's replies are sent while it commits.
            try:
                await transaction.fetch("BEGIN IMMEDIATE")
            except Unavailable:
                await self._writer.run(("BEGIN IMMEDIATE", ()))
            yield transaction
            transaction.execute("COMMIT")
            await transaction.flush()
        except BaseException as error:
            if isinstance(error.__cause__, apsw.FullError | apsw.IOError | apsw.ReadOnlyError):
                self.has_storage_error = True
            # After some faults SQLite has rolled back already.
            with suppress(apsw.SQLError):
                await self._writer.run(("ROLLBACK", ()))
            raise
        await self._keep_wal_short()

    async def _keep_wal_short(self) -> None:
        """SQLite starts the WAL again only in a lull, and readers and writers may leave none."""
        with suppress(OSError, apsw.Error, Unavailable):
            if (size := self._wal.stat().st_size) <= _LONGEST_WAL:
                self._wal_allowed = _LONGEST_WAL
            elif size > self._wal_allowed and not await self.clear_deleted():
                self._wal_allowed = size + _WAL_STEP

    async def news(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[Callable[[], Awaitable[object]]]:
        """A lock on an empty file, which is lost only with the process."""
        with open_lock(get_leader_lock_path(self.path), self.path) as lock:
            while not try_acquire_lock(lock):
                await asyncio.sleep(_POLL_SECONDS)
            yield partial(asyncio.sleep, 0)

    async def clear_deleted(self) -> bool:
        """Empty the WAL. Writers wait meanwhile, so this soon gives up on readers."""

        def checkpoint() -> bool:
            with closing(apsw.Connection(str(self.path))) as connection:
                connection.set_busy_handler(partial(_poll, 100))
                [(busy, *_)] = _run(connection, [("PRAGMA wal_checkpoint(TRUNCATE)", ())])
                return not busy

        return await asyncio.to_thread(checkpoint)

    async def size(self) -> int:
        [(size,)] = await self.fetch(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return int(size)

    async def show_node(self, state: str) -> None:
        """A file has one server."""

    async def shown_by_nodes(self, *, own_too: bool) -> list[str]:
        return []


# When two connections switch a new file to WAL at once, SQLite refuses one without waiting.
@retry(
    retry=retry_if_exception(lambda error: isinstance(error.__cause__, apsw.BusyError)),
    stop=stop_after_delay(2),
    wait=wait_random(0, 0.02),
    reraise=True,
)
async def _set_up(writer: _Connection) -> None:
    await writer.run((_WRITER_PRAGMAS, ()))


@asynccontextmanager
async def connect(
    path: Path, *, create: bool = False, read_only: bool = False
) -> AsyncIterator[Database]:
    claim(path, create=create, read_only=read_only)
    async with AsyncExitStack() as stack:
        writer, *readers = (_Connection(path, read_only=read_only) for _ in range(2 + _READERS))
        await stack.enter_async_context(writer)
        if not read_only:
            await _set_up(writer)
        for reader in readers:
            await stack.enter_async_context(reader)
            await reader.run(("PRAGMA query_only = ON", ()))
        yield _Database(path, writer, readers)
