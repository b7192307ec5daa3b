"""Read any number of agents, a bounded page at a time."""

from array import array
from collections.abc import AsyncIterator, Sequence
from itertools import batched

from mcpolly.events.agents import State
from mcpolly.events.database import Sql, listed
from mcpolly.events.memory_budget import STREAM_PAGE_BYTES
from mcpolly.projections.activity import NOW, Moment
from mcpolly.projections.agents import Agent
from mcpolly.projections.history import changed_since, unchanged_since

_KEYS_PER_QUERY = 200


async def count_agents(database: Sql) -> int:
    """Return the number of agents, merged ones included."""
    [(count,)] = await database.fetch("SELECT count(*) FROM agents")
    return int(count)


async def list_agent_keys(
    database: Sql, moment: Moment, state: State | None, limit: int, offset: int
) -> Sequence[int]:
    """Return the keys of the agents at `moment`, the latest to report first."""
    if moment == NOW:
        return await _list_current_keys(database, state, limit, offset)
    keys, update_times = array("q"), array("q")
    all_keys = array("q", sorted(await _list_current_keys(database, None, 2**62, 0)))
    for page_keys in batched(all_keys, _KEYS_PER_QUERY, strict=False):
        for agent in await fetch_agents(database, page_keys, moment, state):
            keys.append(agent.key)
            update_times.append(agent.updated_at)
    # The sort is stable, so agents with one time stay in the order of their keys.
    indexes = sorted(range(len(keys)), key=update_times.__getitem__, reverse=True)
    return array("q", (keys[index] for index in indexes[offset : offset + limit]))


async def _list_current_keys(
    database: Sql, state: State | None, limit: int, offset: int
) -> Sequence[int]:
    rows = await database.fetch(
        """SELECT key FROM agents WHERE state = coalesce(?, state) AND merged_into IS NULL
        ORDER BY updated_at DESC, key LIMIT ? OFFSET ?""",
        *(state, limit, offset),
    )
    return array("q", (key for (key,) in rows))


async def fetch_agents(
    database: Sql, keys: Sequence[int], moment: Moment, state: State | None
) -> list[Agent]:
    """Return the agents with these `keys` that are in `state` at `moment`, in the order given."""
    condition = f"key IN ({listed(keys)})"
    agents = await unchanged_since(database, moment, condition)
    agents += await changed_since(database, moment, condition)
    agents_by_key = {agent.key: agent for agent in agents if state in (None, agent.state)}
    return [agents_by_key[key] for key in keys if key in agents_by_key]


async def split_by_text_size(database: Sql, agents: Sequence[Agent]) -> AsyncIterator[list[Agent]]:
    """Yield `agents` in pages that end as soon as they refer to `STREAM_PAGE_BYTES` of text."""
    positions = listed(position for agent in agents for position in _get_text_positions(agent))
    query = f"SELECT position, octet_length(text) FROM texts WHERE position IN ({positions})"
    sizes: dict[int, int | None] = dict(await database.fetch(query))
    page, byte_count = list[Agent](), 0
    for agent in agents:
        page.append(agent)
        byte_count += sum(sizes.get(position) or 0 for position in _get_text_positions(agent))
        if byte_count >= STREAM_PAGE_BYTES:
            yield page
            page, byte_count = [], 0
    if page:
        yield page


def _get_text_positions(agent: Agent) -> set[int]:
    positions = agent.description_from, agent.metadata_from, agent.message_from, agent.error_from
    return set(filter(None, positions))
