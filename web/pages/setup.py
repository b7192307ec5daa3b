"""The first run: the one-time link, and the wizard that connects an agent."""

from aiohttp import web

from mcpolly.events.access import key_stream
from mcpolly.handlers.agents import get_agent
from mcpolly.handlers.audit import list_events
from mcpolly.handlers.keys import list_keys
from mcpolly.web.access import identify
from mcpolly.web.clients import INSTRUCTIONS
from mcpolly.web.pages.login import enter
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View


async def page(request: web.Request) -> web.Response:
    view = View(request)
    if token := view.query.get("token"):
        # A demo has its agents already.
        return await enter(view, "link", token, "/" if view.site.banner else "/setup")
    view.caller = await identify(request)
    return await wizard(view)


async def wizard(view: View, admin_key: str | None = None) -> web.Response:
    all_keys = await view.call(list_keys)
    keys = [key for key in all_keys if key.role == "agent" and not key.revoked]
    actor = key_stream(keys[0].id) if keys else None
    sent = await view.call(list_events, actor=actor, latest_first=True, limit=5) if actor else []
    ids = [it.stream.removeprefix("agent/") for it in sent if it.stream.startswith("agent/")]
    heard = [await view.call(get_agent, agent_id=agent_id) for agent_id in ids[:1]]
    view.path, view.query = "/setup", {}
    return render(
        view,
        "setup.html",
        admin_key=admin_key,
        heard=heard,
        all_keys=all_keys,
        instructions=INSTRUCTIONS,
    )
