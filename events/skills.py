"""Skills, their files, and their uses. The stream is `skill/<id>`, or for a use its agent's."""

import base64
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import orjson

from mcpolly.events.event import Event, Text, event

MAIN_FILE = "SKILL.md"


def skill_stream(skill_id: str) -> str:
    return f"skill/{skill_id}"


class File(NamedTuple):
    path: str
    size: int
    sha256: str
    executable: bool
    # The event that holds its bytes.
    position: int


def files_in(manifest: str | None) -> list[File]:
    """`SKILL.md` is the first."""
    return [File(*it) for it in orjson.loads(manifest or "[]")]


@event("skill.file_stored")
class SkillFileStored(Event):
    """The bytes of a file, for the versions of a skill that point here."""

    # The content is base64, since the bytes are not text.
    binary: Literal[True] | None = None
    content: Text = None

    @classmethod
    def of(cls, data: bytes) -> Self:
        text = as_text(data)
        if text is None:
            return cls(binary=True, content=base64.b64encode(data).decode())
        return cls(content=text)

    @property
    def data(self) -> bytes | None:
        if self.content is None:
            return None
        return base64.b64decode(self.content) if self.binary else self.content.encode()


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


@event("skill.published")
class SkillPublished(Event):
    """A skill was added, or replaced by this version."""

    number: int
    # The version that this one brings back.
    restores: int | None = None
    # How many characters at the start of its SKILL.md were made from its name and description.
    made_up: int = 0
    name: Text = None
    description: Text = None
    # Joined by commas.
    collections: Text = None
    # Its files, as a JSON list of lists.
    manifest: Text = None
    # What the skills extension says of its SKILL.md, as JSON.
    listing: Text = None


@event("skill.deleted")
class SkillDeleted(Event):
    """A skill was taken out of the registry. Its versions stay in the log."""


@dataclass(slots=True, kw_only=True)
class AboutVersion(Event):
    skill_id: str
    number: int
    # Where that version was published.
    published_from: int


@event("skill.used")
class SkillUsed(AboutVersion):
    """A version of a skill was handed to a model."""

    client: Text = None


@event("skill.rated")
class SkillRated(AboutVersion):
    """An agent said how well a version of a skill served it, from 1 to 5."""

    rating: int
    outcome: Text = None
