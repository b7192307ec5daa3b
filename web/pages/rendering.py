"""Templates to responses, with the headers that keep a page safe."""

import json
from typing import Any

import aiohttp_jinja2
import jinja2
from aiohttp import web

from mcpolly.events.text import one_line, printable
from mcpolly.events.usage import DOLLAR, dollars
from mcpolly.web.bodies import REFUSAL_HEADERS
from mcpolly.web.pages import charts
from mcpolly.web.pages.view import View, duration

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def set_up(app: web.Application) -> None:
    aiohttp_jinja2.setup(
        app,
        loader=jinja2.PackageLoader("mcpolly.web"),
        undefined=jinja2.StrictUndefined,
        filters={
            "one_line": _one_line,
            "printable": printable,
            "duration": lambda milliseconds: duration(milliseconds / 1000),
            "count": "{:,}".format,
            "dollars": lambda usd: "unknown" if usd is None else dollars(round(usd * DOLLAR)),
            "pretty": _pretty,
            "exactly": _exactly,
            "bars": charts.bars,
        },
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def _one_line(text: str | None, width: int = 160) -> str:
    return one_line(text or "", width)


def _pretty(document: str) -> str:
    """Indented if it is JSON."""
    try:
        return json.dumps(json.loads(document), indent=2, ensure_ascii=False)
    except ValueError, RecursionError:
        return document


def _exactly(value: Any) -> str:
    """JSON in which no character is invisible, for a person who must approve it."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return "".join(it if it.isprintable() or it == "\n" else json.dumps(it)[1:-1] for it in text)


def render(view: View, template: str, status: int = 200, **values: Any) -> web.Response:
    context = {"view": view, "root": view.root, **values}
    response = aiohttp_jinja2.render_template(template, view.request, context, status=status)
    response.headers.update(_HEADERS)
    return response


def redirect(view: View, path: str, **query: Any) -> web.Response:
    """htmx would follow a redirect unseen, so it is told to move the whole page instead."""
    if "HX-Request" in view.request.headers:
        return web.Response(status=204, headers={"HX-Redirect": view.link(path, **query)})
    return web.Response(status=303, headers={"Location": view.link(path, **query), **_HEADERS})


def problem(request: web.Request, message: str, status: int) -> web.Response:
    view = View(request)
    if status == 401:
        returning = request.method == "GET" and view.path not in ("/live", "/search")
        return redirect(
            view,
            "/login",
            next=view.here().removeprefix(view.root).rstrip("/") if returning else None,
        )
    if "HX-Request" in request.headers and request.method == "POST":
        notice = render(view, "notices/refused.html", message=message)
        notice.headers.update({"HX-Retarget": "#notice", "HX-Reswap": "innerHTML"})
        return notice
    page = render(view, "problem.html", status, message=message)
    page.headers.update(REFUSAL_HEADERS.get(status, {}))
    return page
