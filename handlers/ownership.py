"""Owners: which agents and documents a key may write to.

An agent or a document stores its `owner_key`, and that key names the owner. So a key takes what it
created with it when its owner changes.
"""

from collections.abc import Awaitable, Hashable
from typing import Protocol

from mcpolly.events.event import stream_key
from mcpolly.events.refusals import Forbidden
from mcpolly.events.text import quote
from mcpolly.handlers.keyring import Caller
from mcpolly.projections.access import KEYS
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.knowledge import KNOWLEDGE
from mcpolly.projections.names import NAMES
from mcpolly.projections.projection import Projection


class StateReader(Protocol):
    """A caller, and the projections' state rows."""

    caller: Caller

    def get[R](self, projection: Projection[R], key: Hashable) -> Awaitable[R | None]: ...


async def get_owner_id(reader: StateReader, owner_key: str) -> str:
    """Return the id of a key's owner. An actor that has no key, such as `host`, owns itself."""
    key = await reader.get(KEYS, owner_key)
    return key.owner_id if key else owner_key


async def has_same_owner(reader: StateReader, owner_key: str) -> bool:
    """Return whether `owner_key` and the caller's key have one owner."""
    caller_key = reader.caller.owner_key
    if owner_key == caller_key:
        return True
    return await get_owner_id(reader, owner_key) == await get_owner_id(reader, caller_key)


async def owns_agent(reader: StateReader, agent: Agent) -> bool:
    """Return whether `agent` belongs to the caller's owner, whatever the caller's role."""
    name_row = await reader.get(NAMES, agent.key)
    return name_row is not None and await has_same_owner(reader, name_row.owner_key)


async def can_write_agent(reader: StateReader, agent: Agent) -> bool:
    """Return whether ownership lets the caller write to `agent`. Roles are checked separately."""
    if reader.caller.role == "admin":
        return True
    return agent.followed_by != "assistant" and await owns_agent(reader, agent)


async def authorize_write(reader: StateReader, stream: str) -> None:
    """Raise `Forbidden` if `stream` is an agent or a current document of another owner."""
    if reader.caller.role == "admin":
        return
    key = stream_key(stream)
    if stream.startswith("agent/"):
        agent = await reader.get(AGENTS, key)
        if agent and not await can_write_agent(reader, agent):
            raise await _build_agent_error(reader, agent)
    elif stream.startswith("document/"):
        document = await reader.get(KNOWLEDGE, key)
        if document and document.version and not await has_same_owner(reader, document.owner_key):
            raise await _build_error(
                reader,
                subject=f"The document {quote(document.source_name)}",
                owner_key=document.owner_key,
                alternative="Index yours under another name.",
            )


async def _build_agent_error(reader: StateReader, agent: Agent) -> Forbidden:
    if agent.followed_by == "assistant":
        return Forbidden("That agent is the assistant, which only an admin key can change.")
    name_row = await reader.get(NAMES, agent.key)
    assert name_row
    can_register = reader.caller.role == "agent" and agent.followed_by != "hooks"
    return await _build_error(
        reader,
        subject=f"The agent {quote(name_row.shown)}",
        owner_key=name_row.owner_key,
        alternative="To report as your own agent, call register_agent." if can_register else "",
    )


async def _build_error(
    reader: StateReader, subject: str, owner_key: str, alternative: str
) -> Forbidden:
    # The id, because an owner's name could be shell syntax in this command.
    owner_id = await get_owner_id(reader, owner_key)
    return Forbidden(
        f"{subject} belongs to another owner. To share it, or if this key replaces an earlier one, "
        "an admin gives this key the same owner: "
        f"`mcpolly keys update {reader.caller.owner_key} --owner {owner_id}`. {alternative}".strip()
    )
