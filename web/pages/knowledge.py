"""Knowledge: search, the sources, one document, and the form that adds some."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

from mcpolly.events.refusals import Forbidden, Invalid, TooLarge
from mcpolly.handlers.knowledge.documents import (
    get_document,
    get_library,
    list_embedding_sources,
    list_versions,
)
from mcpolly.handlers.knowledge.drafts import text_of
from mcpolly.handlers.knowledge.indexing import Indexed, delete_source, index_document
from mcpolly.handlers.knowledge.retrieval import search_knowledge
from mcpolly.handlers.operation import note_of
from mcpolly.web.bodies import read_upload
from mcpolly.web.pages.highlights import highlighted
from mcpolly.web.pages.markdown import sheet
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.view import View

_ROWS, _HITS, _VERSIONS = 50, 20, 15


async def page(request: web.Request) -> web.Response:
    view = View(request)
    question, source_type = view.query.get("q"), view.query.get("type")
    hits, sources = [], []
    if question:
        hits = await view.call(search_knowledge, q=question, source_type=source_type, top_k=_HITS)
    else:
        paging = {"limit": _ROWS + 1, "offset": view.number("offset")}
        sources = await view.call(list_embedding_sources, source_type=source_type, **paging)
    return render(
        view,
        "knowledge.html",
        library=await view.call(get_library),
        question=question,
        hits=[(it, highlighted(it.content, question or "")) for it in hits],
        note=note_of(hits),
        sources=sources,
        size=_ROWS,
    )


async def document(request: web.Request) -> web.Response:
    view, which = View(request), request.match_info
    # The latest version, even of a document that has been deleted.
    version = (
        view.query.get("version") or (await view.call(list_versions, limit=1, **which))[0].version
    )
    found = await view.call(get_document, version=version, **which)
    paging = {"limit": _VERSIONS + 1, "offset": view.number("offset")}
    number = max(0, view.number("sheet") - 1) if "sheet" in view.query else None
    marked = range(view.number("from"), view.number("to") + 1)
    return render(
        view,
        "document.html",
        document=found,
        sheet=await asyncio.to_thread(sheet, found.content, number, marked),
        versions=await view.call(list_versions, **which, **paging),
        size=_VERSIONS,
    )


def _adding(request: web.Request) -> View:
    view = View(request)
    if not view.may(index_document.name):
        raise Forbidden("Adding a document needs a key with the role agent or admin.")
    return view


async def form(request: web.Request) -> web.Response:
    view = _adding(request)
    return render(view, "new_document.html", library=await view.call(get_library))


async def add(request: web.Request) -> web.Response:
    view = _adding(request)
    fields, files = await read_upload(request)
    name, pasted = fields.get("source_name", "").strip(), fields.get("content", "")
    if bool(files) == bool(pasted.strip()):
        raise Invalid(f"Choose files or paste a text{', not both' if files else ''}.")
    if len({it.filename for it in files}) < len(files):
        raise Invalid("Two of the files have one name, so one would replace the other.")
    if (name and len(files) > 1) or not (name or files):
        raise Invalid("A pasted text needs a name. Several files keep their own, so give none.")

    def index(name: str, content: str) -> Awaitable[Indexed]:
        document = {"source_type": fields.get("source_type"), "source_name": name}
        return view.call(index_document, content=content, wait_seconds=0, **document)

    results: list[tuple[str, Indexed | str]] = [] if files else [(name, await index(name, pasted))]
    for file in files:
        try:
            outcome: Indexed | str = await index(name or file.filename, text_of(file.file))
        except (Invalid, TooLarge) as refusal:
            outcome = str(refusal)
        results.append((name or file.filename, outcome))
    return render(view, "notices/indexed.html", results=results)


async def delete(view: View, fields: dict[str, str]) -> web.Response:
    await view.call(delete_source, **fields)
    return redirect(view, "/knowledge")
