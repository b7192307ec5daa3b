"""Operations as MCP tools: how they are listed, and what a call returns."""

from functools import cache
from typing import Any

import mcp_types
import orjson
from mcp.shared.exceptions import MCPError

from mcpolly.events.access import Role
from mcpolly.events.log import MAX_REPLY_BYTES
from mcpolly.events.refusals import Refusal
from mcpolly.events.skills import files_in
from mcpolly.events.text import quote
from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.operation import (
    Noted,
    Operation,
    PagedList,
    Prose,
    format_truncation_note,
    note_of,
)
from mcpolly.handlers.recorder import Recorder
from mcpolly.handlers.schemas import argument_schema
from mcpolly.handlers.skills.using import get_skill
from mcpolly.handlers.table import OPERATIONS
from mcpolly.projections.skills import Skill

_TOOLS = {it.name: (it, it.tool) for it in OPERATIONS if it.tool}
_READ_ONLY_TOOL_NAMES = frozenset(
    name for name, (operation, tool) in _TOOLS.items() if not (operation.writes or tool.changes)
)
_READS = mcp_types.ToolAnnotations(
    read_only_hint=True, destructive_hint=False, open_world_hint=False
)


@cache
def _own_tools(role: Role, has_many_skills: bool) -> list[mcp_types.Tool]:
    listed = []
    for operation, tool in _TOOLS.values():
        if role not in operation.roles or tool.for_many_skills > has_many_skills:
            continue
        schema = argument_schema(operation.arguments)
        for name in tool.unlisted:
            del schema["properties"][name]
        for name, default in tool.defaults.items():
            schema["properties"][name]["default"] = default
        hints = mcp_types.ToolAnnotations(
            read_only_hint=operation.name in _READ_ONLY_TOOL_NAMES,
            destructive_hint=tool.destructive,
            open_world_hint=False,
        )
        listed.append(
            mcp_types.Tool(
                name=operation.name,
                description=operation.description,
                input_schema=schema,
                annotations=hints,
                _meta={"anthropic/alwaysLoad": True} if tool.always_load else None,
            )
        )
    return listed


async def list_tools(recorder: Recorder, caller: Caller) -> list[mcp_types.Tool]:
    skills = await recorder.skills.visible_to(caller)
    if len(skills) > recorder.skills.policy.most_tools:
        return _own_tools(caller.role, True)
    return [*_own_tools(caller.role, False), *map(_as_tool, skills)]


def _as_tool(skill: Skill) -> mcp_types.Tool:
    has_files = len(files_in(skill.manifest)) > 1
    wanted = ("agent_id", "file") if has_files else ("agent_id",)
    return mcp_types.Tool(
        name=skill.name or "",
        description=skill.description,
        input_schema={"type": "object", "properties": {it: {"type": "string"} for it in wanted}},
        annotations=_READS,
    )


async def call_tool(recorder: Recorder, caller: Caller, params: dict[str, Any]) -> dict[str, Any]:
    """The result of `tools/call`. It skips the SDK's dispatch, which costs more than the write."""
    name, given = params.get("name"), params.get("arguments") or {}
    if not isinstance(name, str) or name not in _TOOLS:
        if not any(it.name == name for it in await recorder.skills.visible_to(caller)):
            offered = ", ".join(it.name for it in await list_tools(recorder, caller))
            message = f"There is no tool named {quote(name)}. The tools are {offered}."
            raise MCPError(mcp_types.INVALID_PARAMS, message)
        name, given = get_skill.name, given | {"skill": name} if isinstance(given, dict) else given
    operation, tool = _TOOLS[name]
    if tool.defaults and isinstance(given, dict):
        given |= {k: default for k, default in tool.defaults.items() if _is_blank(given.get(k))}
    if tool.from_meta and isinstance(given, dict) and isinstance(meta := params.get("_meta"), dict):
        given |= {
            name: meta[key] for key, name in tool.from_meta.items() if type(meta.get(key)) is str
        }
    try:
        result = await operation.execute(recorder, caller, given)
        if isinstance(result, PagedList):
            result = await _collect_pages(operation, result)
    except Refusal as refusal:
        return {"content": [_text(orjson.dumps({"error": str(refusal)}))], "isError": True}
    if type(result) is Prose:
        texts = [result.text, *filter(None, [result.note])]
        return {"content": [{"type": "text", "text": it} for it in texts], "isError": False}
    document = operation.adapter.dump_json(result)
    content = [_text(document)]
    if not isinstance(result, list):
        return {
            "content": content,
            "structuredContent": orjson.Fragment(document),
            "isError": False,
        }
    if note := note_of(result):
        content.append(_text(note.encode()))
    if (caller.client or "").startswith("gemini-cli"):
        # It would take the text for the structured result, and then refuse it for being an array.
        items = {"items": orjson.Fragment(document)}
        return {"content": content, "structuredContent": items, "isError": False}
    return {"content": content, "isError": False}


async def _collect_pages(operation: Operation[Any], result: PagedList[Any]) -> Noted[Any]:
    """A tool's result is one message, so the list is cut where it passes `MAX_REPLY_BYTES`."""
    items, byte_count = list[Any](), 0
    async for page in result.pages:
        byte_count += len(operation.adapter.dump_json(page))
        if byte_count > MAX_REPLY_BYTES:
            return Noted(items, format_truncation_note(len(items)))
        items += page
    return Noted(items, result.note)


def is_read_only(params: dict[str, Any]) -> bool:
    """Return whether the `params` of a `tools/call` name a built-in tool that writes nothing."""
    name = params.get("name")
    return isinstance(name, str) and name in _READ_ONLY_TOOL_NAMES


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _text(text: bytes) -> dict[str, str]:
    return {"type": "text", "text": text.decode()}


def needs_its_client(params: dict[str, Any]) -> bool:
    """Reports are most calls by far, and need to know nothing of the client or its collections."""
    name = params.get("name")
    return not (isinstance(name, str) and name.startswith("post_") and name in _TOOLS)
