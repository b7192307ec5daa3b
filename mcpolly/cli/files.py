"""The documents among some paths, and the name that each is indexed under."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst")
_NOT_OURS = ("node_modules", "__pycache__")


@dataclass
class Found:
    files: dict[str, Path] = field(default_factory=dict)
    # The names of the other files in the folders.
    others: list[str] = field(default_factory=list)
    problems: dict[Path, str] = field(default_factory=dict)


def gather(paths: Iterable[Path]) -> Found:
    found = Found()
    for given in paths:
        for path in _walk(given, found) if given.is_dir() else [given]:
            name = _name(path, given)
            if _plain(first := found.files.setdefault(name, path)) != _plain(path):
                found.problems[path] = f"It would replace {first}, since both are named {name}."
    return found


def _walk(top: Path, found: Found) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        found.problems[Path(error.filename)] = f"{error.strerror}."

    for folder, folders, names in os.walk(top, onerror=unreadable):
        folders[:] = sorted(it for it in folders if it[0] != "." and it not in _NOT_OURS)
        for path in (Path(folder, it) for it in sorted(names) if it[0] != "."):
            # Opening a pipe would wait for ever. A broken link is worth an error.
            if path.suffix.lower() in _SUFFIXES and (path.is_file() or not path.exists()):
                yield path
            else:
                found.others.append(_name(path, top))


def _name(path: Path, given: Path) -> str:
    """Its path from the current folder or, outside that, from the parent of what was given."""
    here = Path.cwd()
    base = here if _plain(path).is_relative_to(here) else _plain(given).parent
    return _plain(path).relative_to(base).as_posix()


def _plain(path: Path) -> Path:
    # Not `resolve`: a link keeps its own name.
    return Path(os.path.abspath(path))  # noqa: PTH100
