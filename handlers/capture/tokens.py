"""One request's tokens and cost, however its source counts them."""

from dataclasses import dataclass
from typing import Any

from mcpolly.events.usage import UsagePosted
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.loose import number
from mcpolly.handlers.prices import estimate


@dataclass(slots=True)
class UsageSeen:
    model: str | None
    event: UsagePosted


def usage_seen(
    model: object,
    provider: object,
    at: int,
    *,
    tokens: tuple[Any, Any, Any, Any],
    cost_micros: int | None = None,
    input_has_cache: bool = True,
) -> UsageSeen | None:
    """`tokens` are those of input, output, cache reads and cache writes."""
    fresh, output, read, written = [number(it) or 0 for it in tokens]
    # Some instruments leave the cache out of the input although their convention puts it in.
    if input_has_cache and fresh >= read + written:
        fresh -= read + written
    if not (fresh or output or read or written or cost_micros):
        return None
    # A client that does not know a model's price says that it is free.
    used = UsagePosted(
        input_tokens=fresh,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cost_micros=cost_micros or None,
    )
    named = summaries.name(model)
    estimate(used, named, summaries.name(provider), at)
    return UsageSeen(named, used)
