"""What a page's forms do. Each names an operation, and gets back a notice to show."""

from typing import Any

from aiohttp import web

from mcpolly.events.refusals import NotFound
from mcpolly.handlers.agents import set_status
from mcpolly.handlers.alerts.history import redeliver_alert
from mcpolly.handlers.alerts.rules import change_rule, delete_rule, send_test, snooze_rule
from mcpolly.handlers.assistant.asking import cancel_turn, decide_call
from mcpolly.handlers.errors import reopen_error_group
from mcpolly.handlers.keys import create_key, revoke_key, update_key
from mcpolly.handlers.logins import revoke_login
from mcpolly.handlers.messages import send_message
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.retention import confirm_retention
from mcpolly.handlers.stops import cancel_stop, resume_agent, stop_agent
from mcpolly.web.bodies import read_form
from mcpolly.web.clients import snippets
from mcpolly.web.pages import alerts, assistant, erasure, errors, knowledge, rebuild, skills
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View
from mcpolly.web.site import address

# These need no notice, because the page itself shows what they did.
PLAIN: dict[str, Operation[Any]] = {
    it.name: it
    for it in (
        *(stop_agent, cancel_stop, set_status, reopen_error_group, revoke_key, revoke_login),
        *(resume_agent, decide_call, cancel_turn, update_key, confirm_retention),
        *(send_message, change_rule, snooze_rule, send_test, delete_rule, redeliver_alert),
    )
}


async def do(request: web.Request) -> web.Response:
    view, name = View(request), request.match_info["operation"]
    fields = await read_form(request)
    if name in _WITH_NOTICE:
        return await _WITH_NOTICE[name](view, fields)
    if name not in PLAIN:
        raise NotFound("No form does that.")
    await view.call(PLAIN[name], **fields)
    return web.Response(text="", content_type="text/html")


async def _create_key(view: View, fields: dict[str, str]) -> web.Response:
    key = await view.call(create_key, **fields)
    # Snippets end up in files and shell history, so no key with more power goes into one.
    clients = snippets(address(view.request), key.key) if key.role == "agent" else []
    return render(view, "notices/key.html", key=key, clients=clients)


_WITH_NOTICE = {
    "create_key": _create_key,
    "rebuild_projections": rebuild.start_rebuild,
    "erase": erasure.handle_erase,
    "resolve_error_group": errors.handle_resolve,
    "save_rule": alerts.save,
    "backtest_rule": alerts.backtest,
    "delete_source": knowledge.delete,
    "ask_assistant": assistant.ask,
    "delete_skill": skills.delete,
    "restore_skill": skills.restore,
}
