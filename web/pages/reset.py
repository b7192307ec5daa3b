"""A lost admin key. Anyone may ask for a code, but only someone on the host can read it."""

from aiohttp import web

from mcpolly.events.refusals import Unavailable
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.logins import reset_access
from mcpolly.handlers.reset_codes import ResetCodes
from mcpolly.web.access import refuse_cross_site
from mcpolly.web.pages.limits import FAILURES
from mcpolly.web.pages.login import refuse, too_many, with_login
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.setup import wizard
from mcpolly.web.pages.submissions import read_public_form
from mcpolly.web.pages.view import View

CODE = web.AppKey("reset_code", ResetCodes)


async def form(request: web.Request) -> web.Response:
    return render(View(request), "reset.html", error=None)


async def ask_for_code(request: web.Request) -> web.Response:
    refuse_cross_site(request)
    view, code = View(request), request.app[CODE]
    if await code.has_issued() and not request.app[FAILURES].allow():
        return too_many(view, "reset.html")
    try:
        view.site.tell_host(await code.notice())
    except OSError:
        raise Unavailable(
            "The code could not be written. Run `mcpolly reset` on the host."
        ) from None
    return redirect(view, "/reset", sent=1)


async def submit(request: web.Request) -> web.Response:
    refuse_cross_site(request)
    view, fields = View(request), await read_public_form(request)
    all_keys = "all_keys" in fields
    if not await request.app[CODE].spend(fields.get("code", "").strip()):
        return refuse(view, "reset.html", "That code is wrong, used or expired.", all_keys=all_keys)
    recorder = view.site.recorder
    # The code shows that this person can read what only the host can.
    access = await reset_access(recorder, HOST, {"all_keys": all_keys})
    view.caller = await recorder.keyring.identify("link", access.link_token)
    return await with_login(request, "link", access.link_token, await wizard(view, access.key))
