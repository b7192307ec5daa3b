"""Skills as folders on disk: finding, reading and writing them."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mcpolly.events.refusals import Invalid, TooLarge
from mcpolly.events.skills import MAIN_FILE
from mcpolly.handlers.skills.drafts import (
    MAX_BYTES,
    MAX_FILES,
    TOO_LARGE,
    Bundled,
    Draft,
    draft,
    holds_credentials,
    is_local,
    main_text,
)


def find(top: Path) -> Iterator[Path]:
    """Each skill's main file, and each link out of the tree that leads to one."""
    if not top.is_dir():
        yield top
        return
    children = sorted(it for it in top.iterdir() if not is_local(it.name))
    if main := _main_among(children):
        yield main
        return
    for child in filter(Path.is_dir, children):
        try:
            if not child.is_symlink():
                yield from find(child)
            elif linked := _main_among(sorted(child.iterdir())):
                yield linked
        except OSError:
            # Reading it then says why it cannot be read.
            yield child / MAIN_FILE


def _main_among(paths: Sequence[Path]) -> Path | None:
    return next((it for it in paths if it.name.lower() == MAIN_FILE.lower()), None)


def read(main: Path, top: Path) -> Draft:
    """A file with another name than SKILL.md is a skill by itself."""
    if main.name.lower() != MAIN_FILE.lower():
        return draft(main_text(_bytes(main, MAX_BYTES)), folder=main.stem)
    folder = main.parent.resolve()
    if top.is_dir() and not folder.is_relative_to(top.resolve()):
        raise Invalid(f"Its folder is a link that leaves {top}. Import it by its own path.")
    files, room = [], MAX_BYTES
    for path in _files_in(folder, folder):
        files.append(Bundled(path.relative_to(folder).as_posix(), _bytes(path, room), _runs(path)))
        room -= len(files[-1].data)
        if len(files) > MAX_FILES:
            raise TooLarge(TOO_LARGE)
    text = main_text(
        next((it.data for it in files if it.path == main.name), None) or main.read_bytes()
    )
    made = draft(text, [it for it in files if it.path != main.name], folder=folder.name)
    left_out = [it.relative_to(folder) for it in _leaves(folder) if holds_credentials(it.name)]
    notices = [f"Its {it.as_posix()} is left out." for it in left_out]
    return replace(made, notices=[*made.notices, *notices])


def _files_in(folder: Path, root: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    for path in sorted(it for it in folder.iterdir() if not is_local(it.name)):
        name, target = path.relative_to(root).as_posix(), Path(os.path.realpath(path))
        if not target.is_relative_to(root) or any(map(is_local, target.relative_to(root).parts)):
            raise Invalid(f"{name} is a link that leaves the skill's folder. Copy the file in.")
        if target in (root, *above):
            raise Invalid(f"{name} is a link to a folder that holds it.")
        if path.is_dir():
            yield from _files_in(path, root, (*above, target))
        else:
            yield path


def _bytes(path: Path, room: int) -> bytes:
    # Opening a pipe would wait for ever.
    if path.stat().st_size > room:
        raise TooLarge(TOO_LARGE)
    if not path.is_file():
        raise Invalid(f"{path.name} is not a regular file.")
    return path.read_bytes()


def _runs(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _leaves(folder: Path) -> Iterator[Path]:
    """What is in a tree, without looking inside links or local folders."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_dir() and not path.is_symlink() and not is_local(path.name):
            yield from _leaves(path)
        else:
            yield path


def holds(folder: Path, files: Sequence[Bundled]) -> bool:
    """Whether a folder is this skill already, whatever local files it has too."""
    there = {it.relative_to(folder).as_posix() for it in _leaves(folder) if not is_local(it.name)}
    return there == {it.path for it in files} and all(_is(folder / it.path, it) for it in files)


def _is(path: Path, file: Bundled) -> bool:
    return path.is_file() and _runs(path) == file.executable and path.read_bytes() == file.data


def write(folder: Path, files: Sequence[Bundled]) -> None:
    """Whole or not at all, in place of whatever has its name, and through no link.

    Local files, such as `.git`, stay.
    """
    there = () if folder.is_symlink() else _leaves(folder)
    local = [it.relative_to(folder) for it in there if is_local(it.name)]
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        new = Path(scratch, "new")
        for file in files:
            path = new / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o777 if file.executable else 0o666)
            path.write_bytes(file.data)
        for path in local:
            (new / path).parent.mkdir(parents=True, exist_ok=True)
        # Outside the scratch folder, so that a failure from here on destroys nothing.
        old = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."), folder.name)
        if os.path.lexists(folder):
            folder.rename(old)
        new.rename(folder)
    for path in local:
        (old / path).rename(folder / path)
    shutil.rmtree(old.parent)
