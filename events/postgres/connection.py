"""One connection to PostgreSQL, which is opened again after it is lost."""

import asyncio
import itertools
import re
import struct
import time
from array import array
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from mcpolly.events.database import MissingTable, Row
from mcpolly.events.postgres.dialect import dialect_with
from mcpolly.events.refusals import Unavailable

if TYPE_CHECKING:
    from mcpolly.events.places import Postgres

    Raw = asyncpg.Connection[asyncpg.Record]

# PostgreSQL takes its locks back from a node that has been silent for this long.
SILENT_SECONDS = 6
_CONNECT_SECONDS, _PAUSE_SECONDS = 4, 0.25
_SETTINGS = {
    "application_name": "mcpolly",
    "synchronous_commit": "on",
    "default_transaction_isolation": "read committed",
    "lock_timeout": "10s",
    "statement_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": f"{SILENT_SECONDS}s",
    "tcp_user_timeout": f"{SILENT_SECONDS}s",
    "tcp_keepalives_idle": "3s",
    "tcp_keepalives_interval": "1s",
    # Our queries are written as walks along indexes. A plan that scans a table while that is
    # small would be kept as it grows.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "work_mem": "16MB",
}
# Classes of SQLSTATE that tell of the server's condition, not of a mistake in a statement.
_CONDITIONS = ("08", "25", "28", "3D", "40", "42501", "53", "55", "57", "58", "XX")
# asyncpg raises the last when the server's farewell arrives in the middle of something else.
_BROKEN = (OSError, asyncpg.InternalClientError)
_FAILURES = (*_BROKEN, asyncpg.PostgresError, asyncpg.InterfaceError)
_MARK = re.compile(r"\?")


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return _MARK.sub(lambda _: f"${next(numbers)}", sql)


def without_nul(values: Sequence[Any]) -> list[Any]:
    """PostgreSQL's text cannot hold it. The log's own text is JSON, which escapes it."""
    return [it.replace("\0", "\ufffd") if type(it) is str else it for it in values]


def _swapped(floats: bytes) -> bytes:
    numbers = array("f", floats)
    numbers.byteswap()
    return numbers.tobytes()


class Server:
    """What the connections to one place share."""

    def __init__(self, place: Postgres, *, read_only: bool) -> None:
        self.place = place
        self.read_only = read_only
        self.pgvector: str | None = None
        self._failure, self._failed_at = "", 0.0

    async def connect(self, settings: dict[str, str]) -> Raw:
        """Just after a failure this fails at once, so that a queue of requests drains."""
        if time.monotonic() - self._failed_at > _PAUSE_SECONDS:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await self._connect(settings)
            except asyncpg.TargetServerAttributeNotMatched:
                cause = "it is read-only, or a standby"
            except (*_FAILURES, ValueError) as error:
                cause = str(error).partition("\n")[0].rstrip(".") or "it does not answer"
            self._failure = f"PostgreSQL cannot be reached: {cause}."
            self._failed_at = time.monotonic()
        raise Unavailable(self._failure)

    async def _connect(self, settings: dict[str, str]) -> Raw:
        raw = await asyncpg.connect(
            self.place.url,
            server_settings=_SETTINGS | settings | {"search_path": f'"{self.place.schema}"'},
            target_session_attrs=SessionAttribute("any" if self.read_only else "read-write"),
            statement_cache_size=256,
            max_cached_statement_lifetime=0,
        )
        try:
            # Only sums are of this type.
            await raw.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=int)
            if self.pgvector:
                await raw.set_type_codec(
                    "vector",
                    schema=self.pgvector,
                    encoder=lambda it: struct.pack(">HH", len(it) // 4, 0) + _swapped(it),
                    decoder=lambda it: _swapped(it[4:]),
                    format="binary",
                )
        except BaseException:
            raw.terminate()
            raise
        return raw


class Connection:
    """For one task at a time."""

    def __init__(self, server: Server, **settings: str) -> None:
        self.dialect = dialect_with('"{}"'.format((server.pgvector or "").replace('"', '""')))
        self._server = server
        self._settings = settings
        self._raw: Raw | None = None
        self._is_held = False

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        raw = await self.raw()
        with self.explained():
            return list(map(tuple, await raw.fetch(_numbered(sql), *without_nul(args))))

    async def execute(self, sql: str, *args: Any) -> None:
        """Without arguments, this takes a script."""
        raw = await self.raw()
        with self.explained():
            await raw.execute(_numbered(sql), *without_nul(args))

    async def types_for(self, sql: str) -> list[str]:
        """The types of a statement's arguments."""
        raw = await self.raw()
        with self.explained():
            statement = await raw.prepare(_numbered(sql))
        return [f'"{it.schema}"."{it.name}"' for it in statement.get_parameters()]

    async def raw(self) -> Raw:
        if self._raw is None or self._raw.is_closed():
            if self._is_held:
                raise Unavailable("The connection to PostgreSQL was lost. Try again shortly.")
            self._raw = await self._server.connect(self._settings)
        return self._raw

    @asynccontextmanager
    async def held(self, begin: str, undo: str = "ROLLBACK") -> AsyncIterator[None]:
        """A block that needs one session throughout, so fails if that is lost."""
        await self.raw()
        self._is_held = True
        try:
            await self.execute(begin)
            yield
        except Exception:
            try:
                await self.execute(undo)
            except Exception:
                self.cut()
            raise
        except BaseException:
            self.cut()
            raise
        finally:
            self._is_held = False

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        async with self.held("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            yield
            await self.execute("ROLLBACK")

    def cut(self) -> None:
        if self._raw:
            self._raw.terminate()

    async def close(self) -> None:
        if self._raw:
            try:
                await self._raw.close(timeout=1)
            except Exception:
                self.cut()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except asyncpg.UndefinedTableError as error:
            raise MissingTable from error
        except _FAILURES as error:
            state = getattr(error, "sqlstate", None) or ""
            is_lost = isinstance(error, _BROKEN) or not self._raw or self._raw.is_closed()
            if not (is_lost or state.startswith(_CONDITIONS)):
                raise
            # A primary that has become a standby must be left, so that the new one is found.
            if is_lost or isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                self.cut()
            cause = str(error).partition("\n")[0].rstrip(".")
            if isinstance(error, asyncpg.InternalClientError):
                cause = "the connection was lost"
            raise Unavailable(f"PostgreSQL failed: {cause}. Try again shortly.") from error
