"""List skills, search them, and read one with its files."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence

from pydantic import Field

from mcpolly.events.refusals import Forbidden
from mcpolly.events.skills import MAIN_FILE
from mcpolly.events.text import Reference
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Arguments, Count, Limit, Model, WholeList
from mcpolly.handlers.context import Context
from mcpolly.handlers.knowledge.retrieval import Question, rank_among
from mcpolly.handlers.operation import EVERYONE, Download, Tool, operation
from mcpolly.handlers.skills.catalog import collections_of
from mcpolly.handlers.skills.drafts import Bundled, Collections
from mcpolly.handlers.skills.lookup import find_skill_named, version_of
from mcpolly.projections.knowledge import SKILL_KIND, chunk_ids
from mcpolly.projections.skill_uses import Score, scores_of
from mcpolly.projections.skills import Skill, all_skills

_MOST_FOUND = 50


class Scored(Model):
    uses: int
    ratings: int
    # The mean, from 1 to 5.
    rating: float | None


def scored(scores: Iterable[Score]) -> Scored:
    uses = ratings = points = 0
    for it in scores:
        uses, ratings, points = uses + it.uses, ratings + it.ratings, points + it.points
    return Scored(
        uses=uses, ratings=ratings, rating=round(points / ratings, 2) if ratings else None
    )


class SkillSummary(Scored):
    """Its uses and ratings are those of all its versions."""

    name: str
    description: str
    collections: list[str]
    version: int
    deleted: bool
    created_at: str
    updated_at: str


async def _summaries(context: Context, skills: Sequence[Skill]) -> list[SkillSummary]:
    scores = defaultdict[int, list[Score]](list)
    for score in await scores_of(context.log.database, [it.key for it in skills]):
        scores[score.skill].append(score)
    return [
        SkillSummary(
            **dict(scored(scores[it.key])),
            name=it.name or "",
            description=it.description or "",
            collections=collections_of(it.collections),
            version=it.number,
            deleted=it.deleted_at is not None,
            created_at=rfc3339(it.created_at),
            updated_at=rfc3339(it.changed_at),
        )
        for it in skills
    ]


async def _best(context: Context, skills: Sequence[Skill], question: str) -> list[Skill]:
    by_chunk = {chunk_ids(it.published_from)[0]: it for it in skills}
    ranked = [by_chunk[it] for it in await rank_among(context, question, SKILL_KIND, by_chunk)]
    return sorted(ranked, key=lambda it: it.name != question.lower())[:_MOST_FOUND]


def _has_words(skill: Skill, question: str | None) -> bool:
    """Deleted skills are in no search index."""
    text = f"{skill.name} {skill.description}".casefold()
    return all(it in text for it in (question or "").casefold().split())


class SkillQuery(WholeList):
    collections: Collections | None = Field(None, description="Only skills in one of these")
    q: Question | None = Field(None, description="Only the best matches, best first")
    deleted: bool = Field(False, description="For admins: the deleted ones instead")


@operation(EVERYONE, route="GET /skills")
async def list_skills(context: Context, given: SkillQuery) -> list[SkillSummary]:
    """List the skills that this key may see, by name."""
    if given.deleted and context.caller.role != "admin":
        raise Forbidden("Listing deleted skills needs a key with the role admin.")
    caller = context.caller.within(frozenset(given.collections) if given.collections else None)
    if given.deleted:
        skills = [
            it
            for it in await all_skills(context.log.database, deleted=True)
            if context.recorder.skills.shows(caller, it.collections) and _has_words(it, given.q)
        ]
    else:
        skills = await context.recorder.skills.visible_to(caller)
        skills = await _best(context, skills, given.q) if given.q else skills
    return await _summaries(context, skills[given.offset :][: given.limit])


class Task(Arguments):
    query: Question = Field(description="The task, in a few words")
    limit: Limit = 5


class Match(Model):
    name: str
    description: str


@operation(EVERYONE, tool=Tool(for_many_skills=True))
async def find_skill(context: Context, given: Task) -> list[Match]:
    """Search the team's skills: its instructions for particular tasks. Do so before you begin a
    task, and if one fits, fetch it with get_skill."""
    visible = await context.recorder.skills.visible_to(context.caller)
    return [
        Match(name=it.name or "", description=it.description or "")
        for it in (await _best(context, visible, given.query))[: given.limit]
    ]


class OneSkill(Arguments):
    name: Reference


class SkillThen(OneSkill):
    version: Count | None = Field(None, description="An earlier one, by its number")


class FileView(Model):
    path: str
    size: int
    sha256: str
    executable: bool


class SkillView(SkillSummary):
    latest_version: int
    # As it was sent. `skill_md` adds front matter if that had none.
    content: str
    skill_md: str
    # Other than SKILL.md.
    files: list[FileView]


@operation(EVERYONE, route="GET /skills/{name}")
async def read_skill(context: Context, given: SkillThen) -> SkillView:
    """Get a skill, as it is or in an earlier version. This is not counted as a use."""
    skill = await find_skill_named(context, given.name, deleted=given.version is not None)
    version, [summary] = (
        await version_of(context, skill, given.version),
        await _summaries(context, [skill]),
    )
    published, text = version.published, await version.text()
    then = {
        "description": published.description,
        "collections": collections_of(published.collections),
        "version": published.number,
        "updated_at": rfc3339(version.at),
    }
    return SkillView(
        **dict(summary) | then,
        latest_version=skill.number,
        content=text[published.made_up :],
        skill_md=text,
        files=[FileView.model_validate(it._asdict()) for it in version.files[1:]],
    )


class OneFile(SkillThen):
    path: Reference


@operation(EVERYONE, route="GET /skills/{name}/files/{path}")
async def download_skill_file(context: Context, given: OneFile) -> Download:
    """Download one of a skill's files, SKILL.md included, byte for byte."""
    skill = await find_skill_named(context, given.name, deleted=given.version is not None)
    version = await version_of(context, skill, given.version)
    data = await version.read(version.file(given.path))

    async def pieces() -> AsyncIterator[bytes]:
        yield data

    return Download(given.path.rpartition("/")[2], "application/octet-stream", pieces())


@operation(EVERYONE)
async def export_skill(context: Context, given: OneSkill) -> list[Bundled]:
    """Get all of a skill's files, SKILL.md first."""
    version = await version_of(context, await find_skill_named(context, given.name))
    return [Bundled(MAIN_FILE, await version.read(version.files[0])), *await version.bundled()]
