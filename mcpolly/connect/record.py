"""A connection's private file: the address and key that hooks read, and how to undo the rest."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from mcpolly.connect.document import Step
from mcpolly.connect.files import read
from mcpolly.hook.connections import saved_in


class Residue(BaseModel):
    """What undoing the steps does not bring back, such as spacing.

    It spares us a copy of the file, which may hold other secrets.
    """

    digest: str
    start: int
    end: int
    # In hex, since it need not be valid UTF-8.
    text: str

    @classmethod
    def between(cls, undone: str, original: str) -> Residue:
        start = _shared(undone, original)
        tail = _shared(undone[start:][::-1], original[start:][::-1])
        text = original[start : len(original) - tail]
        return cls(digest=_digest(undone), start=start, end=len(undone) - tail, text=_hex(text))

    def original(self, undone: str) -> str | None:
        if _digest(undone) != self.digest:
            return None
        text = bytes.fromhex(self.text).decode(errors="surrogateescape")
        return undone[: self.start] + text + undone[self.end :]


class Edited(BaseModel):
    # The name that the client knows it by, which may be a link.
    name: Path
    # None if there was no such file.
    mode: int | None
    steps: list[Step]
    residue: Residue


class Record(BaseModel):
    url: str
    key: str
    client: str
    folder: Path
    project: Path | None
    files: list[Edited]
    made_folders: list[Path]

    @classmethod
    def load(cls, path: Path) -> Record | None:
        with suppress(ValueError):
            return cls.model_validate_json(read(path).text)
        return None

    @classmethod
    def load_all(cls) -> list[Record]:
        return [it for it in map(cls.load, sorted(saved_in().glob("*.json"))) if it]


def _shared(one: str, other: str) -> int:
    """The length of the start that they have in common."""
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _hex(text: str) -> str:
    return text.encode(errors="surrogateescape").hex()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
