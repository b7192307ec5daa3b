"""Prepare a database beside the real one, and put it in that one's place in a single step."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import apsw

from mcpolly.events.private_files import own_as
from mcpolly.events.refusals import Conflict, Unavailable
from mcpolly.events.signing import key_path
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.staging_directories import stage_database


def holds_data(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def settle(path: Path) -> tuple[int, int] | None:
    """Fold in its WAL, which needs it closed everywhere. Return a mark that a write changes."""
    if not holds_data(path):
        return None
    try:
        # A damaged file cannot be settled, and is the very thing to replace.
        with (
            suppress(apsw.CorruptError, apsw.NotADBError),
            closing(apsw.Connection(str(path))) as it,
        ):
            it.execute("PRAGMA journal_mode = DELETE").fetchall()
    except apsw.BusyError:
        raise Conflict(f"{path} is in use. Stop the server first.") from None
    return path.stat().st_mtime_ns, path.stat().st_size


@dataclass
class Stage:
    path: Path
    target: Path
    _mark: tuple[int, int] | None

    def swap(self, *, keep: bool) -> Path | None:
        """With `keep`, return where the replaced database now is."""
        if settle(self.target) != self._mark:
            raise Conflict(f"{self.target} was written to meanwhile. Stop the server first.")
        settle(self.path)
        kept = backups.new_name(self.target, "replaced") if keep and self._mark else None
        if kept:
            try:
                os.link(self.target, kept)
            except OSError:
                # The folder of backups may be another disk.
                shutil.copy(self.target, kept)
        old_key, new_key = key_path(self.target), key_path(self.path)
        if old_key.exists() and (kept or new_key.exists()):
            shutil.copy(old_key, key_path(kept or backups.new_name(self.target, "replaced")))
        for ending in ("-wal", "-shm", "-journal"):
            # Left over, they would be played into the new file.
            if (rest := Path(f"{self.target}{ending}")).exists():
                if kept:
                    rest.rename(f"{kept}{ending}")
                else:
                    rest.unlink()
        for staged, final in (
            (key_path(self.path), key_path(self.target)),
            (self.path, self.target),
        ):
            if staged.exists():
                own_as(self.target, staged)
                staged.replace(final)
        return kept


@contextmanager
def staging(target: Path) -> Iterator[Stage]:
    if target.is_dir() or not target.parent.is_dir():
        raise Unavailable(f"{target} must name a database file in a folder that exists.")
    mark = settle(target)
    with stage_database(target) as path:
        yield Stage(path, target, mark)
