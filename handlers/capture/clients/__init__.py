"""The coding agents that are understood. Each module translates one's hooks and log records."""

from collections.abc import Callable
from typing import Any, Protocol

from mcpolly.handlers.capture.clients import claude_code, codex, cursor, gemini
from mcpolly.handlers.capture.loose import Fields
from mcpolly.handlers.capture.sightings import Hook, Logged, LogRecord, Orders


class Client(Protocol):
    def read_hook(self, payload: Fields) -> Hook | None:
        """None for an event that says nothing of use, or that is not known."""

    def answer(self, payload: Fields, hook: Hook, orders: Orders) -> dict[str, Any]:
        """Return the reply that carries `orders.tell`. `halt_replies` builds those that halt."""


CLIENTS: dict[str, Client] = {
    "claude-code": claude_code,
    "cursor": cursor,
    "codex": codex,
    "gemini": gemini,
}
# By the start of a service's name, and of a record's.
_LOGGERS = {
    ("claude-code", "claude_code."): claude_code.read_log,
    ("codex_", "codex-app", "codex."): codex.read_log,
    ("gemini-cli", "gemini_cli."): gemini.read_log,
}
_SERVICES = sum(_LOGGERS, ())


def is_coding_agent(service: str) -> bool:
    return service.startswith(_SERVICES)


def reader_of_logs(record: LogRecord) -> Callable[[LogRecord], Logged | None] | None:
    for starts, read in _LOGGERS.items():
        if record.name.startswith(starts) or record.service.startswith(starts):
            return read
    return None
