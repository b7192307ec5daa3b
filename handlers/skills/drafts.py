"""A skill as it was sent, checked and understood. Its bytes are never changed."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import PlainValidator

from mcpolly.events.redaction import live_secret_at
from mcpolly.events.refusals import Invalid, TooLarge
from mcpolly.events.skills import MAIN_FILE
from mcpolly.events.text import MAX_NAME, mend, quote
from mcpolly.handlers.skills import front_matter
from mcpolly.handlers.skills.listings import MAX_DESCRIPTION, Listing, listing_of

MAX_FILES, MAX_BYTES = 512, 16 * 1024 * 1024
TOO_LARGE = f"A skill may have {MAX_FILES} files and {MAX_BYTES >> 20} MiB. Leave some out."

_SLUG = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(?:-[a-z0-9]+)*")
_MOST_COLLECTIONS = 32
_PRINTABLE_RUN = re.compile(rb"[ -~]{16,}")
_CLUTTER = frozenset({".git", ".venv", "node_modules", "__pycache__", ".ds_store"})
_CREDENTIALS = re.compile(
    r"\.env(?:\.(?!(?:.*\.)?(?:example|sample|template|dist)$).+)?"
    r"|[._]netrc|\.(?:envrc|pgpass|npmrc|pypirc|git-credentials|ssh|aws)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Bundled:
    path: str
    data: bytes
    executable: bool = False

    @cached_property
    def sha256(self) -> str:
        return sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Draft:
    name: str
    description: str
    # Those that its front matter names, if it does.
    collections: list[str] | None
    # `SKILL.md` is the first.
    files: list[Bundled]
    made_up: int
    listing: Listing
    notices: list[str]


def _slug(value: object) -> str:
    if not isinstance(value, str | int) or not _SLUG.fullmatch(name := str(value).strip()):
        raise ValueError(
            f"must be 1 to 64 of a-z and 0-9, with single hyphens between, not {quote(value)}"
        )
    if live_secret_at(name) is not None:
        raise ValueError("holds what looks like a secret; choose a name without it")
    return name


def read_collections(value: Any) -> list[str]:
    """From a list, or from names joined by commas. Case does not matter."""
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    if not all(isinstance(it, str | int) for it in parts):
        raise ValueError("must be a list of names")
    names = set[str]()
    for part in parts:
        if name := " ".join(mend(str(part)).casefold().split()):
            names.add(name)
        if len(names) > _MOST_COLLECTIONS:
            raise ValueError(f"has too many names, and the limit is {_MOST_COLLECTIONS}")
    for name in sorted(names):
        if (
            "," in name
            or len(name) > 64
            or not name.isprintable()
            or live_secret_at(name) is not None
        ):
            raise ValueError(
                f"must be names of up to 64 characters and no comma, not {quote(name)}"
            )
    return sorted(names)


Slug = Annotated[str, PlainValidator(_slug, str)]
Collections = Annotated[list[str], PlainValidator(read_collections, list[str])]


def holds_credentials(name: str) -> bool:
    return bool(_CREDENTIALS.fullmatch(name))


def is_local(name: str) -> bool:
    """Whether a file or folder of this name belongs to one machine, and never to a skill."""
    return name.lower() in _CLUTTER or holds_credentials(name)


def main_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{MAIN_FILE} is not UTF-8 text. Save it as UTF-8.") from None


def draft(
    content: str,
    files: Sequence[Bundled] = (),
    name: str | None = None,
    description: str | None = None,
    *,
    folder: str | None = None,
    was: str | None = None,
) -> Draft:
    """`content` is a whole SKILL.md, or only its body. A description that is given wins.

    `folder` and `was` are the name and description to fall back on. It can take seconds, so call it
    in a thread.
    """
    text, made_up = _completed(mend(content), name, description, was)
    everything = [Bundled(MAIN_FILE, text.encode()), *sorted(files, key=lambda it: it.path)]
    if len(everything) > MAX_FILES or sum(len(it.data) for it in everything) > MAX_BYTES:
        raise TooLarge(TOO_LARGE)
    _refuse_bad_paths(it.path for it in everything)
    _refuse_secrets([("description", text[:made_up]), (MAIN_FILE, text[made_up:])])
    _refuse_secrets((it.path, _extract_text(it.data)) for it in files)
    if "\0" in text:
        raise Invalid(f"{MAIN_FILE} holds a NUL character, so it is not text. Remove that.")
    if not (matter := front_matter.read(text)):
        raise Invalid(
            "name is required, since content has no front matter."
            if description
            else f"{MAIN_FILE}: description is missing, since the file does not start with front "
            "matter between two lines of ---."
        )
    if not (about := matter.text("description")):
        if "\x1b" in text[: matter.end]:
            raise Invalid(f"{MAIN_FILE}: the front matter holds colour codes. Remove them.")
        raise Invalid(
            f"{MAIN_FILE}: description is missing. It tells a model when to use the skill."
        )
    name = name or _slugified(matter.text("name")) or _slugified(folder or "")
    if not name:
        raise Invalid(f"{MAIN_FILE}: name is missing, or has no letter from a to z and no digit.")
    listing = listing_of(name, about, text, matter)
    notices = _notices(name, about, matter.text("name"), folder, listing)
    if comment := front_matter.comment_in(text, matter, "description"):
        notices.append(
            f"description ends before {quote(comment)}, which starts a comment. Put it in quotes "
            "to keep the rest."
        )
    if prose := front_matter.prose_after(matter, "description"):
        notices.append(
            f"description ends before {quote(prose)}, which is a key of its own. To join them, put "
            "the whole in quotes."
        )
    return Draft(
        *(name, about[:MAX_DESCRIPTION], collections_in(matter), everything, made_up, listing),
        notices=[*notices, *_nested(files)],
    )


def _completed(
    content: str, name: str | None, description: str | None, was: str | None
) -> tuple[str, int]:
    matter = front_matter.read(content)
    if not (matter and matter.entries):
        description = description or was
        header = front_matter.header({"name": name, "description": description})
        return (f"{header}\n{content}", len(header) + 1) if name and description else (content, 0)
    if name and (typed := _slugified(matter.text("name"))) and typed != name:
        raise Invalid(f"{MAIN_FILE}: name is {quote(typed)}, but this skill is {quote(name)}.")
    if description and description != matter.text("description"):
        return front_matter.with_entry(content, matter, "description", description), 0
    return content, 0


def _slugified(typed: str) -> str:
    plain = unicodedata.normalize("NFKD", typed).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower()))[:64].rstrip("-")


def collections_in(matter: front_matter.FrontMatter) -> list[str] | None:
    try:
        entry = matter.entries.get("collections")
        return read_collections(entry.value) if entry else None
    except ValueError as error:
        raise Invalid(f"{MAIN_FILE}: collections {error}.") from None


def _notices(
    name: str, description: str, typed: str, folder: str | None, listing: Listing
) -> list[str]:
    notices = []
    if typed != name:
        was = f"is {quote(typed)}" if typed else "is missing"
        notices.append(f"name {was}, so the skill is called {name}.")
    elif folder and folder != name:
        notices.append(f"name is {name}, but its folder is {quote(folder)}.")
    if len(description) > MAX_DESCRIPTION:
        notices.append(f"description is over {MAX_DESCRIPTION:,} characters, so lists cut it.")
    if listing.bend and not notices:
        notices.append(f"It bends the format: {listing.bend.rstrip('.')}.")
    return notices


def _nested(files: Sequence[Bundled]) -> list[str]:
    return [
        f"{it.path} is kept as one of its files. To make it a skill, publish it by itself."
        for it in files
        if PurePosixPath(it.path).name.lower() == MAIN_FILE.lower()
    ]


def _refuse_bad_paths(paths: Iterable[str]) -> None:
    """They must also be safe to write on Windows and macOS, where case does not count."""
    files, folders = set[str](), set[str]()
    for path in paths:
        odd_part = any(not it.strip(". ") for it in path.split("/"))
        if odd_part or re.search(r"[\\:]", path) or not path.isprintable() or len(path) > MAX_NAME:
            raise Invalid(
                f"The path {quote(path)} must stay inside the skill's folder, with / between its "
                f"parts, no colon, and at most {MAX_NAME} characters."
            )
        if live_secret_at(path) is not None:
            raise Invalid("A file's name holds what looks like a live secret. Rename it.")
        for part in path.split("/"):
            if part != part.strip():
                raise Invalid(f"The path {quote(path)} has a space around a name. Remove that.")
            if is_local(part):
                raise Invalid(f"A skill cannot hold {quote(part)}. Leave out {quote(path)}.")
        folded = unicodedata.normalize("NFC", path).casefold()
        above = set(map(str, PurePosixPath(folded).parents))
        if folded in files or folded in folders or above & files:
            raise Invalid(f"The path {quote(path)} clashes with that of another file.")
        files.add(folded)
        folders |= above


def _extract_text(data: bytes) -> str:
    """Return the text of a file, or the long printable runs of a binary one.

    Megabytes of compressed data hold short labels such as `pw:` by chance.
    """
    if b"\0" not in data:
        return data.decode(errors="replace")
    # Windows PowerShell writes UTF-16, with a byte order mark.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    return b"\n".join(_PRINTABLE_RUN.findall(data)).decode()


def _refuse_secrets(texts: Iterable[tuple[str, str]]) -> None:
    for path, text in texts:
        if (at := live_secret_at(text)) is not None:
            where = (
                path if path == "description" else f"{path}, line {text.count(chr(10), 0, at) + 1},"
            )
            raise Invalid(
                f"{where} holds what looks like a live secret. Put a placeholder such as $TOKEN "
                "in its place."
            )
