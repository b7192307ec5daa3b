"""Who each agent is: its name and session, owner and parent, and the agent that it proved to be."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from mcpolly.events.access import get_owner_key
from mcpolly.events.agents import ENDS_A_RUN, AgentRegistered, OwnerAssigned, agent_key
from mcpolly.events.capture import AgentMerged
from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.events.event import Recorded
from mcpolly.events.text import ERASED
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class AgentName:
    agent: int
    id: str
    # The key whose owner owns the agent. It is provisional while `is_assigned` is 0.
    owner_key: str
    is_assigned: int = 0
    # The registration that gave the next two, and who sent it.
    named_from: int = 0
    named_by: str = ""
    name: str | None = None
    session_id: str | None = None
    parent: int | None = None
    merged_into: int | None = None
    # The name without its case, which no database folds as Python does.
    folded: str | None = None

    @property
    def shown(self) -> str:
        return self.name or ERASED


def fold(record: Recorded, named: AgentName | None) -> tuple[AgentName]:
    event = record.event
    row = named or AgentName(record.key, record.subject_id, get_owner_key(record.actor))
    if isinstance(event, AgentRegistered | OwnerAssigned) and event.owner_key:
        row.owner_key = event.owner_key
        row.is_assigned = 1
    if isinstance(event, OwnerAssigned):
        return (row,)
    if isinstance(event, AgentMerged):
        row.merged_into, row.parent = agent_key(event.into), None
        return (row,)
    assert isinstance(event, AgentRegistered)
    row.parent = agent_key(event.parent_id) if event.parent_id else None
    if named is None or event.renames:
        row.named_from, row.named_by = record.position, record.actor
        row.name, row.session_id = event.name, event.session_id
        row.folded = event.name and event.name.casefold()
    return (row,)


_NAMES = Table(
    "agent_names",
    AgentName,
    key="agent",
    indexes=[
        "name, session_id",
        "parent WHERE parent IS NOT NULL",
        "merged_into WHERE merged_into IS NOT NULL",
        "agent WHERE is_assigned = 0",
    ],
)


async def scrub(sql: Transaction, number: int) -> None:
    sql.execute(
        f"""UPDATE {_NAMES.copy(number)} SET name = NULL, folded = NULL, session_id = NULL
        WHERE name IS NOT NULL AND named_from IN (SELECT position FROM erased)"""
    )


NAMES = Projection(
    "names",
    version=3,
    events=(AgentRegistered, OwnerAssigned, AgentMerged),
    fold=fold,
    state=_NAMES,
    copies_text=(AgentRegistered,),
    scrub=scrub,
)


# The owner of the row `n`. A query that has it also reads the `keys` projection.
_OWNER_ID = "coalesce((SELECT owner_id FROM keys WHERE keys.id = n.owner_key), n.owner_key)"


async def find_agent_keys_by_name(sql: Sql, name: str, owner_id: str) -> list[int]:
    """Return up to two agents named `name`, which tells a unique name from an ambiguous one.

    The agents of `owner_id` take precedence. Next, an agent that has the name takes precedence over
    the merge target of one that had it, and an active merge target over a finished one.
    """
    is_active = f"(SELECT state FROM agents WHERE key = n.merged_into) NOT IN {ENDS_A_RUN}"
    for owner_operator in ("=", "!="):
        for condition in ("merged_into IS NULL", is_active, "merged_into IS NOT NULL"):
            rows = await sql.fetch(
                f"""SELECT DISTINCT coalesce(merged_into, agent) FROM agent_names AS n
                WHERE name = ? AND {condition} AND {_OWNER_ID} {owner_operator} ? LIMIT 2""",
                name,
                owner_id,
            )
            if rows:
                return [key for (key,) in rows]
    return []


async def find_agent_key_by_session(
    sql: Sql, name: str, session_id: str | None, owner_id: str
) -> int | None:
    """Return the agent of `owner_id` with this name and session id. A merged agent has no name."""
    session_condition = "IS NULL" if session_id is None else "= ?"
    rows = await sql.fetch(
        f"""SELECT agent FROM agent_names AS n WHERE name = ? AND session_id {session_condition}
        AND merged_into IS NULL AND {_OWNER_ID} = ? LIMIT 1""",
        *filter(None, (name, session_id, owner_id)),
    )
    return rows[0][0] if rows else None


async def find_name_collision(
    sql: Sql, owner_key: str, owner_id: str
) -> tuple[str, str, str] | None:
    """Find an agent of `owner_key` and one of `owner_id` with the same name and session id.

    Returns the name and the two agents' ids, in that order.
    """
    for has_same_session in (
        "n.session_id = moved.session_id",
        "n.session_id IS NULL AND moved.session_id IS NULL",
    ):
        rows = await sql.fetch(
            f"""SELECT n.name, moved.id, n.id FROM agent_names AS moved
            JOIN agent_names AS n ON n.name = moved.name AND {has_same_session}
            WHERE moved.owner_key = ? AND {_OWNER_ID} = ?
            AND moved.merged_into IS NULL AND n.merged_into IS NULL LIMIT 1""",
            owner_key,
            owner_id,
        )
        if rows:
            return rows[0]
    return None


async def list_unassigned_agent_keys(sql: Sql) -> list[int]:
    """Return the agents whose `owner_key` is provisional, in the order of registration."""
    rows = await sql.fetch("SELECT named_from, agent FROM agent_names WHERE is_assigned = 0")
    return [key for _, key in sorted(rows)]


async def names(sql: Sql, agents: Collection[int]) -> dict[int, AgentName]:
    """For an agent that was merged, the row of the one that it now is."""
    found = await _NAMES.select(sql, f"WHERE agent IN ({listed(agents)})")
    taken_over = {it.merged_into for it in found if it.merged_into}
    heirs = await names(sql, taken_over) if taken_over else {}
    return {it.agent: heirs[it.merged_into] if it.merged_into else it for it in found}


async def children(sql: Sql, parent: int) -> list[int]:
    return [it.agent for it in await _NAMES.select(sql, "WHERE parent = ?", parent)]


async def _below(sql: Sql, column: str, key: int) -> list[AgentName]:
    rows = await sql.fetch(
        f"""WITH RECURSIVE below (agent) AS (
            SELECT agent FROM agent_names WHERE agent = ?
            UNION SELECT n.agent FROM agent_names AS n JOIN below ON n.{column} = below.agent
        ) SELECT agent_names.* FROM below JOIN agent_names USING (agent)""",
        key,
    )
    return [AgentName(*row) for row in rows]


async def family(sql: Sql, key: int) -> list[int]:
    """An agent and its subagents at any depth."""
    return [it.agent for it in await _below(sql, "parent", key)]


async def selves(sql: Sql, key: int) -> list[AgentName]:
    """An agent and those that were merged into it."""
    return await _below(sql, "merged_into", key)


async def ids_and_names(sql: Sql) -> list[tuple[str, str | None]]:
    return await sql.fetch("SELECT id, name FROM agent_names WHERE merged_into IS NULL")


async def keys_matching(sql: Sql, typed: str) -> set[int]:
    """The agents whose name holds this text, in any case."""
    rows = await sql.fetch(
        f"""SELECT agent FROM agent_names WHERE merged_into IS NULL
        AND coalesce(folded, '{ERASED}') LIKE ? ESCAPE '!'""",
        "%{}%".format(re.sub("[%_!]", r"!\g<0>", typed.casefold())),
    )
    return {key for (key,) in rows}
