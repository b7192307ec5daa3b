"""Keys and logins. The streams are `key/<id>` and `login/<id>`; the secrets are kept elsewhere."""

from typing import Literal

from mcpolly.events.event import Event, Text, event

Role = Literal["agent", "viewer", "operator", "auditor", "admin"]

# The actor of imported events, and the one owner of imported keys.
IMPORT_ACTOR = "import"


def key_stream(key_id: str) -> str:
    return f"key/{key_id}"


def get_owner_key(actor: str) -> str:
    """Return the id of the key that `actor` names, or `actor` itself if it has no key."""
    return actor.removeprefix("key/")


def login_stream(login_id: str) -> str:
    return f"login/{login_id}"


@event("key.created")
class KeyCreated(Event):
    """An API key was issued."""

    role: Role
    last_four: str
    # It sees only the skills in its collections, and none if those are erased.
    limited: Literal[True] | None = None
    label: Text = None
    collections: Text = None


@event("key.owner_set")
class KeyOwnerSet(Event):
    """A key was given an owner, with the agents and documents that it had created."""

    # Access depends on this alone, so erasing the name changes none.
    owner_id: str
    owner_name: Text = None


@event("key.revoked")
class KeyRevoked(Event):
    """An API key was revoked, and its logins with it."""


@event("login.offered")
class LoginOffered(Event):
    """A setup link was issued, good for one login."""

    key_id: str
    expires_at: int


@event("login.opened")
class LoginOpened(Event):
    """A person logged in with a key or a setup link."""

    key_id: str
    expires_at: int


@event("login.closed")
class LoginClosed(Event):
    """A login or a setup link was ended."""
