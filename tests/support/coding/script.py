"""What a scripted model does, turn by turn."""

from dataclasses import dataclass, field
from uuid import uuid4


@dataclass(frozen=True)
class Usage:
    """Tokens, each counted once. Every provider's API adds them up in its own way."""

    fresh: int = 1000
    cached: int = 400
    output: int = 50
    reasoning: int = 20


@dataclass(frozen=True)
class Call:
    """Call a tool. Codex also has tools that take plain text, and tools in a namespace."""

    tool: str
    input: dict | str
    namespace: str | None = None
    usage: Usage = Usage()
    id: str = field(default_factory=lambda: f"call_{uuid4().hex[:16]}")


@dataclass(frozen=True)
class Say:
    """Answer in words, which ends the agent's turn."""

    text: str
    usage: Usage = Usage()


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error from here on, since clients try again."""

    status: int = 400
    message: str = "The model refused the request"
