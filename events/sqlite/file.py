"""Decide whether a path may be opened as our database, leaving any other file untouched."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from mcpolly.events.database import Sql
from mcpolly.events.refusals import Unavailable

APPLICATION_ID = int.from_bytes(b"MCPo")

_BUSY_TIMEOUT_MS = 10_000
_CREATION_TIMEOUT_SECONDS = 2.0


def claim(path: Path, *, create: bool, read_only: bool = False) -> None:
    """Return if `path` is a usable MCPolly database, creating a missing one if `create`."""
    try:
        if path.is_dir():
            raise Unavailable(f"{path} is a folder. Name a database file inside it.")
        if not path.parent.is_dir():
            raise Unavailable(f"The folder {path.parent} does not exist. Create it first.")
        new = not path.exists()
        if new and not create:
            raise Unavailable(
                f"There is no database at {path}. Point --database or MCPOLLY_DATABASE_URL at "
                "one, or create it with `mcpolly serve`."
            )
        for place in () if read_only else (path.parent, path):
            if place.exists() and not os.access(place, os.W_OK):
                raise Unavailable(f"{place} is read-only for this user. MCPolly must write to it.")
        if new:
            _create(path)
        # Another process that may also create it writes the header just after it makes the file.
        if not _wait_for_header(path, _CREATION_TIMEOUT_SECONDS if create else 0):
            raise Unavailable(
                f"{path} is empty (0 bytes), so it is not a database. If it held a log, run "
                "`mcpolly restore` with a backup. To start a new log, delete the file."
            )
        if _application_id(path) != APPLICATION_ID:
            if is_from_rust(path):
                raise Unavailable(
                    f"{path} is a database of the Rust MCPolly. Import it into a new one: "
                    f"`mcpolly import {path} --database NEW.db`."
                )
            raise Unavailable(f"{path} is another application's database. Choose another path.")
    except apsw.NotADBError:
        raise Unavailable(f"{path} is not a SQLite database. Choose another path.") from None
    except (OSError, apsw.Error) as error:
        raise Unavailable(f"{path} cannot be opened: {error}") from error


def _create(path: Path) -> None:
    # SQLite gives the WAL and shared-memory files the mode of the database file.
    path.touch(0o600)
    path.chmod(0o600)
    try:
        with closing(apsw.Connection(str(path))) as connection:
            connection.set_busy_timeout(_BUSY_TIMEOUT_MS)
            connection.pragma("application_id", APPLICATION_ID)
    except apsw.FullError, apsw.IOError:
        # An empty file would be rejected by the next start, after the disk has been freed.
        if not path.stat().st_size:
            path.unlink()
        raise


def _wait_for_header(path: Path, timeout_seconds: float) -> bool:
    deadline = time.monotonic() + timeout_seconds
    while not path.stat().st_size:
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
    return True


@contextmanager
def open_for_reading(path: Path) -> Iterator[apsw.Connection]:
    """Yield a connection that can read the database at `path`, even if its disk is full."""
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
        connection.set_busy_timeout(_BUSY_TIMEOUT_MS)
        if _can_read(connection):
            yield connection
            return
    # The first process to open a database in WAL mode writes a `-shm` file. With an exclusive
    # lock, which needs write access, SQLite keeps that index in memory instead.
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)) as connection:
        connection.set_busy_timeout(_BUSY_TIMEOUT_MS)
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.pragma("locking_mode", "EXCLUSIVE")
        yield connection


def _can_read(connection: apsw.Connection) -> bool:
    try:
        connection.pragma("schema_version")
    except apsw.FullError, apsw.IOError:
        return False
    return True


def _application_id(path: Path) -> int:
    with open_for_reading(path) as connection:
        return int(connection.pragma("application_id"))


def is_from_rust(path: Path) -> bool:
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
    return tables >= {"api_keys", "agents", "status_updates"}


async def damage_in(sql: Sql) -> str | None:
    [(found,), *_] = await sql.fetch("PRAGMA quick_check(1)")
    return None if found == "ok" else " ".join(found.split())
