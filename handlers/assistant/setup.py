"""What the assistant is given: a model, outside servers, and limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal

from mcpolly.events.redaction import REDACTED, redact
from mcpolly.events.text import mend

Provider = Literal["google", "anthropic", "openai", "ollama"]

UNCONFIGURED = (
    "Set GEMINI_API_KEY or GOOGLE_API_KEY for Gemini, or MCPOLLY_ASSISTANT_MODEL for another "
    "model, and restart the server."
)
_NOT_INSTALLED = 'Install MCPolly with its extra, as in pip install ".[assistant]", and restart.'
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class ModelChoice:
    provider: Provider
    name: str
    key: str | None = field(default=None, repr=False)
    base_url: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ToolServer:
    """An outside MCP server: a command, or else a URL."""

    name: str
    command: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The tools that run without a person's approval.
    allowed: frozenset[str] = frozenset()
    # Those that it is given, which it may well repeat.
    secrets: Sequence[str] = field(default=(), repr=False)
    # Why it cannot be started.
    problem: str | None = None


@dataclass(frozen=True)
class Limits:
    """Of one turn. The time spent waiting for a person is not part of `turn_seconds`."""

    steps: int = 12
    calls_a_step: int = 10
    turn_seconds: float = 300
    approval_seconds: float = 300
    start_seconds: float = 30
    call_seconds: float = 60
    result_characters: int = 24_000
    answer_tokens: int = 8192


@dataclass(frozen=True)
class Setup:
    # The model, or what to set to have one.
    model: ModelChoice | str = UNCONFIGURED
    # Asked for each turn, so that the file can change while the server runs.
    servers: Callable[[], Sequence[ToolServer]] = tuple
    limits: Limits = Limits()

    @property
    def problem(self) -> str | None:
        if isinstance(self.model, str):
            return self.model
        return None if find_spec("pydantic_ai") else _NOT_INSTALLED


def cleaned(text: str, secrets: Sequence[str | None], most: int) -> str:
    """Text from outside, fit for the log and for a model."""
    kept = mend(text[: 2 * most])
    for secret in secrets:
        if secret and len(secret) >= _SHORTEST_SECRET:
            kept = kept.replace(secret, REDACTED)
    kept = redact(kept)
    if len(text) <= most:
        return kept
    return f"{kept[:most]}\n[… cut from {len(text):,} characters. Ask for less at a time.]"


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value, with each string in it changed. Keys stay."""
    if isinstance(value, dict):
        return {name: with_texts(it, change) for name, it in value.items()}
    if isinstance(value, list):
        return [with_texts(it, change) for it in value]
    return change(value) if isinstance(value, str) else value
