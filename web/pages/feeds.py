"""Feeds page by time, so that a page stays put as events arrive, and an old one is as quick."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcpolly.events.times import from_rfc3339
from mcpolly.handlers.operation import Operation
from mcpolly.web.pages.view import PAGE_SIZE, View


@dataclass
class Feed[T]:
    items: Sequence[T]
    # Links, where there are such pages.
    latest: str | None
    older: str | None


async def feed[T](
    view: View,
    operation: Operation[list[T]],
    *,
    size: int = PAGE_SIZE,
    bound: str = "at",
    time: str = "created_at",
    **given: Any,
) -> Feed[T]:
    """`bound` is the argument that limits the feed by time, and `time` the field it limits."""
    until = view.time("until")
    # Within a replay, no page of a feed is later than its moment.
    with suppress(ValueError):
        if until and view.past and (until.isdecimal() or from_rfc3339(until) > view.now):
            until = None
    items = await view.call(operation, limit=size + 1, **given | ({bound: until} if until else {}))
    older = getattr(items[size], time) if len(items) > size else None
    return Feed(items[:size], until and view.here(until=None), older and view.here(until=older))
