"""What a client's module is given: where to connect it, to what, and the files to do it in."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcpolly.connect.document import Document
from mcpolly.hook.connections import Connection
from mcpolly.web.clients import INSTRUCTIONS, remote_server

NOWHERE = Connection("", "")


@dataclass
class Setup:
    client: str
    # The client's folder of user settings.
    folder: Path
    project: Path | None
    # `NOWHERE` when we are only finding out what an unrecorded connection would have written.
    connection: Connection
    saved_as: Path
    open: Callable[[Path], Document]
    notes: list[str] = field(default_factory=list)

    def server(self) -> dict[str, Any]:
        """In a project's file it is a command, which reads the key from the user's own."""
        if self.project is None:
            return remote_server(self.client, *self.connection)
        command, *arguments = _mcpolly()
        return {"command": command, "args": [*arguments, "relay", str(self.saved_as)]}

    def hook_command(self) -> str:
        # It names the file, so no variable that a project sets can send events or keys elsewhere.
        words = [*_mcpolly(), "hook", self.client, "--connection", self.saved_as.as_posix()]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def hook_groups(self, settings: Document, events: str, timeout: int) -> None:
        hook = {"type": "command", "command": self.hook_command(), "timeout": timeout}
        for event in events.split():
            settings.hook(event, {"hooks": [hook]})

    def instruct(self, path: Path, heading: str = "") -> None:
        text = f"# Reporting to MCPolly\n\n{INSTRUCTIONS}"
        self.open(path).section(f"mcpolly connect {self.client}", text, heading=heading)

    def may_have_telemetry(self, settings: object, endpoint: object, in_use: list[str]) -> bool:
        """`in_use` names the settings which show that it is already sent somewhere."""
        if self.project:
            self.notes.append(
                "Tokens and cost come from telemetry, which is set only for a user. "
                "Connect without --project to record them."
            )
            return False
        if self.connection == NOWHERE:
            text = json.dumps(settings, default=str)
            return "Bearer mcp_" in text or "://mcpolly:mcp_" in text
        if in_use and str(endpoint).rstrip("/").removesuffix("/v1/logs") != self.connection.url:
            self.notes.append(
                f"Telemetry is left alone, because it is already set up ({', '.join(in_use)}). "
                f"For tokens and cost, have your collector forward logs to {self.logs_url}."
            )
            return False
        return True

    @property
    def logs_url(self) -> str:
        return f"{self.connection.url}/v1/logs"

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.connection.key}"}


def folder_from(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def repository_of(path: Path) -> Path | None:
    return next((it for it in (path, *path.parents) if (it / ".git").exists()), None)


def _mcpolly() -> list[str]:
    """A full path, since the client's PATH may lack it. Links stay, as an upgrade moves them."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "mcpolly":
        return [script.as_posix()]
    return [Path(sys.executable).as_posix(), "-P", "-m", "mcpolly"]
