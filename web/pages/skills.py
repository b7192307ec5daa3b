"""Skills: the registry, one skill with its history and uses, and the editor."""

import asyncio
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from mcpolly.events.refusals import Forbidden, Invalid, TooLarge
from mcpolly.handlers.skills.drafts import Bundled, draft
from mcpolly.handlers.skills.history import (
    compare_skill_versions,
    list_skill_uses,
    list_skill_versions,
)
from mcpolly.handlers.skills.publishing import (
    delete_skill,
    publish_skill,
    restore_skill,
    update_skill,
)
from mcpolly.handlers.skills.reading import SkillView, export_skill, list_skills, read_skill
from mcpolly.web.bodies import read_upload
from mcpolly.web.pages.markdown import sheet
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.view import PAGE_SIZE, View

_TABS = {"skill": "Skill", "history": "History", "changes": "Changes", "uses": "Uses"}
_LINE_END = re.compile(r"\r\n?|\n")
_BLANK = """---
name: my-skill
description: What it does, and when a model should use it.
---

# My skill
"""


async def page(request: web.Request) -> web.Response:
    view = View(request)
    filters = {name: view.query.get(name) for name in ("q", "collections", "deleted")}
    paging = {"limit": PAGE_SIZE + 1, "offset": view.number("offset")}
    skills = await view.call(list_skills, **filters, **paging)
    return render(view, "skills.html", skills=skills, size=PAGE_SIZE)


async def _latest_or_chosen(view: View) -> SkillView:
    """The latest version, even of a skill that has been deleted."""
    which = view.request.match_info
    [latest] = await view.call(list_skill_versions, limit=1, **which)
    return await view.call(read_skill, version=view.query.get("version") or latest.version, **which)


async def skill(request: web.Request) -> web.Response:
    view = View(request)
    tabs = {name: it for name, it in _TABS.items() if name != "uses" or view.may("list_skill_uses")}
    found, tab = await _latest_or_chosen(view), view.choice("tab", tabs)
    paging = {"name": found.name, "limit": PAGE_SIZE + 1, "offset": view.number("offset")}
    shown: Any
    if tab == "skill":
        number = max(0, view.number("sheet") - 1)
        shown = await asyncio.to_thread(
            sheet, found.skill_md, number, range(0), _links(view, found)
        )
    elif tab == "changes":
        versions = {"version": found.version, "base": view.query.get("base")}
        shown = await view.call(compare_skill_versions, name=found.name, **versions)
    else:
        shown = await view.call(list_skill_uses if tab == "uses" else list_skill_versions, **paging)
    return render(view, "skill.html", skill=found, tab=tab, tabs=tabs, shown=shown, size=PAGE_SIZE)


def _links(view: View, found: SkillView) -> Callable[[str], str]:
    """A link to a bundled file downloads it. No other path of ours can be reached that way."""
    files = {it.path: f"/api/v1/skills/{found.name}/files/{quote(it.path)}" for it in found.files}

    def link_to(href: str) -> str:
        path = files.get(unquote(href).removeprefix("./"))
        return view.link(path, version=found.version) if path else "#"

    return link_to


def _editing(request: web.Request) -> View:
    view = View(request)
    if not view.may(publish_skill.name):
        raise Forbidden("Changing skills needs a key with the role admin.")
    return view


async def form(request: web.Request) -> web.Response:
    view = _editing(request)
    found = await view.call(read_skill, **request.match_info) if request.match_info else None
    return render(view, "skill_form.html", skill=found, text=found.skill_md if found else _BLANK)


async def preview(request: web.Request) -> web.Response:
    view, (fields, _) = _editing(request), await read_upload(request)
    content = fields.get("content", "")
    try:
        problems = (await asyncio.to_thread(draft, content, name=fields.get("name"))).notices
    except (Invalid, TooLarge) as refusal:
        problems = [str(refusal)]
    drawn = await asyncio.to_thread(sheet, content, 0, range(0), lambda _: "#")
    return render(view, "notices/skill_preview.html", problems=problems, sheet=drawn)


async def save(request: web.Request) -> web.Response:
    view, (fields, uploads) = _editing(request), await read_upload(request)
    name, folder = fields.get("name"), fields.get("folder", "").strip().strip("/")
    main, *kept = await view.call(export_skill, name=name) if name else [Bundled("", b"")]
    files = {it.path: it for it in kept if f"remove:{it.path}" not in fields}
    for upload in uploads:
        path = "/".join(filter(None, (folder, upload.filename)))
        files[path] = Bundled(path, upload.file.read(), path in files and files[path].executable)
    content = _with_line_ends_of(main.data.decode(), fields.get("content", ""))
    if not content.strip():
        raise Invalid("SKILL.md is empty.")
    saved = await view.call(
        update_skill if name else publish_skill,
        name=name,
        content=content,
        collections=fields.get("collections", "").split(",") if name else fields.get("collections"),
        files=list(files.values()),
        base_version=fields.get("base_version"),
    )
    return redirect(view, f"/skills/{saved.name}")


def _with_line_ends_of(was: str, sent: str) -> str:
    """A browser sends its own line ends, whatever the text had."""
    lines = _LINE_END.split(sent)
    if lines == _LINE_END.split(was):
        return was
    return ("\r\n" if 2 * was.count("\r\n") > was.count("\n") else "\n").join(lines)


async def delete(view: View, fields: dict[str, str]) -> web.Response:
    await view.call(delete_skill, **fields)
    return redirect(view, "/skills")


async def restore(view: View, fields: dict[str, str]) -> web.Response:
    return redirect(view, f"/skills/{(await view.call(restore_skill, **fields)).name}")
