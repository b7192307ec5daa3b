"""The assistant: a conversation as it is written, and the earlier ones."""

import re
from contextlib import suppress
from functools import partial

from aiohttp import web
from markupsafe import Markup

from mcpolly.events.refusals import Refusal
from mcpolly.handlers.agents import get_agent
from mcpolly.handlers.assistant.asking import ask_assistant
from mcpolly.handlers.assistant.own_tools import OWN_TOOLS
from mcpolly.handlers.assistant.reading import (
    ConversationView,
    get_assistant,
    get_call_result,
    get_conversation,
    list_conversations,
)
from mcpolly.handlers.errors import get_error_group
from mcpolly.web.pages.markdown import sheet
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.view import View

_ROWS = 20
# All that an answer may link to here.
_OURS = re.compile(
    r"/(?:events/\d+|(?:agents|errors|knowledge|alerts/history)/[0-9a-f-]{36}|usage|errors|alerts)"
    r"(?:\?at=[\w:.-]+)?"
)


def _as_html(view: View, text: str) -> Markup:
    def link_to(path: str) -> str:
        return view.link(path) if _OURS.fullmatch(path) else "#"

    # Front matter is for documents. An answer that starts with a rule has none.
    return sheet(f"\n{text}", 0, range(0), link_to).html


async def _subjects(view: View, conversation: ConversationView | None) -> dict[str, str]:
    """The name of each agent and error group that a waiting call would change, by its id."""
    answers = conversation.turns[-1].answers[-1:] if conversation else []
    calls = [call for it in answers for call in it.calls if call.status == "waiting"]
    named = {}
    for given in (it.arguments for it in calls if it.tool in OWN_TOOLS):
        with suppress(Refusal):
            if agent_id := given.get("agent_id"):
                named[str(agent_id)] = (await view.call(get_agent, agent_id=agent_id)).name
            if group_id := given.get("group_id"):
                named[str(group_id)] = (await view.call(get_error_group, group_id=group_id)).title
    return named


async def page(request: web.Request) -> web.Response:
    view, which = View(request), request.match_info
    conversation = await view.call(get_conversation, **which) if which else None
    return render(
        view,
        "assistant.html",
        assistant=await view.call(get_assistant),
        conversation=conversation,
        subjects=await _subjects(view, conversation),
        earlier=await view.call(list_conversations, limit=_ROWS + 1, offset=view.number("offset")),
        size=_ROWS,
        as_html=partial(_as_html, view),
    )


async def result(request: web.Request) -> web.Response:
    view = View(request)
    found = await view.call(get_call_result, **request.match_info)
    return render(view, "notices/call_result.html", found=found)


async def ask(view: View, fields: dict[str, str]) -> web.Response:
    asked = await view.call(ask_assistant, **fields)
    if fields.get("conversation_id"):
        return web.Response(text="", content_type="text/html")
    return redirect(view, f"/assistant/{asked.conversation_id}")
