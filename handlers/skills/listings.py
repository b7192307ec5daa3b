"""What the skills extension is told of a SKILL.md. Its clients refuse one that bends the format."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from textwrap import indent
from typing import Any

import orjson

from mcpolly.events.skills import MAIN_FILE
from mcpolly.handlers.arguments import Model
from mcpolly.handlers.skills import front_matter
from mcpolly.handlers.skills.front_matter import Entry, FrontMatter

MAX_DESCRIPTION = 1024
_MOST_ENTRIES = 32
_OPTIONAL = ("license", "compatibility", "metadata", "allowed-tools")


class Listing(Model):
    frontmatter: dict[str, Any]
    size: int
    sha256: str
    # If it bends the format: how, and a header to serve in place of its first `skip` characters.
    bend: str | None = None
    header: str = ""
    skip: int = 0

    def served(self, text: str) -> str:
        return self.header + text[self.skip :]


def _strictly(name: str, text: str) -> dict[str, Any]:
    """The front matter as the SDK reads it, or a ValueError."""
    # Imported here, since it takes a second, which only publishing should pay.
    from mcp.extensions.skills.catalog import SkillCatalog

    [skill] = SkillCatalog({f"{name}/{MAIN_FILE}": text}).skills.values()
    try:
        orjson.dumps(skill.frontmatter)
    except orjson.JSONEncodeError:
        raise ValueError(
            "a value does not fit JSON, such as a long number without quotes"
        ) from None
    return skill.frontmatter


def _bend(error: ValueError) -> str:
    """PyYAML's account of an error is for its own developers, but for the line."""
    said = " ".join(str(error).split(f"{MAIN_FILE}: ", 1)[-1].split())
    if not said.startswith(not_yaml := "frontmatter is not valid YAML"):
        return said[:200]
    line = re.search(r", line (\d+)", said)
    return f"{not_yaml}, in what starts at line {line[1]}" if line else not_yaml


def listing_of(name: str, description: str, text: str, matter: FrontMatter) -> Listing:
    bend, header, skip = None, "", 0
    try:
        fields = _strictly(name, text[: matter.end])
    except ValueError as error:
        bend = _bend(error)
        header, skip = _tidied(name, description, text, matter), matter.end
        fields = _strictly(name, header)
    data = (header + text[skip:]).encode()
    digest = sha256(data).hexdigest()
    return Listing(
        frontmatter=fields, size=len(data), sha256=digest, bend=bend, header=header, skip=skip
    )


def _tidied(name: str, description: str, text: str, matter: FrontMatter) -> str:
    """Each further entry is kept in the closest form that the format allows, if there is one."""
    kept: dict[str, Any] = {"name": name, "description": description[:MAX_DESCRIPTION]}
    for lowered, entry in list(matter.entries.items())[:_MOST_ENTRIES]:
        key = lowered if lowered in _OPTIONAL else entry.key
        for value in () if lowered in kept else _forms(entry, text):
            with suppress(ValueError):
                _strictly(name, front_matter.header(kept | {key: value}))
                kept[key] = value
                break
    return front_matter.header(kept)


def _forms(entry: Entry, text: str) -> Iterator[Any]:
    """An entry's value as YAML types it, and then as strings."""
    value, exact = entry.value, None
    with suppress(ValueError):
        # Under a key of no meaning, the format asks nothing of its shape.
        typed = indent(text[entry.start : entry.end], " ")
        exact = _strictly("a", f"---\nname: a\ndescription: a\nentry:\n{typed}---\n")["entry"]
    if isinstance(exact, dict) and entry.key in exact:
        yield (exact := exact[entry.key])
        if isinstance(value, dict) and isinstance(exact, dict):
            value = {
                key: value[key] if isinstance(value.get(key), str) else orjson.dumps(it).decode()
                for key, it in exact.items()
            }
    # Anything deeper may hold aliases, which can make it huge when written out.
    if all(isinstance(it, str) for it in (value.values() if isinstance(value, dict) else value)):
        yield value
        if isinstance(value, list):
            yield " ".join(value)
