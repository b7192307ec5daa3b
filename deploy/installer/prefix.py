"""An installation's folder: its layout, its settings, and running commands as its user."""

import fcntl
import os
import pwd
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

DEPLOY = Path(__file__).resolve().parents[1]

_SETTING = re.compile(r"""^[ \t]*(\w+)[ \t]*=[ \t]*(["']?)(.*?)\2[ \t]*$""", re.MULTILINE)
_SERVER_SETTING = re.compile(r"MCPOLLY_.*|OLLAMA_.*|PORT|DATABASE_URL|STOP_TIMEOUT_SECONDS")


class Failed(Exception):
    """The message is for whoever runs the script."""


def say(message: str) -> None:
    # A rollback must go on when the terminal has gone.
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"{message}\n".encode())


def flag(name: str) -> bool:
    value = os.environ.get(name, "").lower()
    if value not in ("", "0", "false", "no", "1", "true", "yes"):
        raise Failed(f"{name} is {value!r}. Set it to 1 or 0.")
    return value in ("1", "true", "yes")


def call(*command: str | Path, **options: Any) -> str:
    """The command's output."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    if done.returncode:
        raise Failed(f"{Path(command[0]).name} failed:\n{(done.stdout + done.stderr).strip()}")
    return str(done.stdout).strip()


def write(path: Path, text: str, mode: int) -> None:
    """A power cut leaves the old file or the new one."""
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode)
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Prefix:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.releases = path / "releases"
        self.current = path / "current"
        self.data = path / "data"
        self.run = path / "run"
        self.settings_file = path / "mcpolly.env"
        self.unit_link = path / "mcpolly.service"
        self.journal = path / "upgrading.json"

    @classmethod
    def chosen(cls) -> Self:
        default = "/opt/mcpolly" if os.geteuid() == 0 else "~/.local/share/mcpolly"
        return cls(Path(os.environ.get("MCPOLLY_INSTALL_DIR") or default).expanduser().resolve())

    @contextmanager
    def locked(self) -> Iterator[None]:
        with (self.run / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Failed(f"Another script is at work on {self.path}. Wait for it.") from None
            yield

    def switch_to(self, release: Path) -> None:
        link = self.path / ".current.new"
        link.unlink(missing_ok=True)
        link.symlink_to(release.relative_to(self.path))
        link.replace(self.current)

    def settings(self) -> dict[str, str]:
        found = _SETTING.findall(self.settings_file.read_text())
        settings = {name: value for name, _, value in found}
        # The server's default depends on the current folder, so commands would miss its database.
        if not settings.get("MCPOLLY_DATABASE_URL", "").startswith("/"):
            raise Failed(f"Set MCPOLLY_DATABASE_URL to an absolute path in {self.settings_file}.")
        return settings

    def environment(self) -> dict[str, str]:
        """The server's settings come from the file alone, whatever the caller's shell has."""
        kept = {k: v for k, v in os.environ.items() if not _SERVER_SETTING.fullmatch(k)}
        return kept | {"HOME": str(self.data)} | self.settings()

    def other_owner(self) -> pwd.struct_passwd | None:
        """The service's user, unless that is us. A file that root made would lock it out."""
        uid = self.data.stat().st_uid
        return None if uid == os.geteuid() else pwd.getpwuid(uid)

    def as_service(self) -> dict[str, Any]:
        """Options for `subprocess`. In its own session, a child is out of reach of Ctrl+C."""
        options: dict[str, Any] = {"cwd": self.data, "umask": 0o077, "start_new_session": True}
        if owner := self.other_owner():
            options |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        return options | {"env": self.environment()}

    def mcpolly(self, release: Path, *arguments: str) -> str:
        return call(release / "bin" / "mcpolly", *arguments, **self.as_service())
