"""File locks that end with their process. SQLite provides them on every platform."""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from mcpolly.events.private_files import own_as


def get_leader_lock_path(database: Path) -> Path:
    """Return the file that the leading server of `database` keeps locked."""
    return database.with_name(f"{database.name}.lock")


def open_lock(path: Path, owner_path: Path) -> closing[apsw.Connection]:
    """Open the lock file `path`. A missing one is created, with the owner of `owner_path`."""
    if not path.exists():
        path.touch(0o600)
        own_as(owner_path, path)
    return closing(apsw.Connection(str(path)))


def try_acquire_lock(lock: apsw.Connection) -> bool:
    """Return whether the lock was acquired. It is held until `lock` is closed."""
    with suppress(apsw.BusyError):
        lock.execute("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE").fetchall()
    return lock.in_transaction


def is_locked(path: Path) -> bool:
    """Return whether a process holds the lock file `path`, or may: it cannot be opened."""
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)) as lock:
            return not try_acquire_lock(lock)
    except apsw.Error:
        return path.exists()
