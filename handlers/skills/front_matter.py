"""The front matter of a SKILL.md, read as people type it: often not quite YAML."""

import json
import re
from dataclasses import dataclass
from typing import Any

from mcpolly.events.refusals import Invalid
from mcpolly.events.text import mend

_LONGEST = 64 * 1024
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# A key of several words needs a space after its colon, as in YAML.
_KEY = re.compile(r"""["']?([\w.-]+|\w[^:"']{0,63}?(?=["']?[ \t]*:\s))["']?[ \t]*[:：](?!//)""")
# Text that no YAML reader takes for anything else.
_PLAIN = re.compile(
    r"(?!(?:true|false|null|yes|no|on|off|y|n)$)[a-z][\w ,.()/-]*[\w.]", re.IGNORECASE
)
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
# Without these a skill cannot be offered, so they are never guessed at.
_VITAL = ("name", "description")


@dataclass(frozen=True)
class Entry:
    # In the case that it was typed in.
    key: str
    value: Any
    # Where it is in the text.
    start: int
    end: int


@dataclass(frozen=True)
class FrontMatter:
    entries: dict[str, Entry]
    # Where the closing line starts, and where it ends.
    closes: int
    end: int

    def text(self, key: str) -> str:
        entry = self.entries.get(key)
        return entry.value.strip() if entry and isinstance(entry.value, str) else ""


def read(text: str) -> FrontMatter | None:
    """Each entry is read by itself, so that one that is not YAML spoils no other."""
    starts: list[tuple[str, int]] = []
    lines = (it for it in _LINE.finditer(text, 0, _LONGEST) if it[0].strip("\ufeff \t\r\n"))
    if (first := next(lines, None)) is None or first[0].strip("\ufeff").strip() != "---":
        return None
    indent = None
    for line in lines:
        if line[0].rstrip() in ("---", "..."):
            return FrontMatter(_entries(text, starts, line.start()), line.start(), line.end())
        bare = line[0].lstrip()
        if bare.startswith("#"):
            continue
        indent = line[0].removesuffix(bare) if indent is None else indent
        key = _KEY.match(line[0].removeprefix(indent))
        before = text[starts[-1][1] : line.start()] if starts and key and " " in key[1] else ""
        # Several words before a colon may be prose: of a body, or of a value in quotes.
        if key and (" " not in key[1] or (before and not _unclosed(before))):
            starts.append((key[1], line.start()))
        elif not starts:
            # The first line was a horizontal rule.
            return None
    raise Invalid("SKILL.md: the front matter has no closing line of ---, within 64 KiB.")


def _entries(text: str, starts: list[tuple[str, int]], closes: int) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    ends = [*(start for _, start in starts[1:]), closes]
    for (typed, start), end in zip(starts, ends, strict=False):
        if (key := typed.lower()) in entries and key in _VITAL:
            raise Invalid(f"SKILL.md: {key} is given twice. Keep one.")
        entries[key] = Entry(typed, _value(key, text[start:end]), start, end)
    return entries


def _value(key: str, entry: str) -> Any:
    # Imported here, since only publishing reads YAML.
    import yaml

    value = None
    try:
        [value] = yaml.load(entry, yaml.BaseLoader).values()
    except yaml.YAMLError, AttributeError, ValueError, RecursionError, OverflowError:
        pass
    else:
        if isinstance(value, str):
            return mend(value)
        if key not in _VITAL:
            return value
    if key in _VITAL and (opener := _unclosed(entry)):
        raise Invalid(f"SKILL.md: {key} opens with {opener} and never closes it.")
    typed = _typed(entry)
    opener = typed[:1]
    # Such as a colon in a plain value, which Claude Code and others take as it stands.
    is_quoted = opener in ('"', "'") and typed.endswith(opener)
    return typed[1:-1] if is_quoted else re.sub(r"^[>|][+-]? ", "", typed)


def _typed(entry: str) -> str:
    return " ".join(re.split("[:：]", entry, maxsplit=1)[1].split())


def _unclosed(entry: str) -> str | None:
    opener = (typed := _typed(entry))[:1]
    return opener if opener in _CLOSERS and _CLOSERS[opener] not in typed[1:] else None


def prose_after(matter: FrontMatter, key: str) -> str | None:
    """The next entry's key, if it has several words and so may be meant as more of this value."""
    end = matter.entries[key].end
    return next(
        (it.key for it in matter.entries.values() if it.start == end and " " in it.key), None
    )


def comment_in(text: str, matter: FrontMatter, key: str) -> str | None:
    """The first word of a comment that cuts a value without quotes, perhaps by accident."""
    typed = text[matter.entries[key].start : matter.entries[key].end].partition(":")[2].lstrip()
    comment = re.search(r"\S[ \t]+(#\S*)", typed)
    if not comment or typed.startswith(('"', "'", ">", "|")) or comment[1] in matter.text(key):
        return None
    return comment[1]


def entry(key: str, value: object) -> str:
    """JSON is YAML, except that more characters must be escaped."""
    written = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        written = value
    escaped = (it if it.isprintable() else f"\\U{ord(it):08x}" for it in written)
    return f"{key}: {''.join(escaped)}\n"


def header(fields: dict[str, Any]) -> str:
    return f"---\n{''.join(entry(*it) for it in fields.items())}---\n"


def with_entry(text: str, matter: FrontMatter, key: str, value: str) -> str:
    """The rest stays as it was typed."""
    old = matter.entries.get(key) or Entry(key, None, matter.closes, matter.closes)
    line_end = "\r\n" if "\r\n" in text[: matter.end] else "\n"
    return text[: old.start] + entry(key, value).replace("\n", line_end) + text[old.end :]


def carried_over(old: str, new: str) -> str:
    """A new text that is only a body goes under the old one's front matter, if that has any."""
    had, has = read(old), read(new)
    if (has and has.entries) or not (had and had.entries):
        return new
    header = old[: had.end]
    return header + new if header.endswith(("\n", "\r")) else f"{header}\n{new}"
