"""Logging in and out."""

import re
from typing import Any

from aiohttp import web

from mcpolly.events.refusals import Unauthenticated
from mcpolly.events.times import SECOND
from mcpolly.handlers.keyring import Credential
from mcpolly.handlers.logins import LOGIN_LASTS, log_in, log_out
from mcpolly.web.access import cookie_name, refuse_cross_site
from mcpolly.web.pages.limits import FAILURES
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.submissions import read_public_form
from mcpolly.web.pages.view import View
from mcpolly.web.site import SITE, address, root

# Where a login may lead: one of our own pages, and never another site.
_OUR_PAGE = re.compile(r"/(?![/\\])[!-~]*")


async def form(request: web.Request) -> web.Response:
    return render(View(request), "login.html", error=None)


async def submit(request: web.Request) -> web.Response:
    refuse_cross_site(request)
    view, key = View(request), (await read_public_form(request)).get("api_key", "")
    wanted = view.query.get("next", "")
    return await enter(view, "key", key.strip(), wanted if _OUR_PAGE.fullmatch(wanted) else "/")


async def leave(request: web.Request) -> web.Response:
    view = View(request)
    await view.call(log_out)
    response = redirect(view, "/login")
    response.del_cookie(cookie_name(request), path=view.root or "/")
    return response


async def enter(view: View, kind: Credential, token: str, path: str) -> web.Response:
    try:
        return await with_login(view.request, kind, token, redirect(view, path))
    except Unauthenticated as refusal:
        return refuse(view, "login.html", str(refusal))


async def with_login(
    request: web.Request, kind: Credential, token: str, response: web.Response
) -> web.Response:
    recorder = request.app[SITE].recorder
    cookie = await log_in(recorder, await recorder.keyring.identify(kind, token), {})
    response.set_cookie(
        cookie_name(request),
        cookie.token,
        max_age=LOGIN_LASTS // SECOND,
        path=root(request) or "/",
        httponly=True,
        samesite="Lax",
        secure=address(request).startswith("https:"),
    )
    return response


def refuse(view: View, template: str, cause: str, **values: Any) -> web.Response:
    if view.request.app[FAILURES].allow():
        return render(view, template, 401, error=cause, **values)
    return too_many(view, template, **values)


def too_many(view: View, template: str, **values: Any) -> web.Response:
    cause = "There have been too many attempts. Wait a minute; a right key or code works at once."
    response = render(view, template, 429, error=cause, **values)
    response.headers["Retry-After"] = "60"
    return response
