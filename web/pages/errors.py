"""Errors across the fleet: in groups, as a feed, and one group in full."""

from aiohttp import web

from mcpolly.handlers.errors import (
    get_error_group,
    list_error_groups,
    list_errors,
    resolve_error_group,
)
from mcpolly.web.pages.feeds import feed
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View

_TABS = {"open": "Open", "resolved": "Resolved", "feed": "All errors"}
_GROUPS = 25


async def page(request: web.Request) -> web.Response:
    view = View(request)
    tab, offset = view.choice("tab", _TABS), view.number("offset")
    if tab == "feed":
        return render(view, "errors.html", tab=tab, tabs=_TABS, feed=await feed(view, list_errors))
    resolved = tab == "resolved"
    groups = await view.call(list_error_groups, resolved=resolved, limit=_GROUPS + 1, offset=offset)
    return render(
        view, "errors.html", tab=tab, tabs=_TABS, groups=groups, offset=offset, size=_GROUPS
    )


async def group(request: web.Request) -> web.Response:
    view = View(request)
    found = await view.call(get_error_group, **request.match_info)
    errors = await feed(view, list_errors, size=_GROUPS, group_id=found.id)
    return render(view, "error_group.html", group=found, feed=errors)


async def handle_resolve(view: View, fields: dict[str, str]) -> web.Response:
    """Resolve the group `group_id`, and render a notice that names it and offers Undo."""
    await view.call(resolve_error_group, **fields)
    return render(view, "notices/resolved.html", group=await view.call(get_error_group, **fields))
