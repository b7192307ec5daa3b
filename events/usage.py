"""Tokens and what they cost. Money is in millionths of a US dollar."""

from typing import Literal

from mcpolly.events.agents import Report
from mcpolly.events.event import Event, Text, event

MODELS_STREAM = "models"
DOLLAR = 1_000_000


@event("model.named")
class ModelNamed(Event):
    """A model was used for the first time. Its usage points to this position."""

    name: Text = None


@event("agent.usage_posted")
class UsagePosted(Report):
    """An agent used a model. Without `cost_micros`, the cost is unknown."""

    model: int | None = None
    # Without those read from or written to a cache.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_micros: int | None = None
    # The cost is from a price list, and not from the agent.
    estimated: Literal[True] | None = None
    # For a span: its trace and its tokens; and its library, its own id and its parent's.
    link: str | None = None
    call: str | None = None


def dollars(micros: int) -> str:
    """To the cent, or as finely as it takes to show a small sum."""
    if micros >= DOLLAR or micros % 10_000 == 0:
        return f"${micros / DOLLAR:,.2f}"
    return f"${micros / DOLLAR:.{4 if micros >= 100 else 6}f}"
