"""How often each version of a skill was used and how it was rated, and by whom."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded, stream_key
from mcpolly.events.skills import AboutVersion, SkillRated, SkillUsed, skill_stream
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Score:
    published_from: int
    skill: int
    uses: int = 0
    ratings: int = 0
    points: int = 0


class Use(NamedTuple):
    skill: int
    position: int
    published_from: int
    actor: int
    # The key of its stream, which is the agent's if that is known.
    agent: int
    rating: int | None


def fold(record: Recorded, score: Score | None) -> tuple[Score, Use]:
    event, rating = record.event, None
    assert isinstance(event, AboutVersion)
    score = score or Score(event.published_from, stream_key(skill_stream(event.skill_id)))
    if isinstance(event, SkillRated):
        rating = event.rating
        score.ratings, score.points = score.ratings + 1, score.points + rating
    else:
        score.uses += 1
    actor = stream_key(record.actor)
    return score, Use(score.skill, record.position, event.published_from, actor, record.key, rating)


_SCORES = Table("skill_scores", Score, key="published_from", indexes=["skill"])
_USES = Table(
    "skill_uses",
    Use,
    key="skill, position",
    indexes=["skill, actor, position", "skill, agent, position"],
)

SKILL_USES = Projection(
    "skill_uses",
    version=1,
    events=(SkillUsed, SkillRated),
    fold=fold,
    state=_SCORES,
    subject=attrgetter("event.published_from"),
    feeds=(_USES,),
)


async def scores_of(sql: Sql, skills: Collection[int]) -> list[Score]:
    return await _SCORES.select(sql, f"WHERE skill IN ({listed(skills)})")


async def latest_uses(sql: Sql, skill: int, limit: int, offset: int) -> list[int]:
    """The positions of uses and ratings."""
    clauses = "WHERE skill = ? ORDER BY position DESC LIMIT ? OFFSET ?"
    return [it.position for it in await _USES.select(sql, clauses, skill, limit, offset)]


async def version_last_used(sql: Sql, skill: int, agent: int | None, actor: str) -> int | None:
    """Where the version is that this agent, or else this key, was last given."""
    for column, who in (("agent", agent), ("actor", stream_key(actor))):
        clauses = f"WHERE skill = ? AND {column} = ? AND rating IS NULL ORDER BY position DESC"
        if found := await _USES.select(sql, f"{clauses} LIMIT 1", skill, who):
            return found[0].published_from
    return None


async def list_agent_rating_positions(database: Sql, skill_key: int) -> list[int]:
    """Return the positions of the skill's ratings that are in an agent's stream."""
    clauses = "WHERE skill = ? AND agent <> skill AND rating IS NOT NULL"
    return [use.position for use in await _USES.select(database, clauses, skill_key)]
