"""What an operation is given: the caller, and the state to read or to decide against."""

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any

from mcpolly.events.access import get_owner_key
from mcpolly.events.batch import Batch
from mcpolly.events.database import Sql
from mcpolly.events.event import Event, Recorded
from mcpolly.events.log import Progress, unwatched
from mcpolly.events.messages import MessageSent
from mcpolly.events.refusals import Unauthenticated
from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.ownership import authorize_write, has_same_owner
from mcpolly.handlers.recorder import Recorder
from mcpolly.projections.access import KEYS, LOGINS
from mcpolly.projections.projection import Projection


class Context:
    """Reads see the latest commit."""

    def __init__(self, recorder: Recorder, caller: Caller, progress: Progress = unwatched) -> None:
        self.recorder = recorder
        self.log = recorder.log
        self.caller = caller
        self.progress = progress

    @property
    def now(self) -> int:
        """No earlier than the latest event, whose time may run a little ahead of the clock."""
        return self.recorder.writer.now()

    def get[R](self, projection: Projection[R], key: Hashable) -> Awaitable[R | None]:
        return projection.get(self.log.database, key)

    def sql(self, *projections: Projection[Any]) -> Sql:
        """Where to run these projections' queries."""
        return self.log.database

    async def load(self, positions: Iterable[int]) -> list[Recorded]:
        """Events, without the text that this caller may not read."""
        records = await self.log.load(positions)
        hidden_positions = await self._find_hidden_positions(records)
        for record in records:
            if record.position in hidden_positions:
                for name in record.event.text_fields:
                    setattr(record.event, name, None)
        return records

    async def texts(self, field: str, positions: Iterable[int | None]) -> dict[int | None, str]:
        """One text field of some events, where this caller may read it."""
        if self.caller.role == "agent":
            records = await self.log.load(filter(None, positions), text=False)
            all_positions = {record.position for record in records}
            positions = all_positions - await self._find_hidden_positions(records)
        return await self.log.texts(field, positions)

    async def find_hidden_senders(self, actors: Iterable[str]) -> set[str]:
        """Return those of `actors` whose captured text, such as prompts, the caller may not read.

        An `agent` key reads only what the keys of its owner have sent.
        """
        if self.caller.role != "agent":
            return set()
        return {
            actor for actor in set(actors) if not await has_same_owner(self, get_owner_key(actor))
        }

    async def _find_hidden_positions(self, records: list[Recorded]) -> set[int]:
        if self.caller.role != "agent":
            return set()
        captured = [record for record in records if getattr(record.event, "via", None)]
        hidden_senders = await self.find_hidden_senders(record.actor for record in captured)
        return {
            *(record.position for record in captured if record.actor in hidden_senders),
            *(record.position for record in records if type(record.event) is MessageSent),
        }

    async def change[T](self, decide: Callable[[Change], Awaitable[T]], size: int = 1) -> T:
        """For an operation that has slow work to do before or after it holds the write lock."""

        async def job(batch: Batch) -> T:
            # This job may change what the previous caller was authorized for.
            batch.last_context = None
            change = Change(self.recorder, self.caller, batch)
            await change.confirm_caller()
            return await decide(change)

        return await self.recorder.writer.run(job, size=size)


class Change(Context):
    """The write lock is held, and reads see every event before this one, committed or not."""

    def __init__(self, recorder: Recorder, caller: Caller, batch: Batch) -> None:
        super().__init__(recorder, caller)
        self.batch = batch
        self._authorized_streams: set[str] = set()

    @property
    def next_position(self) -> int:
        return self.batch.position + 1

    async def confirm_caller(self) -> None:
        """The caller was identified when its request began, which may be long ago."""
        key_id, login_id = self.caller.key_id, self.caller.login_id
        key = await self.get(KEYS, key_id) if key_id else None
        login = await self.get(LOGINS, login_id) if login_id else None
        if (key and key.revoked_at) or (login and login.state == "closed"):
            raise Unauthenticated("This key or login was revoked while the request waited.")

    async def authorize(self, stream: str) -> None:
        """Raise `Forbidden` if `stream` belongs to an owner that the caller may not write for."""
        if stream not in self._authorized_streams:
            await authorize_write(self, stream)
            self._authorized_streams.add(stream)

    async def append(self, stream: str, event: Event) -> Recorded:
        """Append `event` as the caller. Every interface writes here, so owners are checked here."""
        if stream not in self._authorized_streams:
            await self.authorize(stream)
        return await self.batch.append(stream, self.caller.actor, event)

    def get[R](self, projection: Projection[R], key: Hashable) -> Awaitable[R | None]:
        return self.recorder.inline.get(self.batch.sql, projection, key)

    def preload(self, projection: Projection[Any], keys: Iterable[Hashable]) -> Awaitable[None]:
        return self.recorder.inline.preload(self.batch.sql, projection, keys)

    def sql(self, *projections: Projection[Any]) -> Sql:
        for projection in projections:
            self.recorder.inline.expose(self.batch.sql, projection)
        return self.batch.sql
