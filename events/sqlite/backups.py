"""Backups: one SQLite file each, with the secrets and the signing key inside."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw

from mcpolly.events.private_files import own_as
from mcpolly.events.refusals import Unavailable
from mcpolly.events.signing import key_path
from mcpolly.events.sqlite.file import open_for_reading

_SQLITE = b"SQLite format 3\0"
_PAGES_PER_SYNC = 1000


def folder_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.backups")


def backups_of(database: Path, kind: str = "*") -> list[Path]:
    """Oldest first."""
    return sorted(folder_of(database).glob(f"*-{kind}.db"))


def new_name(database: Path, kind: str) -> Path:
    """`kind` says why it was made: `backup`, `upgrade`, `migration`, `replaced` or `moved`."""
    folder_of(database).mkdir(0o700, exist_ok=True)
    own_as(database, folder_of(database))
    seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return folder_of(database) / f"{stamp}.{micros:06}Z-{kind}.db"


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def copy(database: Path, target: Path, *, with_key: bool) -> None:
    """One commit's view of a database that may be in use. `target` must be empty or missing."""
    target.touch(0o600)
    try:
        pem = key_in(database) if with_key else None
        with (
            open_for_reading(database) as source,
            target.open("rb+") as file,
            closing(apsw.Connection(str(target))) as made,
        ):
            source.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
            # Nothing reads the copy until it is whole.
            made.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").fetchall()
            with made.backup("main", source, "main") as backup:
                # Syncing it all at the end would hold up the server's own syncs.
                while not backup.step(_PAGES_PER_SYNC):
                    os.fsync(file.fileno())
            made.execute("PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON").fetchall()
            made.execute("DROP TABLE IF EXISTS signing_key")
            if pem:
                _enclose(made, pem)
            os.fsync(file.fileno())
    except apsw.Error as error:
        raise Unavailable(f"{database} could not be copied: {error}.") from None


def seal(path: Path, pem: bytes) -> None:
    """Make a backup of a database that nothing has open."""
    with closing(apsw.Connection(str(path))) as made:
        made.execute("PRAGMA journal_mode = DELETE").fetchall()
        _enclose(made, pem)


def _enclose(backup: apsw.Connection, pem: bytes) -> None:
    backup.execute("CREATE TABLE signing_key (pem BLOB)")
    backup.execute("INSERT INTO signing_key VALUES (?)", (pem,))


def key_in(database: Path) -> bytes | None:
    """The signing key of a database or of a backup."""
    if key_path(database).exists():
        return key_path(database).read_bytes()
    return enclosed_key(database)


def enclosed_key(database: Path) -> bytes | None:
    """Only a backup has one."""
    with (
        suppress(apsw.SQLError),
        open_for_reading(database) as backup,
    ):
        return bytes(backup.execute("SELECT pem FROM signing_key").get)
    return None
