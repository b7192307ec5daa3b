"""Hand a skill to a model, which is recorded, and take its rating."""

from contextlib import suppress
from typing import Annotated

from pydantic import AliasChoices, Field

from mcpolly.events.agents import agent_stream
from mcpolly.events.refusals import Invalid, NotFound
from mcpolly.events.skills import (
    MAIN_FILE,
    SkillPublished,
    SkillRated,
    SkillUsed,
    as_text,
    skill_stream,
)
from mcpolly.events.text import Message, Reference
from mcpolly.handlers.arguments import Arguments, Model, whole
from mcpolly.handlers.capture.joining import caller_of
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.operation import CALL_IDS, EVERYONE, REPORTERS, Prose, Tool, operation
from mcpolly.handlers.skills.lookup import Version, find_skill_named, version_of
from mcpolly.projections.agents import Agent
from mcpolly.projections.skill_uses import SKILL_USES, version_last_used

_FILES_NAMED = 50
_LARGEST_FOR_A_MODEL = 1024 * 1024


class AboutSkill(Arguments):
    skill: Reference = Field(validation_alias=AliasChoices("skill", "name"), description="Its name")
    agent_id: Reference | None = Field(None, description="Yours, if you have registered")
    tool_use_id: Reference | None = None


async def _agent(change: Change, given: AboutSkill) -> Agent | None:
    """Whose timeline this belongs on. An unknown id is no reason to withhold a skill."""
    if change.caller.role not in REPORTERS:
        return None
    with suppress(NotFound, Invalid):
        if given.agent_id:
            return await find_agent(change, given.agent_id)
    return await caller_of(change, given.tool_use_id, "") if given.tool_use_id else None


class Wanted(AboutSkill):
    file: Reference | None = Field(None, description="One of its bundled files, to read instead")


_FOR_THE_MODEL = Tool(for_many_skills=True, unlisted=("tool_use_id",), from_meta=CALL_IDS)


@operation(EVERYONE, route="POST /skills/{skill}/uses", tool=_FOR_THE_MODEL)
async def get_skill(context: Context, given: Wanted) -> Prose:
    """Fetch a skill's instructions, to follow them."""
    skill = await find_skill_named(context, given.skill)
    version = await version_of(context, skill)
    if given.file not in (None, MAIN_FILE):
        file = version.file(str(given.file))
        text = as_text(await version.read(file)) if file.size <= _LARGEST_FOR_A_MODEL else None
        if text is None:
            raise Invalid(
                f"It is binary or large. Read the resource skill://{skill.name}/{file.path}."
            )
        return Prose(text=text)
    text = await version.text()
    await record_use(context, skill.id, version, given)
    return Prose(text=text, note=_note(version))


async def record_use(context: Context, skill_id: str, version: Version, given: Wanted) -> None:
    async def record(change: Change) -> None:
        agent = await _agent(change, given)
        used = SkillUsed(
            skill_id=skill_id,
            number=version.published.number,
            published_from=version.position,
            client=change.caller.client,
        )
        await change.append(agent_stream(agent.id) if agent else skill_stream(skill_id), used)

    await context.change(record)


def _note(version: Version) -> str:
    name, paths = version.published.name, [it.path for it in version.files[1:]]
    note = f"That is version {version.published.number} of {name}. When done, call complete_skill."
    if not paths:
        return note
    more = f" and {len(paths) - _FILES_NAMED} more" if paths[_FILES_NAMED:] else ""
    return (
        f"{note} Its files are not on your disk: {', '.join(paths[:_FILES_NAMED])}{more}. To read "
        f"one, call this tool again with file, or read the resource skill://{name}/<path>."
    )


class Rating(AboutSkill):
    rating: Annotated[int, whole(1, 5)] = Field(description="1 if it misled, 5 if it served well")
    outcome: Message | None = Field(None, description="One line on how it went")


class Rated(Model):
    status: str = "ok"
    skill: str
    version: int


@operation(
    REPORTERS,
    route="POST /skills/{skill}/ratings",
    tool=Tool(unlisted=("tool_use_id",), from_meta=CALL_IDS),
)
async def complete_skill(change: Change, given: Rating) -> Rated:
    """Rate a skill that you have followed."""
    skill = await find_skill_named(change, given.skill)
    agent = await _agent(change, given)
    # It may have been replaced while the agent followed it.
    used = await version_last_used(
        change.sql(SKILL_USES), skill.key, agent.key if agent else None, change.caller.actor
    )
    published = await change.batch.event_at(used or skill.published_from)
    assert isinstance(published, SkillPublished)
    rated = SkillRated(
        skill_id=skill.id,
        number=published.number,
        published_from=used or skill.published_from,
        rating=given.rating,
        outcome=given.outcome,
    )
    await change.append(agent_stream(agent.id) if agent else skill_stream(skill.id), rated)
    return Rated(skill=skill.name or "", version=published.number)
