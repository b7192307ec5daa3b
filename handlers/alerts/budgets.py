"""Running totals of cost, for the rules that watch it."""

from collections.abc import Collection, Mapping

from mcpolly.events.alerts import RuleSaved
from mcpolly.events.database import Sql
from mcpolly.events.event import Recorded
from mcpolly.events.text import ERASED, quote
from mcpolly.events.times import DAY
from mcpolly.events.usage import UsagePosted
from mcpolly.handlers.alerts.conditions import covers
from mcpolly.projections.activity import Moment
from mcpolly.projections.names import AgentName, family, names
from mcpolly.projections.usage import sums_by

UNPRICED_REMEDY = "Have the agent report cost_usd with its usage, which is 0 for a free model."

_MOST_KEPT = 20_000


def describe_model(model_id: int | None, model_names: Mapping[int, str | None]) -> str:
    """Return a noun phrase for the model with `model_id`, which is falsy if none was named."""
    return quote(model_names.get(model_id) or ERASED) if model_id else "an unnamed model"


async def fetch_root_agents(database: Sql, keys: Collection[int]) -> dict[int, AgentName]:
    """Return, for each agent in `keys`, the top-level agent that its cost counts toward."""
    agents = await names(database, keys) if keys else {}
    while parent_keys := {agent.parent for agent in agents.values() if agent.parent}:
        parents = await names(database, parent_keys)
        agents = {
            key: parents[agent.parent] if agent.parent else agent for key, agent in agents.items()
        }
    return agents


class Budgets:
    """A total is read once, as of the event that first needs it, and added to from then on.

    A subagent's cost counts towards the agent at the top of its family.
    """

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._heads: dict[int, AgentName] = {}
        # By an agent's key, or by a rule's version and a day: the cost, and the last event in it.
        self._totals: dict[object, tuple[int, int]] = {}

    def forget(self) -> None:
        """Names or families have changed."""
        self._heads.clear()
        self._totals.clear()

    def notice_parent(self, key: int, parent_id: str | None) -> None:
        head = self._heads.get(key)
        if parent_id and head and head.id != parent_id:
            self.forget()

    async def head_of(self, key: int) -> AgentName:
        if len(self._heads) > _MOST_KEPT:
            self.forget()
        passed = []
        while key not in self._heads:
            passed.append(key)
            named = (await names(self._sql, [key]))[key]
            if named.parent:
                key = named.parent
            else:
                self._heads[key] = named
        self._heads |= dict.fromkeys(passed, self._heads[key])
        return self._heads[key]

    async def spent(self, rule: RuleSaved, version: int, head: AgentName, record: Recorded) -> int:
        """What counts against a rule's limit, once this usage is in it."""
        assert isinstance(record.event, UsagePosted)
        day = record.at // DAY
        key = (version, day) if rule.period == "day" else head.agent
        total, through = self._totals.get(key) or (await self._read(rule, head, record), None)
        if through is not None and through < record.position:
            total += record.event.cost_micros or 0
        self._totals[key] = total, record.position
        return total

    async def _read(self, rule: RuleSaved, head: AgentName, record: Recorded) -> int:
        sql, day = self._sql, record.at // DAY
        if rule.period != "day":
            members = await family(sql, head.agent)
            found = await sums_by(sql, "agent", Moment(position=record.position), members)
            return sum(it.cost for it in found.values())
        found = await sums_by(sql, "agent", Moment((day + 1) * DAY - 1, record.position), None, day)
        if rule.agent_id or rule.by_name:
            heads = {key: await self.head_of(key) for key in found}
            found = {key: found[key] for key, it in heads.items() if covers(rule, it.id, it.name)}
        return sum(it.cost for it in found.values())
