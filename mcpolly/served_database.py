"""Record which database this user's server last opened, to warn a command that opens another.

The default database is relative to the working directory, so the two differ easily.
"""

from contextlib import suppress
from pathlib import Path

import structlog

from mcpolly.events.private_files import private_file
from mcpolly.events.sqlite.locks import get_leader_lock_path, is_locked
from mcpolly.hook.connections import own_folder

# `Path.home` raises `RuntimeError` for a user with no home directory, as a service may be.
_UNAVAILABLE_ERRORS = (OSError, RuntimeError, UnicodeError)


def store_served_database(database_name: str) -> None:
    """Record `database_name`, an absolute path or a URL without a password, if that is possible."""
    with suppress(*_UNAVAILABLE_ERRORS):
        path = _get_record_path()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with private_file(path) as file:
            file.write(database_name.encode())


def warn_if_server_uses_other_database(database: Path) -> None:
    """Log a warning that names the last served database, unless a server uses `database`."""
    with suppress(*_UNAVAILABLE_ERRORS):
        served_name = _get_record_path().read_text("utf-8")
        exists = served_name.startswith("postgresql:") or Path(served_name).is_file()
        is_served = served_name == str(database) or is_locked(get_leader_lock_path(database))
        if exists and not is_served:
            structlog.get_logger().warning(
                f"This command uses {database}, but your server last used {served_name}. Keys and "
                "data in one do not exist in the other. To use the server's database, name it "
                "with --database or MCPOLLY_DATABASE_URL."
            )


def _get_record_path() -> Path:
    return own_folder("XDG_STATE_HOME", ".local/state") / "served-database"
