"""API keys: issue, list, update and revoke."""

from collections.abc import Collection
from typing import Annotated
from uuid import uuid4

from pydantic import ConfigDict, Field

from mcpolly.events import secrets
from mcpolly.events.access import KeyCreated, KeyRevoked, Role, key_stream
from mcpolly.events.redaction import REDACTED, redact
from mcpolly.events.refusals import Invalid, NotFound
from mcpolly.events.text import ERASED, Name, Reference, quote
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments, Model, Nothing, WholeList, one_of
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import collections_in
from mcpolly.handlers.operation import ADMINS, EVERYONE, operation
from mcpolly.handlers.owner_assignment import assign_missing_owners
from mcpolly.handlers.owners import get_owner_names, resolve_owner, set_key_owner
from mcpolly.handlers.skills.drafts import Collections
from mcpolly.projections.access import KEYS, Key, active_keys, latest_keys

_OWNER_DESCRIPTION = (
    "A person's or a service's name, or the id of another key. Keys of one owner share agents"
)


class NewKey(Arguments):
    label: Name = "unnamed"
    role: Annotated[Role, one_of(Role)] = "agent"
    collections: Collections | None = Field(None, description="It sees only the skills in these")
    owner: Name | None = Field(None, description=_OWNER_DESCRIPTION)


class IssuedKey(Model):
    id: str
    label: str
    role: Role
    owner: str
    key: str
    key_prefix: str


def _new_key() -> str:
    # About one key in five billion reads like a tool name, which redaction would let through.
    while redact(key := f"mcp_{secrets.new_token()}") != REDACTED:
        pass
    return key


@operation(ADMINS, route="POST /keys", status=201)
async def create_key(change: Change, given: NewKey) -> IssuedKey:
    """Issue an API key. This reply is the only time it is shown."""
    key_id, key = str(uuid4()), _new_key()
    event = KeyCreated(role=given.role, last_four=key[-4:], label=given.label)
    if given.collections:
        if given.role not in ("agent", "viewer", "operator"):
            raise Invalid(
                f"collections cannot limit the role {given.role}, which reads the whole log."
            )
        event.limited, event.collections = True, ",".join(given.collections)
    owner_set = await resolve_owner(change, key_id, given.owner) if given.owner else None
    await change.append(key_stream(key_id), event)
    secrets.keep_token(change.batch.sql, key_id, key)
    if owner_set:
        await change.append(key_stream(key_id), owner_set)
    return IssuedKey(
        id=key_id,
        label=given.label,
        role=given.role,
        owner=(owner_set.owner_name or owner_set.owner_id) if owner_set else key_id,
        key=key,
        key_prefix=key[-4:],
    )


class KeyView(Model):
    id: str
    label: str
    role: Role
    # The owner's name. For a key that is its own owner, these are the key's id and label.
    owner: str
    owner_label: str
    key_prefix: str
    created_at: str
    last_used_at: str | None
    revoked: bool
    # Null if it sees every skill.
    collections: list[str] | None


@operation(ADMINS, route="GET /keys")
async def list_keys(context: Context, given: WholeList) -> list[KeyView]:
    """List API keys, newest first."""
    keys = await latest_keys(context.log.database, given.limit or MAX_NUMBER, given.offset)
    return await _build_key_views(context, keys)


async def _build_key_views(context: Context, keys: list[Key]) -> list[KeyView]:
    created = await context.log.load(key.label_from for key in keys)
    owners = await get_owner_names(context, [key.id for key in keys])
    uses = await context.recorder.keyring.last_uses()
    return [
        KeyView(
            id=key.id,
            label=event.label or ERASED,
            role=key.role,
            owner=owners[key.id].name,
            owner_label=owners[key.id].label,
            key_prefix=key.last_four,
            created_at=rfc3339(key.created_at),
            last_used_at=rfc3339(uses[key.id]) if key.id in uses else None,
            revoked=key.revoked_at is not None,
            collections=sorted(collections_in(event) or ()) if event.limited else None,
        )
        for key, record in zip(keys, created, strict=True)
        if isinstance(event := record.event, KeyCreated)
    ]


class OneKey(Arguments):
    key_id: Reference


class UpdateKeyArguments(OneKey):
    model_config = ConfigDict(extra="forbid")

    owner: Name = Field(description=_OWNER_DESCRIPTION)


@operation(ADMINS, route="PUT /keys/{key_id}")
async def update_key(context: Context, arguments: UpdateKeyArguments) -> KeyView:
    """Give a key, revoked or not, to another owner, with the agents and documents it created."""

    async def change_owner(change: Change) -> Key:
        key = await change.get(KEYS, arguments.key_id.lower())
        if key is None:
            raise NotFound(
                f"No key has the id {quote(arguments.key_id)}. List the keys to find it."
            )
        await set_key_owner(change, key, arguments.owner)
        return key

    # A command may get here before a server has opened an upgraded log.
    await assign_missing_owners(context.recorder)
    [view] = await _build_key_views(context, [await context.change(change_owner)])
    return view


@operation(ADMINS, route="DELETE /keys/{key_id}", status=204)
async def revoke_key(change: Change, given: OneKey) -> None:
    """Revoke a key, and end its logins and open streams."""
    key = await change.get(KEYS, given.key_id.lower())
    if key is None or key.revoked_at:
        raise NotFound(f"No active key has the id {quote(given.key_id)}. List the keys to find it.")
    if key.role == "admin" and len(await active_keys(change.sql(KEYS), "admin")) == 1:
        raise Invalid(
            "This is the last admin key. Create another first, or run `mcpolly reset` on the host."
        )
    await change.append(key_stream(key.id), KeyRevoked())


class Identity(Model):
    role: Role
    label: str
    owner: str


@operation(EVERYONE, route="GET /whoami")
async def whoami(context: Context, given: Nothing) -> Identity:
    """Get the role, label and owner of the key that makes this call."""
    caller = context.caller
    labels = await labels_of(context, [caller.actor])
    owners = await get_owner_names(context, [caller.owner_key])
    return Identity(
        role=caller.role, label=labels[caller.actor], owner=owners[caller.owner_key].name
    )


async def labels_of(context: Context, actors: Collection[str]) -> dict[str, str]:
    """An actor that is no key is its own label."""
    keys = {it: await context.get(KEYS, it.removeprefix("key/")) for it in actors}
    labels = await context.log.texts("label", (it.label_from for it in keys.values() if it))
    return {it: labels.get(key.label_from, ERASED) if key else it for it, key in keys.items()}
