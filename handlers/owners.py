"""Owners' names: how they are shown, and how a key is given one."""

import re
from collections.abc import Collection
from typing import NamedTuple
from uuid import uuid4

from mcpolly.events.access import IMPORT_ACTOR, KeyOwnerSet, key_stream
from mcpolly.events.refusals import Conflict, NotFound
from mcpolly.events.text import ERASED, quote
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import HOST
from mcpolly.projections.access import KEYS, Key, list_all_keys
from mcpolly.projections.names import NAMES, find_name_collision

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class OwnerNames(NamedTuple):
    # What `owner` takes when a key is created or updated: the name, or else the owner's id.
    name: str
    # For display: the name, or else the label of the key that is its own owner.
    label: str


async def get_owner_names(context: Context, owner_keys: Collection[str]) -> dict[str, OwnerNames]:
    """Return the names of the owner of each of `owner_keys`."""
    keys = {owner_key: await context.get(KEYS, owner_key) for owner_key in set(owner_keys)}
    unnamed_ids = {key.owner_id for key in keys.values() if key and not key.owner_name}
    self_owned_keys = [key for key_id in unnamed_ids if (key := await context.get(KEYS, key_id))]
    texts = await context.log.texts("label", (key.label_from for key in self_owned_keys))
    labels = {key.id: texts.get(key.label_from, ERASED) for key in self_owned_keys}

    def get_names(owner_key: str) -> OwnerNames:
        key = keys[owner_key]
        name = (key.owner_name or key.owner_id) if key else owner_key
        return OwnerNames(name, labels.get(name, name))

    return {owner_key: get_names(owner_key) for owner_key in keys}


async def set_key_owner(change: Change, key: Key, owner: str) -> None:
    """Give `key`, with the agents and documents that it created, to `owner`.

    Raises `Conflict` if that owner would have two agents of one name and session id.
    """
    event = await resolve_owner(change, key.id, owner)
    if event.owner_id == key.owner_id:
        return
    if collision := await find_name_collision(change.sql(KEYS, NAMES), key.id, event.owner_id):
        name, moved_id, existing_id = collision
        raise Conflict(
            f"The owner {quote(owner)} has an agent named {quote(name)} ({existing_id}), and so "
            f"has this key ({moved_id}). Names are unique for each owner. Choose another owner, "
            "or erase one of the two agents with `mcpolly erase --agent ID`."
        )
    await change.append(key_stream(key.id), event)


async def resolve_owner(change: Change, key_id: str, owner: str) -> KeyOwnerSet:
    """Return the event that gives the key `key_id` to `owner`.

    `owner` is an owner's id or name, or the id of one of its keys. Any other name is a new owner.
    """
    casefolded = owner.casefold()
    if casefolded in (key_id, HOST.actor, IMPORT_ACTOR):
        return KeyOwnerSet(owner_id=casefolded)
    keys = await list_all_keys(change.sql(KEYS))
    matches = [
        *(other for other in keys if other.owner_id == casefolded),
        *(other for other in keys if (other.owner_name or "").casefold() == casefolded),
        *(other for other in keys if other.id == casefolded),
    ]
    if matches:
        return KeyOwnerSet(owner_id=matches[0].owner_id, owner_name=matches[0].owner_name)
    if _UUID.fullmatch(casefolded):
        raise NotFound(f"No key or owner has the id {quote(owner)}. List the keys to find it.")
    return KeyOwnerSet(owner_id=str(uuid4()), owner_name=owner)
