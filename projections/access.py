"""Keys and logins, without their secrets."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from mcpolly.events.access import (
    IMPORT_ACTOR,
    KeyCreated,
    KeyOwnerSet,
    KeyRevoked,
    LoginClosed,
    LoginOffered,
    LoginOpened,
    Role,
)
from mcpolly.events.database import Sql, Transaction
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Table

LoginState = Literal["offered", "open", "closed"]


@dataclass(slots=True)
class Key:
    id: str
    role: Role
    last_four: str
    label_from: int
    created_at: int
    owner_id: str
    owner_name: str | None = None
    # The position of the event that holds `owner_name`.
    owner_position: int | None = None
    revoked_at: int | None = None


@dataclass(slots=True)
class Login:
    id: str
    key_id: str
    state: LoginState
    created_at: int
    expires_at: int


def fold_key(record: Recorded, key: Key | None) -> tuple[Key]:
    event = record.event
    if isinstance(event, KeyCreated):
        key_id = record.subject_id
        owner_id = IMPORT_ACTOR if record.actor == IMPORT_ACTOR else key_id
        return (Key(key_id, event.role, event.last_four, record.position, record.at, owner_id),)
    assert key
    if isinstance(event, KeyOwnerSet):
        key.owner_id = event.owner_id
        key.owner_name = event.owner_name
        key.owner_position = record.position
    else:
        key.revoked_at = record.at
    return (key,)


def fold_login(record: Recorded, login: Login | None) -> tuple[Login]:
    event = record.event
    if isinstance(event, LoginOffered | LoginOpened):
        state: LoginState = "open" if isinstance(event, LoginOpened) else "offered"
        return (Login(record.subject_id, event.key_id, state, record.at, event.expires_at),)
    assert login
    login.state = "closed"
    return (login,)


_KEYS = Table("keys", Key, key="id")
_LOGINS = Table("logins", Login, key="id")


async def remove_erased_owner_names(sql: Transaction, generation_number: int) -> None:
    """Clear `owner_name` where the text of its event has been erased."""
    sql.execute(
        f"""UPDATE {_KEYS.copy(generation_number)} SET owner_name = NULL
        WHERE owner_name IS NOT NULL AND owner_position IN (SELECT position FROM erased)"""
    )


KEYS = Projection(
    "keys",
    version=2,
    events=(KeyCreated, KeyOwnerSet, KeyRevoked),
    fold=fold_key,
    state=_KEYS,
    subject=attrgetter("subject_id"),
    copies_text=(KeyOwnerSet,),
    scrub=remove_erased_owner_names,
)
LOGINS = Projection(
    "logins",
    version=1,
    events=(LoginOffered, LoginOpened, LoginClosed),
    fold=fold_login,
    state=_LOGINS,
    subject=attrgetter("subject_id"),
)


async def latest_keys(sql: Sql, limit: int, offset: int) -> list[Key]:
    return await _KEYS.select(sql, "ORDER BY label_from DESC LIMIT ? OFFSET ?", limit, offset)


async def list_all_keys(sql: Sql) -> list[Key]:
    """Return every key, revoked ones included, oldest first."""
    return await _KEYS.select(sql, "ORDER BY label_from")


async def active_keys(sql: Sql, role: Role | None = None) -> list[Key]:
    return await _KEYS.select(sql, "WHERE revoked_at IS NULL AND role = coalesce(?, role)", role)


async def active_logins(sql: Sql, now: int) -> list[Login]:
    return await _LOGINS.select(
        sql, "WHERE state != 'closed' AND expires_at > ? ORDER BY created_at DESC", now
    )
