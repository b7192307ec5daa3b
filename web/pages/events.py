"""The raw log, for auditors and admins."""

from typing import Any

from aiohttp import web

from mcpolly.events.event import EVENT_TYPES
from mcpolly.events.refusals import Invalid, NotFound, TooLarge
from mcpolly.handlers.audit import EventView, list_events, name_streams
from mcpolly.web.bodies import status_of
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.view import PAGE_SIZE, View


async def _latest(
    view: View, selection: dict[str, Any], size: int
) -> tuple[list[EventView], int | None]:
    """A page of events, fewer if they are large, and the position that the next starts from."""
    paging = {"through": view.query.get("through"), "limit": size + 1, "latest_first": True}
    try:
        events = await view.call(list_events, **selection, **paging)
    except TooLarge:
        return await _latest(view, selection, size // 2)
    if size == 0:
        return events, events[0].position - 1
    return events[:size], events[size].position if events[size:] else None


async def page(request: web.Request) -> web.Response:
    view = View(request)
    selection = {name: view.query.get(name) for name in ("type", "agent_id", "actor")}
    selection |= {name: view.time(name) for name in ("since", "until")}
    events, older, error, status = list[EventView](), None, None, 200
    try:
        events, older = await _latest(view, selection, PAGE_SIZE)
    except (Invalid, NotFound) as refusal:
        # Shown beside the form, so that the filter can be mended.
        error, status = str(refusal), status_of(refusal)
    streams = {name for it in events for name in (it.stream, it.actor)}
    return render(
        view,
        "events.html",
        status,
        error=error,
        events=events,
        names=await view.call(name_streams, streams=streams),
        older=older and view.here(through=older),
        types=sorted(EVENT_TYPES),
        download=view.link("/api/v1/export", **selection),
        spreadsheet=view.link("/api/v1/export", format="csv", **selection),
    )


async def one(request: web.Request) -> web.Response:
    """Leads to where an event is best read: on its agent's timeline, or else in the log."""
    view, position = View(request), int(request.match_info["position"])
    found = await view.call(list_events, after=max(0, position - 1), through=position)
    if not found:
        raise NotFound(f"No event has the position {position}.")
    kind, _, subject = found[0].stream.partition("/")
    if kind == "agent":
        return redirect(view, f"/agents/{subject}", at=position)
    return redirect(view, "/events", through=position)
