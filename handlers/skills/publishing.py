"""Publish, change, restore, import and delete skills."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Annotated, Any
from uuid import uuid4

import orjson
from pydantic import Field, PlainValidator, SkipValidation

from mcpolly.events.refusals import Conflict, TooLarge
from mcpolly.events.skills import (
    File,
    SkillDeleted,
    SkillFileStored,
    SkillPublished,
    files_in,
    skill_stream,
)
from mcpolly.events.text import mend, quote
from mcpolly.handlers.arguments import Arguments, Count, Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.handlers.skills import front_matter
from mcpolly.handlers.skills.catalog import collections_of
from mcpolly.handlers.skills.drafts import (
    MAX_FILES,
    TOO_LARGE,
    Bundled,
    Collections,
    Draft,
    Slug,
    collections_in,
    draft,
)
from mcpolly.handlers.skills.lookup import find_skill_named, version_of
from mcpolly.handlers.skills.reading import OneSkill, SkillThen, SkillView, read_skill
from mcpolly.projections.skills import SKILLS, Skill, skill_named


class NewFile(Model):
    path: str
    content: str | None = None
    base64: str | None = Field(None, description="In place of content, for any bytes")
    executable: bool = False


def _file(given: Any) -> Bundled:
    if isinstance(given, Bundled):
        return given
    try:
        file = NewFile.model_validate(
            {k: mend(it) if type(it) is str else it for k, it in given.items()}
        )
        if file.content is not None and file.base64 is None:
            return Bundled(file.path, file.content.encode(), file.executable)
        if file.base64 is not None and file.content is None:
            data = base64.b64decode("".join(file.base64.split()), validate=True)
            return Bundled(file.path, data, file.executable)
    except ValueError, AttributeError:
        pass
    raise ValueError("must each have a path, and either content or valid base64")


def _files(value: object) -> list[Bundled]:
    if isinstance(value, dict | list) and len(value) > MAX_FILES:
        raise TooLarge(TOO_LARGE)
    if isinstance(value, dict):
        value = [{"path": path, "content": content} for path, content in value.items()]
    if not isinstance(value, list):
        raise ValueError('must be a list of {"path": …, "content": …} objects')
    return list(map(_file, value))


def _exact(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {quote(value)}")
    return mend(value)


Exact = Annotated[str, PlainValidator(_exact, str)]
Files = Annotated[list[Bundled], PlainValidator(_files, list[NewFile])]


class NewSkill(Arguments):
    name: Slug | None = Field(None, description="Required, unless the front matter has it")
    description: Exact | None = Field(None, description="Required, unless the front matter has it")
    content: Exact = Field(description="A whole SKILL.md, or only its body")
    collections: Collections | None = None
    files: Files | None = None


class Saved(SkillView):
    # False if it was already so.
    changed: bool
    notices: list[str]


async def _append(
    change: Change,
    known: Skill | None,
    made: Draft,
    collections: list[str] | None,
    restores: int | None = None,
) -> bool:
    """Files that the version in force has already are not stored again."""
    in_force = known if known and not known.deleted_at else None
    chosen = await _implied(change, in_force, made) if collections is None else collections
    before = files_in(in_force.manifest) if in_force else []
    wanted = [(it.path, len(it.data), it.sha256, it.executable) for it in made.files]
    if wanted == [it[:-1] for it in before] and chosen == _kept(in_force):
        return False
    stream = skill_stream(known.id if known else str(uuid4()))
    stored = {it.sha256: it.position for it in before}
    for file in made.files:
        if file.sha256 not in stored:
            stored[file.sha256] = (
                await change.append(stream, SkillFileStored.of(file.data))
            ).position
    manifest = [tuple(File(*it, stored[it[2]])) for it in wanted]
    published = SkillPublished(
        number=known.number + 1 if known else 1,
        restores=restores,
        made_up=made.made_up,
        name=made.name,
        description=made.description,
        collections=",".join(chosen),
        manifest=orjson.dumps(manifest).decode(),
        listing=made.listing.model_dump_json(exclude_defaults=True),
    )
    await change.append(stream, published)
    return True


async def _implied(change: Change, in_force: Skill | None, made: Draft) -> list[str]:
    """An entry in the front matter that nobody has touched must not undo a later choice."""
    kept = _kept(in_force)
    if made.collections is None or made.collections == kept:
        return kept
    if not in_force:
        return made.collections
    main = await change.batch.event_at(files_in(in_force.manifest)[0].position)
    assert isinstance(main, SkillFileStored)
    matter = await asyncio.to_thread(front_matter.read, main.content or "")
    return kept if matter and collections_in(matter) == made.collections else made.collections


def _kept(skill: Skill | None) -> list[str]:
    return collections_of(skill.collections if skill else None)


async def _save(
    context: Context,
    made: Draft,
    collections: list[str] | None,
    replacing: Skill | None,
    restores: int | None = None,
) -> Saved:
    async def save(change: Change) -> tuple[bool, int]:
        known = await skill_named(change.sql(SKILLS), made.name)
        if not replacing and known and not known.deleted_at:
            raise Conflict(
                f"A skill is already named {made.name}. Change that one, or rename this."
            )
        if replacing and (not known or known.changed_from != replacing.changed_from):
            raise Conflict("Someone has just changed this skill. Look at it, and try again.")
        changed = await _append(change, known, made, collections, restores)
        return changed, (known.number if known else 0) + changed

    changed, number = await context.change(save)
    view = await read_skill.function(context, SkillThen(name=made.name, version=number))
    return Saved(**dict(view), changed=changed, notices=made.notices)


@operation(ADMINS, route="POST /skills", status=201)
async def publish_skill(context: Context, given: NewSkill) -> Saved:
    """Add a skill. Every connected client is told at once."""
    description = given.description and given.description.strip()
    made = await asyncio.to_thread(draft, given.content, given.files or (), given.name, description)
    return await _save(context, made, given.collections, None)


class SkillEdit(OneSkill):
    description: Exact | None = None
    content: Exact | None = None
    collections: Collections | None = None
    files: Files | None = Field(None, description="All of them, in place of those that it has")
    base_version: Count | None = Field(None, description="Refuse if this is no longer the latest")


@operation(ADMINS, route="PUT /skills/{name}")
async def update_skill(context: Context, given: SkillEdit) -> Saved:
    """Publish the next version of a skill. What is left out stays as it is."""
    skill = await find_skill_named(context, given.name)
    if given.base_version not in (None, skill.number):
        raise Conflict(
            f"Version {skill.number} was published meanwhile. Start again from that one."
        )
    current = await version_of(context, skill)
    content = (await current.text())[current.published.made_up :]
    if given.content:
        content = await asyncio.to_thread(front_matter.carried_over, content, given.content)
    files = await current.bundled() if given.files is None else given.files
    # A client may send back the fields that it read, with front matter that has new values.
    collections = None if given.collections == _kept(skill) else given.collections
    description = (given.description or "").strip()
    new = None if description in ("", skill.description) else description
    made = await asyncio.to_thread(draft, content, files, skill.name, new, was=skill.description)
    return await _save(context, made, collections, skill)


class EarlierVersion(OneSkill):
    version: Count


@operation(ADMINS, route="POST /skills/{name}/restore")
async def restore_skill(context: Context, given: EarlierVersion) -> Saved:
    """Publish an earlier version again, as the next one. It brings back a deleted skill too."""
    skill = await find_skill_named(context, given.name, deleted=True)
    earlier = await version_of(context, skill, given.version)
    published, files = earlier.published, await earlier.bundled()
    content = (await earlier.text())[published.made_up :]
    made = await asyncio.to_thread(draft, content, files, skill.name, was=published.description)
    return await _save(context, made, _kept(skill), skill, given.version)


class Drafts(Arguments):
    drafts: Annotated[Sequence[Draft], SkipValidation]
    collections: Collections | None = None


@operation(ADMINS)
async def import_skills(change: Change, given: Drafts) -> int:
    """Add or replace many skills in one commit, and count those that changed."""
    changed = 0
    for made in given.drafts:
        known = await skill_named(change.sql(SKILLS), made.name)
        changed += await _append(change, known, made, given.collections)
    return changed


@operation(ADMINS, route="DELETE /skills/{name}", status=204)
async def delete_skill(change: Change, given: OneSkill) -> None:
    """Take a skill out of the registry. Its versions stay, and can be restored."""
    skill = await find_skill_named(change, given.name)
    await change.append(skill_stream(skill.id), SkillDeleted())
