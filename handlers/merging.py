"""Make one agent of two that prove to be the same. Both ids go on working."""

from uuid import uuid4

from mcpolly.events.agents import AgentRegistered, agent_stream
from mcpolly.events.capture import AgentMerged
from mcpolly.events.stops import StopCancelled, StopRequested
from mcpolly.handlers.context import Change
from mcpolly.handlers.lookup import lineage
from mcpolly.handlers.recording import register
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.names import NAMES, children, selves


async def merge(change: Change, agent: Agent, into: Agent) -> None:
    """Its subagents and a pending stop go over too. One with unread messages is left for now."""
    if agent.unread or any(it.id == agent.id for it in await lineage(change, into)):
        return
    stream = agent_stream(agent.id)
    if agent.stop_from:
        request = await change.batch.event_at(agent.stop_from)
        await change.append(stream, StopCancelled(request=agent.stop_from, state="offline"))
        # A second request could be cancelled, which would lift the one in effect.
        if not into.active_stop_position:
            handed_on = StopRequested(**request.values(("by_agent", *request.text_fields)))
            await change.append(agent_stream(into.id), handed_on)
    for key in await children(change.sql(NAMES), agent.key):
        if child := await change.get(AGENTS, key):
            moved = AgentRegistered(parent_id=into.id, occurred_at=child.profile_at)
            await register(change, child.id, moved)
    await change.append(stream, AgentMerged(into=into.id))


async def add_alias(change: Change, agent: Agent, name: str) -> None:
    """Let an agent be found by another name too, as if one of that name had been merged into it."""
    if all(it.name != name for it in await selves(change.sql(NAMES), agent.key)):
        await merge(change, await register(change, str(uuid4()), AgentRegistered(name=name)), agent)
