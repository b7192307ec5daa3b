"""Erasure in two steps: a preview with a confirmation form, then the result."""

import asyncio
from contextlib import suppress

from aiohttp import web

from mcpolly.handlers.erasure import erase, preview_erasure
from mcpolly.web.bodies import read_form
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View

# Shorter than a proxy's read timeout. A longer erasure continues after the reply.
_REPLY_TIMEOUT_SECONDS = 20
# For each target whose page is erased with it, the list to return to.
_LIST_PAGES = {
    "conversation_id": ("/assistant", "the assistant"),
    "document": ("/knowledge", "the documents"),
    "skill": ("/skills", "the skills"),
}


async def render_erasure_preview(request: web.Request) -> web.Response:
    """Render what the posted form would erase, with a form that confirms it."""
    view = View(request)
    fields = await read_form(request)
    target = {name: value for name, value in fields.items() if name != "reason"}
    preview = await view.call(preview_erasure, **target)
    return render(view, "notices/erasure_preview.html", preview=preview, fields=fields)


async def handle_erase(view: View, fields: dict[str, str]) -> web.Response:
    """Erase the target in `fields`, and render the count and the backups that still hold it."""
    task = view.site.recorder.start(view.call(erase, **fields))
    result = None
    with suppress(TimeoutError):
        result = await asyncio.wait_for(asyncio.shield(task), _REPLY_TIMEOUT_SECONDS)
    list_page = next((page for name, page in _LIST_PAGES.items() if fields.get(name)), None)
    return render(view, "notices/erased.html", result=result, list_page=list_page)
