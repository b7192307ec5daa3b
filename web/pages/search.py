"""The command bar's results."""

from aiohttp import web

from mcpolly.handlers.search import search
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View


async def results(request: web.Request) -> web.Response:
    view = View(request)
    typed = view.query.get("q", "").strip()
    found = await view.call(search, q=typed) if typed and view.may("search") else None
    return render(view, "search.html", typed=typed, found=found)
