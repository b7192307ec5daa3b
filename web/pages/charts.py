"""The geometry of the pages' small charts, as SVG paths and boxes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from mcpolly.events.agents import FAILED
from mcpolly.events.times import from_rfc3339
from mcpolly.handlers.activity import ToolCallView
from mcpolly.handlers.replay import Span
from mcpolly.handlers.usage import Share, UsageReport

# Lanes and waterfalls are drawn this wide, and stretched to fit.
WIDTH = 1000
_THINNEST = 3


def bars(counts: Sequence[int]) -> str:
    """Bars 4 apart and up to 16 high, by square root, so that one error shows beside a hundred."""
    top = math.sqrt(max(8, *counts))
    return "".join(
        f"M{4 * n} 16v-{16 * math.sqrt(count) / top:.0f}h3V16z"
        for n, count in enumerate(counts)
        if count
    )


def lane(spans: Sequence[Span], length: int) -> dict[str, str]:
    """A path for each state. Failures come last, so that they are drawn on top."""
    paths = defaultdict[str, str](str)
    for span in sorted(spans, key=lambda it: it.state in FAILED):
        left = min(round(WIDTH * span.start / length), WIDTH - _THINNEST)
        right = max(round(WIDTH * span.end / length), left + _THINNEST)
        paths[span.state] += f"M{left} 0H{right}v1H{left}z"
    return paths


@dataclass
class Bar:
    call: ToolCallView
    depth: int
    left: float
    width: float


def waterfall(calls: Sequence[ToolCallView]) -> list[Bar]:
    """Calls under their parents, latest tree first. Trees share a scale, and each starts at 0."""
    ids = {call.id for call in calls}
    children = defaultdict[str | None, list[ToolCallView]](list)
    for call in calls:
        children[call.parent_span_id if call.parent_span_id in ids else None].append(call)

    def tree(call: ToolCallView, depth: int) -> list[Bar]:
        # A call is reported when it ends. A parent that is reported first, for its id, has begun.
        length: float = (call.duration_ms or 0) * 1000
        start = from_rfc3339(call.created_at) - (0 if call.id in children else length)
        below = [bar for it in reversed(children.get(call.id, [])) for bar in tree(it, depth + 1)]
        length = length or max((it.left + it.width - start for it in below), default=0)
        return [Bar(call, depth, start, length), *below]

    found = []
    for root in children[None]:
        family = tree(root, 0)
        start = min(bar.left for bar in family)
        found += [Bar(it.call, it.depth, it.left - start, it.width) for it in family]
    scale = (WIDTH - _THINNEST) / max([1, *(bar.left + bar.width for bar in found)])
    return [
        Bar(it.call, it.depth, it.left * scale, max(it.width * scale, _THINNEST)) for it in found
    ]


@dataclass
class Column:
    day: Share
    # Days from the left edge, and its share of the chart's height.
    left: int
    height: float


@dataclass
class DailyChart:
    columns: list[Column]
    # In dollars, or in tokens if no day has a cost.
    top: float
    is_cost: bool
    first: str
    last: str


def columns(report: UsageReport, days: int) -> DailyChart:
    first, is_cost = date.fromisoformat(report.since[:10]), bool(report.total.cost_usd)
    values = [(it.usage.cost_usd or 0) if is_cost else it.usage.tokens for it in report.days]
    top = max(values, default=0) or 1
    drawn = [
        Column(day, (date.fromisoformat(day.name) - first).days, max(value / top, 0.01))
        for day, value in zip(report.days, values, strict=True)
    ]
    return DailyChart(drawn, top, is_cost, str(first), str(first + timedelta(days - 1)))
