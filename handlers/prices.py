"""Estimate what a request to a model cost, from the price list that genai-prices ships with."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from mcpolly.events.times import MINUTE, to_datetime
from mcpolly.events.usage import UsagePosted

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class _Rates(NamedTuple):
    """Millionths of a dollar a token, for requests with more input than `above`."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float


def estimate(used: UsagePosted, model: str | None, provider: str | None, at: int) -> None:
    """Give usage that has no cost an estimate, if the list has a price for the model."""
    if used.cost_micros is not None or not model:
        return
    # The library's own sum takes three times as long as storing the event.
    for rates in _tiers(model, provider, at // MINUTE):
        if used.input_tokens + used.cache_read_tokens + used.cache_write_tokens > rates.above:
            used.estimated = True
            used.cost_micros = round(
                used.input_tokens * rates.input
                + used.output_tokens * rates.output
                + used.cache_read_tokens * rates.cache_read
                + used.cache_write_tokens * rates.cache_write
                + rates.request
            )
            return


@lru_cache(maxsize=256)
def _tiers(model: str, provider: str | None, minute: int) -> list[_Rates]:
    """The highest first. Some prices depend on the time of day."""
    listed = _listed(model, provider)
    prices = listed and listed.get_prices(to_datetime(minute * MINUTE))
    if not prices or all(
        it is None for it in (prices.input_mtok, prices.output_mtok, prices.requests_kcount)
    ):
        return []
    cached = (prices.cache_read_mtok, prices.cache_write_mtok)
    each = [
        *(prices.input_mtok, prices.output_mtok),
        *(prices.input_mtok if it is None else it for it in cached),
    ]
    starts = {-1, *(tier.start for it in each for tier in getattr(it, "tiers", ()))}
    request = 1000 * _rate(prices.requests_kcount, 0)
    return [
        _Rates._make([it, *(_rate(price, it) for price in each), request])
        for it in sorted(starts, reverse=True)
    ]


def _rate(price: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str | None) -> ModelInfo | None:
    # Imported here, since a server that is told no usage needs no prices.
    from genai_prices.data_snapshot import get_snapshot

    maker, _, bare = model.replace(":", "/", 1).partition("/")
    # A gateway is not in the list, but the model that it passes on may be.
    for name, seller in ((model, provider), (bare, maker), (model, None)):
        with suppress(LookupError):
            if name:
                return get_snapshot().find_provider_model(name, None, seller, None)[1]
    return None
