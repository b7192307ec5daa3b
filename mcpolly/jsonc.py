"""Edit JSON that may have comments and trailing commas, and leave every other character alone.

Comments are blanked out in a copy of the same length, which the standard parser then reads.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Keys = Sequence[str | int]

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[]}}])")
_TOKEN = re.compile(r"[^\s,:]")
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Member:
    key: str | int
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, keys: Keys, value: Any) -> str:
    """Replace a member, or add it last. Its container must exist."""
    if not _plain(text).strip():
        text += "\n{}\n" if text.strip() else "{}\n"
    opening, members, closing = _container(text, keys[:-1])
    step = indented[1] if (indented := re.search(r'(?m)^([ \t]+)"', text)) else "  "
    outer = _indent(text, opening)
    inline = bool(members) and "\n" not in text[opening:closing]
    indent = _indent(text, members[-1].start) if members else outer + step
    written = json.dumps(value, ensure_ascii=False, indent=None if inline else step)
    written = written.replace("\n", f"\n{indent}")
    if old := _find(members, keys[-1]):
        return text[: old.value] + written + text[old.end :]

    if isinstance(keys[-1], str):
        written = f"{json.dumps(keys[-1], ensure_ascii=False)}: {written}"
    written = (" " if inline else f"\n{indent}") + written
    # After any comment, which belongs to the member before.
    end = len(text[:closing].rstrip())
    if not members:
        return text[:end] + f"{written}\n{outer}" + text[closing:]
    last = members[-1].end
    if "," in _blanked(_COMMENT, text[last:closing]):
        return f"{text[:end]}{written},{text[end:]}"
    return f"{text[:last]},{text[last:end]}{written}{text[end:]}"


def remove(text: str, keys: Keys) -> str:
    opening, members, closing = _container(text, keys[:-1])
    member = _find(members, keys[-1])
    assert member
    before, after = text[opening + 1 : member.start], text[member.end : closing]
    if (bare := _blanked(_COMMENT, after)).lstrip().startswith(","):
        after = _without(after, bare.index(","))
    elif len(members) > 1:
        before = _without(before, _blanked(_COMMENT, before).rindex(","))
    if re.match(r"[ \t]*\r?\n", after):
        before = before.rstrip(" \t").removesuffix("\n").removesuffix("\r")
    elif member is members[0]:
        after = after.lstrip(" \t")
    else:
        before = before.rstrip(" \t")
    inside = before + after
    return text[: opening + 1] + (inside if inside.strip() else "") + text[closing:]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda it: it[1] or re.sub(r"[^\n]", " ", it[0]), text)


def _plain(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _container(text: str, keys: Keys) -> tuple[int, list[_Member], int]:
    """Where it opens, what it holds, and where it closes."""
    plain = _plain(text)
    opening = _next(plain, 0)
    members, closing = _members(plain, opening)
    for key in keys:
        member = _find(members, key)
        assert member
        opening = member.value
        members, closing = _members(plain, opening)
    return opening, members, closing


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    members: list[_Member] = []
    start = _next(plain, opening + 1)
    while plain[start] not in "]}":
        key, value = len(members), start
        if plain[opening] == "{":
            key, end = _decode(plain, start)
            value = _next(plain, end)
        members.append(_Member(key, start, value, _decode(plain, value)[1]))
        start = _next(plain, members[-1].end)
    return members, start


def _find(members: list[_Member], key: str | int) -> _Member | None:
    """Of two with one name, the later counts."""
    return next((it for it in reversed(members) if it.key == key), None)


def _next(plain: str, position: int) -> int:
    token = _TOKEN.search(plain, position)
    assert token
    return token.start()


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _without(text: str, position: int) -> str:
    return text[:position] + text[position + 1 :]
