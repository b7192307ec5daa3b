"""The seam to storage: what MCPolly asks of a database. `sqlite/` and `postgres/` answer it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mcpolly.events.refusals import Unavailable

if TYPE_CHECKING:
    from mcpolly.events.dialect import Dialect

Row = tuple[Any, ...]
# Its arguments are marked with `?`.
Statement = tuple[str, Sequence[Any]]


class MissingTable(Unavailable):
    """A query named a table that has been dropped."""

    def __init__(self) -> None:
        super().__init__("A table is missing. Run `mcpolly projections rebuild`.")


class Sql(Protocol):
    """Anything that answers a query: the database, or a transaction on it."""

    dialect: Dialect

    async def fetch(self, sql: str, *args: Any) -> list[Row]: ...


def marks(count: int) -> str:
    return ",".join("?" * count)


def listed(keys: Iterable[int]) -> str:
    """Numbers for `IN (…)`. There may be more than a statement takes as arguments, or none."""
    return ",".join(f"{key:d}" for key in keys) or "NULL"


class Reader(Sql, Protocol):
    def snapshot(self) -> AbstractAsyncContextManager[None]: ...


class Transaction(ABC):
    """The write lock, held. Writes are queued until something is read, or the commit."""

    dialect: Dialect

    @abstractmethod
    def execute(self, sql: str, *args: Any) -> None: ...

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None: ...

    @abstractmethod
    async def fetch(self, sql: str, *args: Any) -> list[Row]: ...

    @abstractmethod
    async def flush(self) -> None: ...

    @abstractmethod
    async def drop_views(self, names: Sequence[str]) -> None: ...

    @abstractmethod
    async def drop_gradually(self, table: str) -> bool:
        """Take one short step towards dropping a table, and say whether it is gone."""


class Database(ABC):
    """One write connection, and a few for reads that each see the latest commit."""

    # Whether it is meant to have several servers.
    is_shared: bool
    # Set when the disk rejects a write to a SQLite file. The readiness probe clears it.
    has_storage_error = False

    def __init__(self, name: str, path: Path, dialect: Dialect, readers: Iterable[Reader]) -> None:
        # For people. It holds no password.
        self.name = name
        # The files that go with the database, such as the signing key, are named after this.
        self.path = path
        self.dialect = dialect
        self._idle = asyncio.LifoQueue[Reader]()
        for reader in readers:
            self._idle.put_nowait(reader)

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        reader = await self._idle.get()
        try:
            return await reader.fetch(sql, *args)
        finally:
            self._idle.put_nowait(reader)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Sql]:
        """For a few quick reads that must see one commit. Read nothing else inside it."""
        reader = await self._idle.get()
        try:
            async with reader.snapshot():
                yield reader
        finally:
            self._idle.put_nowait(reader)

    @abstractmethod
    def transaction(self) -> AbstractAsyncContextManager[Transaction]:
        """On disk when the block ends. Only one task may call this: see `Writer`."""

    @abstractmethod
    async def news(self) -> None:
        """Return when another process may have committed, and within a second in any case."""

    @abstractmethod
    def leading(self) -> AbstractAsyncContextManager[Callable[[], Awaitable[object]]]:
        """Wait for the lock that one server holds at a time.

        The holder calls what this yields every second, which raises once the lock is lost.
        """

    @abstractmethod
    async def clear_deleted(self) -> bool:
        """Remove what is left of deleted rows. False if it must be tried again."""

    @abstractmethod
    async def size(self) -> int: ...

    @abstractmethod
    async def show_node(self, state: str) -> None:
        """Let the other servers of a shared database see this, for a few seconds."""

    @abstractmethod
    async def shown_by_nodes(self, *, own_too: bool) -> list[str]: ...
