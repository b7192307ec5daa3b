"""Temporary directories for copies of a database, and removal of those that a killed process left.

An abandoned copy would keep text that is erased later. Each directory is locked by the process that
uses it, so it can be removed as soon as that process is gone.
"""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import structlog

from mcpolly.events.private_files import own_as
from mcpolly.events.sqlite.backups import folder_of
from mcpolly.events.sqlite.locks import is_locked, open_lock, try_acquire_lock

_BACKUP_PREFIX = ".mcpolly-unfinished-"
_LOCK_NAME = ".lock"

logger = structlog.get_logger()


@contextmanager
def stage_database(database: Path) -> Iterator[Path]:
    """Yield a temporary path beside `database`, at which to prepare its replacement."""
    remove_abandoned_copies(database)
    with _create_locked_directory(database.parent, _get_staging_prefix(database)) as directory:
        yield directory / database.name


@contextmanager
def stage_backup(database: Path, target: Path) -> Iterator[Path]:
    """Yield a temporary path for a backup of `database`, and rename it to `target` on success."""
    remove_abandoned_copies(database)
    _remove_abandoned_in(target.parent, _BACKUP_PREFIX)
    with ExitStack() as stack:
        directory = stack.enter_context(_create_locked_directory(target.parent, _BACKUP_PREFIX))
        # The link lets the server find a directory on another disk. A backup works without it.
        with suppress(OSError):
            link = database.parent / directory.name
            link.symlink_to(directory.resolve(), target_is_directory=True)
            stack.callback(link.unlink, missing_ok=True)
        yield (copy_path := directory / "copy.db")
        own_as(database, copy_path)
        copy_path.replace(target)


def remove_abandoned_copies(database: Path) -> list[Path]:
    """Remove what killed restores, imports and backups of `database` left.

    Return the directories that still hold a copy: they are in use, or could not be removed.
    """
    return sorted(
        {
            *_remove_abandoned_in(database.parent, _get_staging_prefix(database)),
            *_remove_abandoned_in(database.parent, _BACKUP_PREFIX),
            *_remove_abandoned_in(folder_of(database), _BACKUP_PREFIX),
        }
    )


def _get_staging_prefix(database: Path) -> str:
    return f"{database.name}.staged-"


@contextmanager
def _create_locked_directory(parent: Path, prefix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as name:
        directory = Path(name)
        # If root is killed here, the service's user must be able to remove the directory.
        own_as(parent, directory)
        with open_lock(directory / _LOCK_NAME, parent) as lock:
            try_acquire_lock(lock)
            yield directory


def _remove_abandoned_in(parent: Path, prefix: str) -> list[Path]:
    remaining_directories = []
    for entry in parent.glob(f"{glob.escape(prefix)}*"):
        directory = entry.resolve()
        # Follow only the links of `stage_backup`, which have the name of their target.
        if directory.name == entry.name and not _remove_if_abandoned(directory):
            remaining_directories.append(directory)
        elif not os.path.lexists(directory):
            with suppress(OSError):
                entry.unlink()
    return remaining_directories


def _remove_if_abandoned(directory: Path) -> bool:
    """Return whether `directory` is now free of copies."""
    try:
        # Without a copy it may be new, and about to be locked.
        if all(path.name == _LOCK_NAME for path in directory.iterdir()):
            return True
        if is_locked(directory / _LOCK_NAME):
            return False
        shutil.rmtree(directory)
        logger.info("removed an abandoned copy of the database", directory=str(directory))
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        logger.warning("cannot remove a copy of the database", cause=str(error))
        return False
    return True
