"""The fleet: who needs a person, what everyone is doing, and what they did."""

from collections import Counter

from aiohttp import web

from mcpolly.handlers.activity import list_activity
from mcpolly.handlers.fleet import Fleet, get_fleet
from mcpolly.web.pages.feeds import feed
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.replay import open_replay
from mcpolly.web.pages.view import View

_AGENTS = 25
_ACTIVITY = 20


async def page(request: web.Request) -> web.Response:
    view = View(request)
    replay, offset = await open_replay(view), view.number("offset")
    filters = {name: view.query.get(name) for name in ("condition", "name")}
    fleet = await view.call(get_fleet, at=replay.at, limit=_AGENTS, offset=offset, **filters)
    return render(
        view,
        "fleet.html",
        replay=replay,
        fleet=fleet,
        shared_names=_find_shared_names(fleet),
        offset=offset,
        size=_AGENTS,
        lanes=await replay.lanes(view, [row.agent.id for row in fleet.rows]),
        activity=await feed(view, list_activity, size=_ACTIVITY, at=replay.at),
    )


def _find_shared_names(fleet: Fleet) -> set[str]:
    """Return the names that agents of different owners have on this page."""
    owned_names = {(row.agent.name, row.agent.owner) for row in fleet.rows}
    owner_counts = Counter(name for name, _ in owned_names)
    return {name for name, owner_count in owner_counts.items() if owner_count > 1}
