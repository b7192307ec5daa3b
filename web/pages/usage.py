"""Tokens and cost: of the fleet by day, model and agent, now or at any moment."""

from typing import Any

from aiohttp import web

from mcpolly.handlers.usage import get_usage
from mcpolly.web.pages.charts import columns
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.replay import open_replay
from mcpolly.web.pages.view import View

_SPANS = ("30", "1", "7", "90", "365")
_ROWS = 25


async def report(view: View, at: str | None, agent_id: str | None = None) -> dict[str, Any]:
    """What `parts/usage.html` draws."""
    days, offset = int(view.choice("days", _SPANS)), view.number("offset")
    found = await view.call(
        get_usage, agent_id=agent_id, days=days, at=at, limit=_ROWS, offset=offset
    )
    spans = sorted(map(int, _SPANS))
    return {
        "used": found,
        "days": days,
        "spans": spans,
        "chart": columns(found, days),
        "size": _ROWS,
    }


async def page(request: web.Request) -> web.Response:
    view = View(request)
    replay = await open_replay(view)
    return render(view, "usage.html", replay=replay, **await report(view, replay.at))
