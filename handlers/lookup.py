"""Find the agent that a caller means: by its id, or by a name that only one agent has."""

from typing import Annotated

from pydantic import Field

from mcpolly.events.agents import agent_key, agent_stream
from mcpolly.events.refusals import Invalid, NotFound
from mcpolly.events.text import Reference, quote
from mcpolly.handlers.arguments import Arguments
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.ownership import get_owner_id, owns_agent
from mcpolly.projections.access import KEYS
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.links import Link
from mcpolly.projections.names import NAMES, find_agent_key_by_session, find_agent_keys_by_name

AgentId = Annotated[Reference, Field(description="The id that register_agent returned")]


class OneAgent(Arguments):
    agent_id: AgentId


async def find_agent(context: Context, reference: str) -> Agent:
    """Return the agent with this id or name. A name resolves within the caller's owner first.

    In a write transaction it raises `Forbidden` for an agent that the caller may not write to, so
    that such a request is rejected before its state is looked at.
    """
    agent = await context.get(AGENTS, agent_key(reference.lower()))
    if agent is None:
        agent = await _find_agent_by_name(context, reference)
    if agent.merged_into:
        agent = await get_agent_by_id(context, agent.merged_into)
    if isinstance(context, Change):
        await context.authorize(agent_stream(agent.id))
    return agent


async def get_agent_by_id(context: Context, agent_id: str) -> Agent:
    """Return the agent with an id taken from the log, or its merge target, whoever owns it."""
    agent = await context.get(AGENTS, agent_key(agent_id))
    assert agent
    return await get_agent_by_id(context, agent.merged_into) if agent.merged_into else agent


async def find_own_agent(change: Change, name: str, session_id: str | None) -> Agent | None:
    """Return the agent of the caller's owner that has this name and session id."""
    owner_id = await get_owner_id(change, change.caller.owner_key)
    key = await find_agent_key_by_session(change.sql(NAMES, KEYS), name, session_id, owner_id)
    return None if key is None else await change.get(AGENTS, key)


async def find_linked_agent(change: Change, link: Link | None) -> Agent | None:
    """Return the agent that a call or span id points to, unless it belongs to another owner."""
    agent = await get_agent_by_id(change, link.agent_id) if link else None
    return agent if agent and await owns_agent(change, agent) else None


async def lineage(context: Context, agent: Agent) -> list[Agent]:
    """An agent, its parent, and so on up."""
    line = [agent]
    while line[-1].parent_id:
        line.append(await get_agent_by_id(context, line[-1].parent_id))
    return line


async def _find_agent_by_name(context: Context, name: str) -> Agent:
    owner_id = await get_owner_id(context, context.caller.owner_key)
    keys = await find_agent_keys_by_name(context.sql(NAMES, KEYS, AGENTS), name, owner_id)
    if len(keys) > 1:
        raise Invalid(
            f"Several agents are named {quote(name)}. Use the agent's id; register_agent returns "
            "yours for your name and session_id."
        )
    if keys and (agent := await context.get(AGENTS, keys[0])):
        return agent
    raise NotFound(
        f"No agent has the id or name {quote(name)}. To report as a new one, call "
        "register_agent, and use the id it returns."
    )
