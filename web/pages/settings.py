"""Keys, logins, clients, projections and the server, for admins."""

from aiohttp import web

from mcpolly.handlers.keys import list_keys
from mcpolly.handlers.listeners import list_clients
from mcpolly.handlers.logins import list_logins
from mcpolly.handlers.operation import EVERYONE
from mcpolly.handlers.retention import get_retention
from mcpolly.handlers.upkeep import get_server_info, list_projections
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View

_ROWS = 20


async def page(request: web.Request) -> web.Response:
    view = View(request)
    keys_from, logins_from = view.number("keys"), view.number("logins")
    all_keys = await view.call(list_keys)
    return render(
        view,
        "settings.html",
        size=_ROWS,
        roles=EVERYONE,
        all_keys=all_keys,
        keys=all_keys[keys_from:],
        retention=await view.call(get_retention),
        logins=await view.call(list_logins, limit=_ROWS + 1, offset=logins_from),
        clients=await view.call(list_clients, limit=_ROWS + 1, offset=view.number("clients")),
        projections=await view.call(list_projections),
        server=await view.call(get_server_info),
    )
