"""Who is calling: from a key, a login cookie or a setup link to a `Caller`."""

import asyncio
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from mcpolly.events import secrets
from mcpolly.events.access import KeyCreated, KeyRevoked, LoginClosed, LoginOpened, Role, key_stream
from mcpolly.events.batch import Batch
from mcpolly.events.event import SERVER, Event
from mcpolly.events.log import Log
from mcpolly.events.refusals import Refusal, Unauthenticated
from mcpolly.events.times import Clock
from mcpolly.events.writer import Writer
from mcpolly.projections.access import KEYS, LOGINS

Credential = Literal["key", "login", "link"]

_UNKNOWN: dict[Credential, str] = {
    "key": "This API key is not known here. Make one with `mcpolly keys create`.",
    "login": "This login has ended. Log in again.",
    "link": "This setup link has been used or has expired. Log in with a key instead.",
}
_ENDS_ACCESS = frozenset({KeyRevoked, LoginOpened, LoginClosed})
_SAVE_USES_SECONDS = 60


@dataclass(frozen=True)
class Caller:
    # What the log records as the author of this caller's events.
    actor: str
    role: Role
    key_id: str | None = None
    # Known only to the key's holder and to us, so it can key digests that go into the log.
    key_digest: bytes = b""
    login_id: str | None = None
    expires_at: int | None = None
    # Those whose skills it may see. None is every skill.
    collections: frozenset[str] | None = None
    # The name that an MCP client gives itself.
    client: str | None = None

    @property
    def owner_key(self) -> str:
        """What the agents and documents that this caller creates store as their `owner_key`."""
        return self.key_id or self.actor

    def within(self, collections: frozenset[str] | None) -> Caller:
        """It can only narrow."""
        if collections is None:
            return self
        own = collections if self.collections is None else self.collections
        return replace(self, collections=own & collections)


# Whoever can open the database file.
HOST = Caller("host", "admin")
# The server's reactors.
ITSELF = Caller(SERVER, "admin")


def collections_in(created: Event) -> frozenset[str] | None:
    assert isinstance(created, KeyCreated)
    names = filter(None, (created.collections or "").split(","))
    return frozenset(names) if created.limited else None


class Keyring:
    """Callers are remembered until the log shows that someone's access may have ended."""

    def __init__(self, log: Log, writer: Writer, clock: Clock) -> None:
        self._log = log
        self._database = log.database
        self._writer = writer
        self._clock = clock
        self._known: dict[tuple[Credential, bytes], Caller] = {}
        self._uses: dict[str, int] = {}
        # Set when every earlier answer is in doubt.
        self.changed = asyncio.Event()
        log.listeners.append(self._on_commit)

    async def identify(self, kind: Credential, token: str) -> Caller:
        # If this dict is replaced during the look-up, the stale answer is dropped with it.
        known, entry = self._known, (kind, secrets.digest(token))
        caller = known.get(entry)
        if caller is None:
            caller = known[entry] = await self._look_up(*entry)
        now = self._clock()
        if caller.expires_at and caller.expires_at <= now:
            raise Unauthenticated(_UNKNOWN[kind])
        if caller.key_id:
            self._uses[caller.key_id] = now
        return caller

    async def last_uses(self) -> dict[str, int]:
        return await secrets.last_uses(self._database) | self._uses

    async def save_uses(self) -> None:
        uses = dict(self._uses)

        async def save(batch: Batch) -> None:
            secrets.note_uses(batch.sql, uses)

        if uses:
            with suppress(Refusal):
                await self._writer.run(save, alone=True)
                self._uses = dict(self._uses.items() - uses.items())

    async def keep_saving_uses(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_USES_SECONDS)
            await self.save_uses()

    async def _look_up(self, kind: Credential, digest: bytes) -> Caller:
        sql, login = self._database, None
        key_id = await secrets.owner_of(sql, digest)
        if key_id and kind != "key":
            login = await LOGINS.get(sql, key_id)
            expected = "open" if kind == "login" else "offered"
            key_id = login.key_id if login and login.state == expected else None
        key = await KEYS.get(sql, key_id) if key_id else None
        if key is None:
            raise Unauthenticated(_UNKNOWN[kind])
        if key.revoked_at:
            raise Unauthenticated("This key has been revoked. Ask an admin for a new one.")
        key_digest = await secrets.secret_of(sql, key.id) if login else digest
        session = (login.id, login.expires_at) if login else (None, None)
        [created] = await self._log.load([key.label_from])
        caller = Caller(key_stream(key.id), key.role, key.id, key_digest, *session)
        return caller.within(collections_in(created.event))

    def _on_commit(self, types: Set[type[Event]]) -> None:
        if types & _ENDS_ACCESS:
            self._known = {}
            self.changed.set()
