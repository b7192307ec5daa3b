"""A skill's past: its versions with their uses and ratings, and what changed between two."""

import asyncio
from typing import Literal

from pydantic import Field

from mcpolly.events.skills import AboutVersion, SkillPublished, SkillRated, SkillUsed, as_text
from mcpolly.events.times import rfc3339
from mcpolly.handlers.activity import agents_of
from mcpolly.handlers.arguments import Count, Feed, Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.keys import labels_of
from mcpolly.handlers.operation import EVERYONE, VIEWERS, operation
from mcpolly.handlers.skills import diffs
from mcpolly.handlers.skills.catalog import collections_of
from mcpolly.handlers.skills.lookup import Version, find_skill_named, version_of
from mcpolly.handlers.skills.reading import OneSkill, Scored, SkillThen, scored
from mcpolly.projections.skill_uses import latest_uses, scores_of
from mcpolly.projections.skills import latest_versions

# Any key may ask, so a request compares no more than this.
_MOST_LINES = 20_000


class SkillFeed(Feed, OneSkill):
    pass


class VersionView(Scored):
    version: int
    restores: int | None
    created_at: str


@operation(EVERYONE, route="GET /skills/{name}/versions")
async def list_skill_versions(context: Context, given: SkillFeed) -> list[VersionView]:
    """List a skill's versions, latest first, each with its uses and ratings."""
    log, skill = context.log, await find_skill_named(context, given.name, deleted=True)
    found = await latest_versions(log.database, skill.key, skill.number, given.limit, given.offset)
    scores = {it.published_from: [it] for it in await scores_of(log.database, [skill.key])}
    return [
        VersionView(
            **dict(scored(scores.get(record.position, ()))),
            version=published.number,
            restores=published.restores,
            created_at=rfc3339(record.at),
        )
        for record in await log.load((it.position for it in found), text=False)
        if isinstance(published := record.event, SkillPublished)
    ]


class UseView(Model):
    position: int
    version: int
    key_label: str
    client: str | None
    agent_id: str | None
    agent_name: str | None
    # Only for a rating.
    rating: int | None
    outcome: str | None
    created_at: str


@operation(VIEWERS, route="GET /skills/{name}/uses")
async def list_skill_uses(context: Context, given: SkillFeed) -> list[UseView]:
    """List a skill's uses and ratings, latest first."""
    log, skill = context.log, await find_skill_named(context, given.name, deleted=True)
    records = await log.load(await latest_uses(log.database, skill.key, given.limit, given.offset))
    agents = await agents_of(log, records)
    labels = await labels_of(context, {it.actor for it in records})
    return [
        UseView(
            position=record.position,
            version=event.number,
            key_label=labels[record.actor],
            client=event.client if isinstance(event, SkillUsed) else None,
            agent_id=agent.id if (agent := agents.get(record.key)) else None,
            agent_name=agent.shown if agent else None,
            rating=event.rating if isinstance(event, SkillRated) else None,
            outcome=event.outcome if isinstance(event, SkillRated) else None,
            created_at=rfc3339(record.at),
        )
        for record in records
        if isinstance(event := record.event, AboutVersion)
    ]


class Comparison(SkillThen):
    base: Count | None = Field(None, description="The version to compare with; the one before")


class FileChange(Model):
    path: str
    change: Literal["added", "removed", "changed"]
    # A unified diff. It is null for a file that is not text, or is too long to compare.
    diff: str | None


class Changes(Model):
    base: int
    version: int
    collections_before: list[str]
    collections: list[str]
    files: list[FileChange]


@operation(EVERYONE, route="GET /skills/{name}/diff")
async def compare_skill_versions(context: Context, given: Comparison) -> Changes:
    """Get what changed between two versions of a skill."""
    skill = await find_skill_named(context, given.name, deleted=True)
    new = await version_of(context, skill, given.version)
    base = new.published.number - 1 if given.base is None else given.base
    old = await version_of(context, skill, base) if base else None
    before, after = ({it.path: it[:-1] for it in (v.files if v else ())} for v in (old, new))
    files, left = [], _MOST_LINES
    for path in (it for it in after | before if before.get(it) != after.get(it)):
        was = await _lines(old if path in before else None, path)
        now = await _lines(new if path in after else None, path)
        diff = None
        if was is not None and now is not None and len(was) + len(now) <= left:
            left -= len(was) + len(now)
            diff = await asyncio.to_thread(diffs.unified, was, now)
        change = "added" if path not in before else "changed" if path in after else "removed"
        files.append(FileChange(path=path, change=change, diff=diff))
    return Changes(
        base=base,
        version=new.published.number,
        collections_before=collections_of(old.published.collections if old else None),
        collections=collections_of(new.published.collections),
        files=files,
    )


async def _lines(version: Version | None, path: str) -> list[str] | None:
    text = as_text(await version.read(version.file(path))) if version else ""
    return None if text is None or len(text) > 100 * _MOST_LINES else text.splitlines()
