"""The skills in force, kept in memory since every client lists them, and who may see which."""

from dataclasses import dataclass

from mcpolly.events.database import Sql
from mcpolly.handlers.keyring import Caller
from mcpolly.projections.skills import Skill, all_skills, last_change


@dataclass(frozen=True)
class SkillPolicy:
    # All that this server offers to agents and MCP clients. None is every skill.
    collections: frozenset[str] | None = None
    # With more skills than this, a client gets two tools to find and fetch them.
    most_tools: int = 40


def collections_of(joined: str | None) -> list[str]:
    return joined.split(",") if joined else []


class Catalog:
    def __init__(self, sql: Sql, policy: SkillPolicy) -> None:
        self.policy = policy
        self._sql = sql
        self._as_of = 0
        self._skills: list[Skill] = []

    async def visible_to(self, caller: Caller) -> list[Skill]:
        """By name."""
        if (change := await last_change(self._sql)) != self._as_of:
            self._as_of, self._skills = change, await all_skills(self._sql)
        return [it for it in self._skills if self.shows(caller, it.collections)]

    def shows(self, caller: Caller, collections: str | None) -> bool:
        """People manage what agents are not offered, so the server's limit is not theirs."""
        allowed = caller.collections
        if caller.role == "agent":
            allowed = caller.within(self.policy.collections).collections
        return allowed is None or not allowed.isdisjoint(collections_of(collections))
