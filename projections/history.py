"""Agents' past: each one at a moment, its states over time, and its runs."""

from collections import defaultdict
from collections.abc import Collection

from mcpolly.events.agents import State
from mcpolly.events.database import Sql, listed
from mcpolly.events.replay import facts_at
from mcpolly.projections.activity import NOW, STATE_KINDS, UP_TO_MOMENT, Moment
from mcpolly.projections.agents import (
    AGENT_ROWS,
    RUN_BOUNDARIES,
    RUNS,
    Agent,
    Run,
    evolve,
)


def unchanged(moment: Moment) -> str:
    """A condition on `agents`, which takes the moment's time and position."""
    # One that has taken another over has gained a past that its row knows nothing of.
    heirs = "SELECT merged_into FROM agent_names WHERE merged_into IS NOT NULL"
    no_heir = "" if moment == NOW else f"AND key NOT IN ({heirs})"
    return f"changed_at <= ? AND changed_from <= ? {no_heir}"


async def agents_at(sql: Sql, moment: Moment, only: int | None = None) -> list[Agent]:
    """Agents as they were, latest first."""
    which = "TRUE" if only is None else f"key = {only:d}"
    same = await unchanged_since(sql, moment, which)
    # One that changes between the two reads is in both.
    agents = {it.key: it for it in (*same, *await changed_since(sql, moment, which))}
    return sorted(agents.values(), key=lambda agent: (-agent.updated_at, agent.key))


async def unchanged_since(sql: Sql, moment: Moment, clauses: str) -> list[Agent]:
    """`clauses` begin with a condition."""
    where = f"WHERE merged_into IS NULL AND {unchanged(moment)} AND {clauses}"
    return await AGENT_ROWS.select(sql, where, moment.time, moment.position)


async def changed_since(sql: Sql, moment: Moment, which: str = "TRUE") -> list[Agent]:
    """As they were: the live fold, over the latest event of each kind."""
    if moment == NOW:
        return []
    latest_of_kinds = ",".join(
        f"""(SELECT position FROM activity
            WHERE agent = agents.key AND kind = {kind:d} AND {UP_TO_MOMENT} LIMIT 1)"""
        for kind in STATE_KINDS
    )
    rows = await sql.fetch(
        f"""SELECT key, id, registered_from, registered_at,
            (SELECT at FROM agent_states WHERE agent = agents.key AND {UP_TO_MOMENT} LIMIT 1),
            {latest_of_kinds}
        FROM agents WHERE registered_at <= ? AND registered_from <= ? AND merged_into IS NULL
            AND NOT ({unchanged(moment)}) AND {which}""",
        *(moment.time, moment.position) * (len(STATE_KINDS) + 3),
    )
    agents = {key: Agent(key, id_, first, at, at, at) for key, id_, first, at, *_ in rows}
    owners = {position: agents[row[0]] for row in rows for position in row[5:] if position}
    for record in await facts_at(sql, owners):
        evolve(owners[record.position], record)
    for row in rows:
        agents[row[0]].state_since = row[4]
    for agent in agents.values():
        # A later status hides the one that ended the run, so the fold above may not have seen it.
        position = agent.ignored_stop_position
        if position and await _has_run_ended(sql, agent.key, position, moment):
            agent.ignored_stop_position = None
    return list(agents.values())


async def _has_run_ended(sql: Sql, agent_key: int, after_position: int, moment: Moment) -> bool:
    query = f"""SELECT 1 FROM agent_states
        WHERE agent = ? AND position > ? AND state IN {RUN_BOUNDARIES} AND {UP_TO_MOMENT} LIMIT 1"""
    return bool(await sql.fetch(query, agent_key, after_position, moment.time, moment.position))


async def state_changes(
    sql: Sql, agents: Collection[int], start: int, end: int, step: int
) -> dict[int, list[tuple[int, State]]]:
    """When each agent's state changed, latest first, back to the one in force at `start`.

    Changes less than `step` apart are passed over, so the work does not grow with the history.
    """
    latest = """SELECT {} FROM agent_states AS s WHERE s.agent = {} AND s.at <= {}
        ORDER BY s.at DESC, s.position DESC LIMIT 1"""
    rows = await sql.fetch(
        f"""WITH RECURSIVE changes (agent, at) AS (
            SELECT key, ({latest.format("s.at", "key", "?")})
            FROM agents WHERE key IN ({listed(agents)})
            UNION ALL
            SELECT agent, ({latest.format("s.at", "changes.agent", "changes.at - ?")})
            FROM changes WHERE at > ?
        )
        SELECT agent, at, ({latest.format("state", "changes.agent", "changes.at")})
        FROM changes WHERE at IS NOT NULL ORDER BY at DESC""",
        *(end, step, start),
    )
    found = defaultdict(list)
    for agent, at, state in rows:
        found[agent].append((at, state))
    return found


async def ended_runs(sql: Sql, agent: int, started_by: int, limit: int) -> list[Run]:
    return await RUNS.select(
        sql,
        "WHERE agent = ? AND started_at <= ? ORDER BY started_at DESC, position DESC LIMIT ?",
        *(agent, started_by, limit),
    )


async def next_run_start(sql: Sql, agent: int, after: int) -> int | None:
    found = await RUNS.select(
        sql, "WHERE agent = ? AND started_at > ? ORDER BY started_at LIMIT 1", agent, after
    )
    return found[0].started_at if found else None
