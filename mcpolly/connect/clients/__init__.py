"""One module a client: where its settings are, and what goes in them."""

from pathlib import Path
from typing import Protocol

from mcpolly.connect.clients import claude_code, codex, cursor, gemini
from mcpolly.connect.setup import Setup


class Client(Protocol):
    FOLDER: str

    def folder(self) -> Path: ...

    def set_up(self, setup: Setup) -> None: ...


CLIENTS: dict[str, Client] = {
    "claude-code": claude_code,
    "cursor": cursor,
    "codex": codex,
    "gemini": gemini,
}
