"""The seam to PostgreSQL: the write lock, wake-ups, the leader's lock, and upkeep."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from mcpolly.events.database import Database, Transaction
from mcpolly.events.event import stream_key
from mcpolly.events.postgres.connection import SILENT_SECONDS, Connection, Server
from mcpolly.events.postgres.setup import claim
from mcpolly.events.postgres.transaction import PostgresTransaction
from mcpolly.events.refusals import Unavailable

if TYPE_CHECKING:
    from mcpolly.events.places import Postgres

_READERS = 4
_BEAT_SECONDS, _ANSWER_SECONDS = 1.0, 4.0
_GATHER_SECONDS = 0.01
_IS_UP = f"seen > now() - INTERVAL '{SILENT_SECONDS} seconds'"
# No timeout covers a node that freezes half-way through a statement, and it may hold the lock.
_END_STUCK = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'mcpolly' AND usename = current_user AND datname = current_database()
        AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < now() - INTERVAL '{SILENT_SECONDS} seconds'"""


class _Database(Database):
    is_shared = True

    def __init__(self, server: Server) -> None:
        self._server = server
        self._writer, self._listener = Connection(server), Connection(server)
        # The best plan for a read depends on its values: a word may be rare or in every row.
        readers = [Connection(server, plan_cache_mode="force_custom_plan") for _ in range(_READERS)]
        self._connections = [self._writer, self._listener, *readers]
        self._arrays: dict[str, str] = {}
        self._woken = asyncio.Event()
        self._channel = f"mcpolly_{self._lock('news') % 2**64:x}"
        self._writer_pid = 0
        self._id = str(uuid4())
        super().__init__(str(server.place), server.place.path, self._writer.dialect, readers)

    def _lock(self, name: str) -> int:
        """Advisory locks belong to the whole database, which other instances may share."""
        return stream_key(f"mcpolly {self._server.place.schema} {name}")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        writer = self._writer
        async with writer.held(f"BEGIN; SELECT pg_advisory_xact_lock({self._lock('write')})"):
            self._writer_pid = (await writer.raw()).get_server_pid()
            transaction = PostgresTransaction(writer, self._arrays)
            yield transaction
            await transaction.flush()
            try:
                await writer.execute(f"NOTIFY {self._channel}; COMMIT")
            except Unavailable as error:
                raise Unavailable(
                    "PostgreSQL did not confirm the commit, so this may or may not be stored. "
                    "A report can be sent again with the same idempotency key."
                ) from error

    async def news(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_BEAT_SECONDS / 2):
                await self._woken.wait()
        self._woken.clear()

    async def listen(self) -> None:
        """This also notices a server that has vanished, whose answers would never come."""

        def wake(_: object, pid: int, channel: str, payload: object) -> None:
            if pid != self._writer_pid:
                self._woken.set()

        while True:
            try:
                raw = await self._listener.raw()
                async with asyncio.timeout(_ANSWER_SECONDS):
                    with self._listener.explained():
                        await raw.add_listener(self._channel, wake)
                    await self._listener.fetch(_END_STUCK)
            except TimeoutError:
                for connection in self._connections:
                    connection.cut()
            except Exception:
                self._listener.cut()
            await asyncio.sleep(_BEAT_SECONDS)

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[Callable[[], Awaitable[object]]]:
        session = Connection(self._server, idle_session_timeout=f"{SILENT_SECONDS}s")
        take = f"SELECT pg_try_advisory_lock({self._lock('lead')})"
        self._connections.append(session)
        try:
            async with session.held("SELECT 1", undo="SELECT 1"):
                while await session.fetch(take) != [(True,)]:
                    await asyncio.sleep(_BEAT_SECONDS / 4)
                yield lambda: session.execute("SELECT 1")
        finally:
            self._connections.remove(session)
            session.cut()

    async def clear_deleted(self) -> bool:
        """No query reaches them afterwards. Their bytes stay until the space is used again."""
        rows = await self.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        tables = ",".join(f'"{name}"' for (name,) in rows if name != "events")
        # An old generation may be dropped meanwhile.
        with suppress(Unavailable):
            # A node that has died may have left part of an answer.
            await self.fetch(f"DELETE FROM nodes WHERE NOT {_IS_UP}")
            await self.fetch(f"VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE OFF) {tables}")
            return True
        return False

    async def size(self) -> int:
        [(size,)] = await self.fetch(
            """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace"""
        )
        return int(size)

    async def show_node(self, state: str) -> None:
        await self.fetch(
            f"""WITH gone AS (DELETE FROM nodes WHERE id IN (
                SELECT id FROM nodes WHERE id != ? AND NOT {_IS_UP} FOR UPDATE SKIP LOCKED
            )) INSERT INTO nodes VALUES (?, now(), ?)
            ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, state = excluded.state""",
            *(self._id, self._id, state),
        )

    async def shown_by_nodes(self, *, own_too: bool) -> list[str]:
        rows = await self.fetch(f"SELECT id, state FROM nodes WHERE {_IS_UP}")
        return [state for node, state in rows if own_too or node != self._id]

    async def close(self) -> None:
        await asyncio.gather(*(it.close() for it in self._connections))


@asynccontextmanager
async def connect(
    place: Postgres, *, create: bool = False, read_only: bool = False
) -> AsyncIterator[Database]:
    server = Server(place, read_only=read_only)
    await claim(server, create=create)
    database = _Database(server)
    listening = asyncio.create_task(database.listen())
    try:
        yield database
    finally:
        listening.cancel()
        await asyncio.wait([listening])
        await database.close()
