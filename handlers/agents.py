"""Agents as they are, or as they were at any moment; and a state set by a person."""

from collections.abc import AsyncIterator, Sequence
from itertools import batched

from mcpolly.events.agents import State, StatusSet, agent_stream
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import Message
from mcpolly.events.times import rfc3339
from mcpolly.handlers.agent_views import AgentView, agent_views
from mcpolly.handlers.arguments import MAX_NUMBER, WholeList
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.lookup import OneAgent, find_agent
from mcpolly.handlers.moments import At, bounded
from mcpolly.handlers.operation import (
    ADMINS,
    EVERYONE,
    PagedList,
    Tool,
    format_truncation_note,
    operation,
)
from mcpolly.handlers.reports import AnyState, StatusTaken
from mcpolly.projections.activity import NOW, Moment
from mcpolly.projections.agent_pages import fetch_agents, list_agent_keys, split_by_text_size
from mcpolly.projections.history import agents_at

_AGENTS_PER_PAGE = 100


class AgentQuery(WholeList):
    state: AnyState | None = None
    at: At | None = None


@operation(EVERYONE, route="GET /agents", tool=Tool(defaults={"limit": 100}, unlisted=("at",)))
async def list_agents(context: Context, arguments: AgentQuery) -> PagedList[AgentView]:
    """List agents with their state and last message, the latest to report first."""
    limit, moment = arguments.limit or MAX_NUMBER, await bounded(context.log, arguments.at)
    # The order is fixed first. Paging by it would lose and repeat the agents that report meanwhile.
    keys = await list_agent_keys(
        context.log.database, moment, arguments.state, limit + 1, arguments.offset
    )
    note = format_truncation_note(limit) if len(keys) > limit else None
    return PagedList(_load_views(context, keys[:limit], moment, arguments.state), note)


async def _load_views(
    context: Context, keys: Sequence[int], moment: Moment, state: State | None
) -> AsyncIterator[list[AgentView]]:
    database = context.log.database
    for page_keys in batched(keys, _AGENTS_PER_PAGE, strict=False):
        agents = await fetch_agents(database, page_keys, moment, state)
        async for page in split_by_text_size(database, agents):
            yield await agent_views(context, page, moment)


class AgentThen(OneAgent):
    at: At | None = None


@operation(EVERYONE, route="GET /agents/{agent_id}")
async def get_agent(context: Context, given: AgentThen) -> AgentView:
    """Get one agent."""
    agents = [await find_agent(context, given.agent_id)]
    if (moment := await bounded(context.log, given.at)) != NOW:
        registered = rfc3339(agents[0].registered_at)
        agents = await agents_at(context.log.database, moment, agents[0].key)
        if not agents:
            raise NotFound(f"The agent did not exist then. It registered at {registered}.")
    [view] = await agent_views(context, agents, moment)
    return view


class NewStatus(OneAgent):
    state: AnyState
    message: Message | None = None


class StatusWasSet(StatusTaken):
    state: State


@operation(ADMINS, route="PUT /agents/{agent_id}/status")
async def set_status(change: Change, given: NewStatus) -> StatusWasSet:
    """Set an agent's state for it. A pending stop stays pending: only the agent can obey it."""
    agent = await find_agent(change, given.agent_id)
    await change.append(agent_stream(agent.id), StatusSet(state=given.state, message=given.message))
    return StatusWasSet(state=given.state, stop_requested=agent.stop_from is not None)
