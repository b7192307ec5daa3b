"""Edit TOML and keep its comments, through the same three functions as `jsonc`."""

import difflib
import re
import tomllib
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit

from mcpolly.jsonc import Keys

_COMMENT = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^"'#])*(#.*)""")


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, keys: Keys, value: Any) -> str:
    old = _within(parse(text), keys).get(keys[-1])
    if old is not None and dict in (type(old), type(value)):
        text = remove(text, keys)
    if isinstance(value, dict):
        # In the middle, a table would part a comment from its subject, or adopt the keys below it.
        table = tomlkit.dumps(reduce(lambda inner, key: {str(key): inner}, reversed(keys), value))
        gap = "\n" if text.endswith("\n") else "\n\n" if text else ""
        with suppress(tomllib.TOMLDecodeError):
            parse(text + gap + table)
            return text + gap + table
    document = tomlkit.parse(text)
    parent: Any = document
    # A table that was only implied by its parts went with the last of them.
    for key in keys[:-1]:
        if key not in parent:
            parent[key] = {}
        parent = parent[key]
    parent[keys[-1]] = value
    return tomlkit.dumps(document)


def remove(text: str, keys: Keys) -> str:
    document = tomlkit.parse(text)
    del _within(document, keys)[keys[-1]]
    # tomlkit drops a table's comments, even the last ones, which are usually about the next table.
    old, new = text.splitlines(True), tomlkit.dumps(document).splitlines(True)
    kept = []
    for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            comments = (it[1] for it in map(_COMMENT.match, old[start:end]) if it)
            kept += [f"{it}\n" for it in comments if it not in "".join(new[first:last])]
        kept += new[first:last]
    left = "".join(kept)
    return left[:-1] if left.endswith("\n\n") and not text.endswith("\n\n") else left


def _within(document: Any, keys: Keys) -> Any:
    return reduce(getitem, keys[:-1], document)
