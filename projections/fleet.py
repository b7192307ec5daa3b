"""The fleet at a moment, without reading the many agents that have long been at rest."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from mcpolly.events.agents import State, agent_key
from mcpolly.events.database import Sql, listed
from mcpolly.projections.activity import Moment
from mcpolly.projections.agents import Agent
from mcpolly.projections.history import changed_since, unchanged, unchanged_since

RESTING: tuple[State, ...] = ("offline", "stopped", "completed")
_RESTS = f"stop_from IS NULL AND state IN {RESTING}"


async def restless(sql: Sql, moment: Moment) -> list[Agent]:
    """Those that were not at rest, or that have changed since."""
    same = await unchanged_since(sql, moment, f"NOT ({_RESTS})")
    return list({it.key: it for it in (*same, *await changed_since(sql, moment))}.values())


@dataclass(frozen=True)
class Resting:
    """All the others, or those of them with these states and keys."""

    sql: Sql
    moment: Moment
    states: Collection[State] = RESTING
    keys: Collection[int] | None = None

    async def counts(self) -> Counter[State]:
        sums = ",".join(f"count(*) FILTER (WHERE state = '{it}')" for it in RESTING)
        where = f"merged_into IS NULL AND {unchanged(self.moment)} AND {self._which}"
        [counts] = await self.sql.fetch(
            f"SELECT {sums} FROM agents WHERE {where}",
            *(self.moment.time, self.moment.position),
        )
        return +Counter(dict(zip(RESTING, counts, strict=True)))

    async def latest(self, limit: int) -> list[Agent]:
        """The last to come to rest."""
        order = f"ORDER BY state_since DESC, key LIMIT {limit:d}"
        return await unchanged_since(self.sql, self.moment, f"{self._which} {order}")

    async def with_families(self, agents: list[Agent]) -> list[Agent]:
        found = {it.key: it for it in agents}
        while agents:
            parents = {agent_key(it.parent_id) for it in agents if it.parent_id}
            children = await self.sql.fetch(
                f"SELECT agent FROM agent_names WHERE parent IN ({listed(it.key for it in agents)})"
            )
            near = parents.union(key for (key,) in children) - found.keys()
            which = f"key IN ({listed(near)}) AND {self._which}"
            agents = await unchanged_since(self.sql, self.moment, which) if near else []
            found |= {it.key: it for it in agents}
        return list(found.values())

    @property
    def _which(self) -> str:
        states = ",".join(f"'{it}'" for it in self.states) or "NULL"
        keys = "" if self.keys is None else f"AND key IN ({listed(self.keys)})"
        return f"stop_from IS NULL AND state IN ({states}) {keys}"
