"""The text of a settings or instructions file, with edits that can each be taken back."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from mcpolly import jsonc
from mcpolly.connect import toml
from mcpolly.connect.files import Trouble
from mcpolly.jsonc import Keys

_OUR_HOOK = re.compile(r"""\bmcpolly(\.exe)?["']? hook [a-z-]+( --connection .*)?$""")


class Step(BaseModel):
    kind: Literal["put", "default", "add", "hook", "section"]
    keys: list[str]
    value: Any = None
    previous: Any = None
    # How many of `keys` were there already. The containers below that are ours to remove.
    found: int = 0


class Document:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.steps: list[Step] = []
        self._syntax = toml if path.suffix == ".toml" else jsonc

    def get(self, *keys: str | int) -> Any:
        try:
            value = self._syntax.parse(self.text)
        except (ValueError, RecursionError) as error:
            raise self._trouble(f"cannot be read: {error}") from None
        if not isinstance(value, dict):
            raise self._trouble("does not hold an object")
        for key in keys:
            try:
                value = value[key]
            except LookupError, TypeError:
                return None
        return value

    def table(self, *keys: str) -> dict[str, Any]:
        value = self.get(*keys)
        if not isinstance(value, dict | None):
            raise self._trouble(f"has a value for {'.'.join(keys)} that is not an object")
        return value or {}

    def put(self, keys: list[str], value: Any) -> None:
        step = Step(kind="put", keys=keys, value=value, previous=self.get(*keys))
        step.found = self._put(keys, value)
        self.steps.append(step)

    def default(self, key: str, value: Any) -> None:
        """A setting that the file needs for as long as it holds anything else."""
        if self.get(key) is None:
            self._put([key], value)
            self.steps.append(Step(kind="default", keys=[key]))

    def add(self, keys: list[str], item: Any, kind: Literal["add", "hook"] = "add") -> None:
        items, previous = self.get(*keys), None
        if items is None:
            found = self._put(keys, [item])
        elif not isinstance(items, list):
            raise self._trouble(f"has a value for {'.'.join(keys)} that is not a list")
        elif item in items:
            found, previous = len(keys), item
        else:
            found, self.text = len(keys), self._syntax.put(self.text, [*keys, len(items)], item)
        self.steps.append(Step(kind=kind, keys=keys, value=item, previous=previous, found=found))

    def hook(self, event: str, entry: dict[str, Any]) -> None:
        """Any earlier hook of ours goes, or the event would be reported twice."""
        self._unhook(["hooks", event])
        self.add(["hooks", event], entry, "hook")

    def section(self, name: str, text: str, *, heading: str = "") -> None:
        """Markdown between two markers. `heading` opens a file that has nothing else."""
        self._unsection(name)
        before = self.text or heading
        gap = "\n" if before.endswith("\n") else "\n\n" if before else ""
        self.steps.append(Step(kind="section", keys=[name], value="" if self.text else heading))
        self.text = f"{before}{gap}<!-- {name} -->\n{text}\n<!-- end of {name} -->\n"

    def undo(self, steps: list[Step], *, whatever_the_value: bool = False) -> None:
        for step in reversed(steps):
            keys = step.keys
            if step.kind == "section":
                self._unsection(keys[0])
                self.text = "" if self.text == step.value else self.text
                continue
            value = self.get(*keys)
            if step.kind == "hook":
                self._unhook(keys)
            elif step.kind == "add" and step.previous is None:
                if isinstance(value, list) and step.value in value:
                    self._remove([*keys, value.index(step.value)])
            elif step.kind == "default" and list(self.get()) == keys:
                self._remove(keys)
            # A setting that has been changed since is the user's now, unless it bears our name.
            elif step.kind == "put" and value is not None:
                ours = whatever_the_value or value == step.value or "mcpolly" in keys
                if ours and step.previous is None:
                    self._remove(keys)
                elif ours:
                    self._put(keys, step.previous)
            for depth in range(len(keys), step.found, -1):
                if self.get(*keys[:depth]) in ({}, []):
                    self._remove(keys[:depth])

    def says_the_same_as(self, text: str) -> bool:
        """Order and layout aside."""
        if self.steps[0].kind == "section":
            return sorted(self.text.split()) == sorted(text.split())
        return bool(_unordered(self.get()) == _unordered(Document(self.path, text).get()))

    def is_empty(self) -> bool:
        return self.text.strip() in ("", "{}")

    def _put(self, keys: list[str], value: Any) -> int:
        found = 0
        while found < len(keys) and self.table(*keys[:found]).get(keys[found]) is not None:
            found += 1
        nested = value
        for key in reversed(keys[found + 1 :]):
            nested = {key: nested}
        expected = parent = self.get()
        *outer, last = keys[: found + 1]
        for key in outer:
            parent = parent[key]
        parent[last] = nested
        try:
            self.text = self._syntax.put(self.text, [*outer, last], nested)
            as_meant = _unordered(self._syntax.parse(self.text)) == _unordered(expected)
        except ValueError, LookupError:
            as_meant = False
        if not as_meant:
            raise self._trouble(f"is laid out so that {'.'.join(keys)} cannot be added safely")
        return found

    def _remove(self, keys: Keys) -> None:
        self.text = self._syntax.remove(self.text, keys)

    def _unhook(self, keys: Keys) -> None:
        """Cursor lists commands. The others list groups of them, which a user may have added to."""
        entries = self.get(*keys)
        for index, entry in reversed(list(enumerate(entries if isinstance(entries, list) else []))):
            if not isinstance(entry, dict):
                continue
            self._unhook([*keys, index, "hooks"])
            emptied = entry.get("hooks") and not self.get(*keys, index, "hooks")
            if emptied or _OUR_HOOK.search(str(entry.get("command"))):
                self._remove([*keys, index])

    def _unsection(self, name: str) -> None:
        start, end = re.escape(f"<!-- {name} -->"), re.escape(f"<!-- end of {name} -->")
        section = rf"(?s)(?:(?<=\n)\n)?{start}(?:(?!{start}).)*?{end}(?:\r?\n)?"
        self.text = re.sub(section, "", self.text)

    def _trouble(self, what: str) -> Trouble:
        return Trouble(f"{self.path} {what}. Correct it and try again. Nothing was changed.")


def _unordered(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(sorted(f'{key!r}:{_unordered(it)}' for key, it in value.items()))}}}"
    if isinstance(value, list):
        return f"[{','.join(sorted(map(_unordered, value)))}]"
    return repr(value)
