"""Who calls over MCP: a key, narrowed to collections, in a client that has a name.

Older clients give their name only once, so their session's id carries it.
"""

import re
from dataclasses import replace
from typing import Any
from uuid import uuid4

from aiohttp import web
from mcp_types import CLIENT_INFO_META_KEY

from mcpolly.events.redaction import redact
from mcpolly.events.refusals import Invalid
from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.skills.drafts import read_collections
from mcpolly.web.site import CALLER, SITE

SESSION_HEADER = "Mcp-Session-Id"
_UNFIT = re.compile(r"[^\w.@/-]+", re.ASCII)


def _name(info: Any) -> str:
    name = info.get("name") if isinstance(info, dict) else None
    return _UNFIT.sub("-", redact(name[:500]))[:60] if isinstance(name, str) else ""


def new_session_id(params: dict[str, Any]) -> str:
    """The server keeps no session. Without an id, the Python SDK does not listen for changes."""
    return f"{uuid4().hex}.{_name(params.get('clientInfo'))}"


def _client_name(request: web.Request, params: dict[str, Any]) -> str | None:
    meta = params.get("_meta")
    info = meta.get(CLIENT_INFO_META_KEY) if isinstance(meta, dict) else None
    carried = request.headers.get(SESSION_HEADER, "").partition(".")[2]
    return _name(info or {"name": carried}) or None


def mcp_caller(request: web.Request, params: dict[str, Any]) -> Caller:
    try:
        asked = read_collections(",".join(request.query.getall("collections", ())))
    except ValueError as error:
        raise Invalid(f"collections {error}.") from None
    offered = request.app[SITE].recorder.skills.policy.collections
    caller = request[CALLER].within(offered).within(frozenset(asked) or None)
    return replace(caller, client=_client_name(request, params))
