"""Skills: each one's current version, and where all its versions are in the log."""

from dataclasses import dataclass
from typing import NamedTuple

from mcpolly.events.database import Sql, Transaction
from mcpolly.events.event import Recorded
from mcpolly.events.skills import SkillDeleted, SkillPublished
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Skill:
    key: int
    id: str
    created_at: int
    # Its latest version, which is in force unless the skill is deleted.
    number: int = 0
    published_from: int = 0
    name: str | None = None
    description: str | None = None
    collections: str | None = None
    manifest: str | None = None
    deleted_at: int | None = None
    changed_from: int = 0
    changed_at: int = 0


class SkillVersion(NamedTuple):
    skill: int
    number: int
    position: int


def fold(record: Recorded, skill: Skill | None) -> tuple[object, ...]:
    event, skill = record.event, skill or Skill(record.key, record.subject_id, record.at)
    skill.changed_from, skill.changed_at = record.position, record.at
    if not isinstance(event, SkillPublished):
        skill.deleted_at = record.at
        return (skill,)
    skill.number, skill.published_from, skill.deleted_at = event.number, record.position, None
    skill.name, skill.description = event.name, event.description
    skill.collections, skill.manifest = event.collections, event.manifest
    return skill, SkillVersion(record.key, event.number, record.position)


_SKILLS = Table("skills", Skill, key="key", indexes=["name", "changed_from"], wide=True)
_VERSIONS = Table("skill_versions", SkillVersion, key="skill, number")


async def scrub(sql: Transaction, number: int) -> None:
    sql.execute(
        f"""UPDATE {_SKILLS.copy(number)}
        SET name = NULL, description = NULL, collections = NULL, manifest = NULL
        WHERE published_from IN (SELECT position FROM erased)"""
    )


SKILLS = Projection(
    "skills",
    version=1,
    events=(SkillPublished, SkillDeleted),
    fold=fold,
    state=_SKILLS,
    feeds=(_VERSIONS,),
    copies_text=(SkillPublished,),
    scrub=scrub,
)


async def skill_named(sql: Sql, name: str) -> Skill | None:
    """A deleted one too."""
    found = await _SKILLS.select(sql, "WHERE name = ?", name)
    return found[0] if found else None


async def all_skills(sql: Sql, *, deleted: bool = False) -> list[Skill]:
    which = f"deleted_at IS {'NOT NULL' if deleted else 'NULL'} AND name IS NOT NULL"
    return await _SKILLS.select(sql, f"WHERE {which} ORDER BY name")


async def last_change(sql: Sql) -> int:
    [(position,)] = await sql.fetch("SELECT max(changed_from) FROM skills")
    return position or 0


async def latest_versions(
    sql: Sql, skill: int, through: int, limit: int, offset: int = 0
) -> list[SkillVersion]:
    clauses = "WHERE skill = ? AND number <= ? ORDER BY number DESC LIMIT ? OFFSET ?"
    return await _VERSIONS.select(sql, clauses, skill, through, limit, offset)
