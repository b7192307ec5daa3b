"""Find a skill that a caller may see, one of its versions, and their files."""

from dataclasses import dataclass

from mcpolly.events.refusals import NotFound
from mcpolly.events.skills import File, SkillFileStored, SkillPublished, files_in
from mcpolly.events.text import quote
from mcpolly.handlers.context import Context
from mcpolly.handlers.skills.drafts import Bundled
from mcpolly.handlers.skills.listings import Listing
from mcpolly.projections.skills import SKILLS, Skill, latest_versions, skill_named


async def find_skill_named(context: Context, name: str, *, deleted: bool = False) -> Skill:
    """One outside the caller's collections is as if absent. Only admins see a deleted one."""
    skill = await skill_named(context.sql(SKILLS), name.lower())
    is_there = skill and (not skill.deleted_at or (deleted and context.caller.role == "admin"))
    if not (
        skill and is_there and context.recorder.skills.shows(context.caller, skill.collections)
    ):
        raise NotFound(f"No skill is named {quote(name)}. List the skills, or call find_skill.")
    return skill


@dataclass
class Version:
    context: Context
    position: int
    at: int
    published: SkillPublished

    @property
    def files(self) -> list[File]:
        return files_in(self.published.manifest)

    @property
    def listing(self) -> Listing:
        return Listing.model_validate_json(self.published.listing or "")

    def file(self, path: str) -> File:
        for file in self.files:
            if file.path == path.removeprefix("./"):
                return file
        raise NotFound(f"This skill has no file {quote(path)}.")

    async def read(self, file: File) -> bytes:
        [record] = await self.context.log.load([file.position])
        assert isinstance(record.event, SkillFileStored)
        if (data := record.event.data if file.size else b"") is None:
            raise NotFound(f"{file.path} has been erased from version {self.published.number}.")
        return data

    async def text(self) -> str:
        return (await self.read(self.files[0])).decode()

    async def bundled(self) -> list[Bundled]:
        """The files other than SKILL.md."""
        return [Bundled(it.path, await self.read(it), it.executable) for it in self.files[1:]]


async def version_of(context: Context, skill: Skill, number: int | None = None) -> Version:
    """An earlier one must be in the caller's collections too."""
    position = skill.published_from
    if number not in (None, skill.number):
        found = await latest_versions(context.log.database, skill.key, number or 0, 1)
        if not found or found[0].number != number:
            raise NotFound(f"This skill has versions 1 to {skill.number}, and no {number}.")
        position = found[0].position
    [record] = await context.log.load([position])
    published = record.event
    assert isinstance(published, SkillPublished)
    if not published.manifest:
        raise NotFound(f"Version {published.number} has been erased.")
    if not context.recorder.skills.shows(context.caller, published.collections):
        raise NotFound(f"Version {published.number} is not in this key's collections.")
    return Version(context, position, record.at, published)
