"""The assistant's outside MCP servers, from an `mcpServers` file as Cursor and Claude Code keep."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mcpolly import jsonc
from mcpolly.events.redaction import is_secret_name
from mcpolly.events.text import mend
from mcpolly.handlers.assistant.setup import ToolServer

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, Annotated[str, BeforeValidator(_spelled)]] = {}
    env_file: str | None = Field(None, validation_alias="envFile")
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    allowed: list[str] = Field([], validation_alias=AliasChoices("allowedTools", "allowed_tools"))
    disabled: bool = False


def read_servers(path: Path, variables: Mapping[str, str] = os.environ) -> list[ToolServer]:
    """A fault is that server's `problem`, and spoils no other."""
    try:
        document = jsonc.parse(path.read_text("utf-8-sig"))
    except OSError as error:
        return [ToolServer(path.name, problem=f"{path} cannot be read: {error.strerror}.")]
    except (ValueError, RecursionError) as error:
        return [ToolServer(path.name, problem=f"{path} is not JSON in UTF-8: {error}.")]
    entries = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        return [ToolServer(path.name, problem=f'{path} needs an object named "mcpServers".')]
    servers = (_server(mend(name), it, variables) for name, it in entries.items())
    return [it for it in servers if it]


def _server(name: str, given: Any, variables: Mapping[str, str]) -> ToolServer | None:
    if isinstance(given, dict):
        given = {key: it for key, it in given.items() if it is not None}
    try:
        entry = _Entry.model_validate(given)
    except ValidationError as error:
        [first, *_] = error.errors()
        where = ".".join(map(str, first["loc"])) or "Its entry"
        return ToolServer(name, problem=f"{where}: {first['msg']}.")
    if entry.disabled:
        return None
    missing: list[str] = []
    used: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        if set_to := variables.get("HOME" if found[1] == "userHome" else found[1]):
            used[found[1]] = set_to
        elif found[2] is None:
            missing.append(found[1])
        return set_to or found[2] or ""

    def expand(text: str) -> str:
        return _VARIABLE.sub(value, re.sub(r"^~(?=/)", "${HOME}", text))

    command = list(map(expand, [entry.command, *entry.args])) if entry.command else ()
    cwd, url = entry.cwd and expand(entry.cwd), expand(entry.url)
    env = {key: expand(it) for key, it in entry.env.items()}
    headers = {key: expand(it) for key, it in entry.headers.items()}
    named = (*used.items(), *env.items(), *headers.items())
    secrets = {it.removeprefix("Bearer ") for key, it in named if _is_secret(key, it)}
    server = ToolServer(
        name, command, env, cwd, url, headers, frozenset(entry.allowed), sorted(secrets)
    )
    if entry.env_file:
        return ToolServer(name, problem="envFile is not read. Name each variable under env.")
    if missing:
        return ToolServer(name, problem=f"Set {missing[0]} in the server's environment.")
    if entry.type == "sse":
        return ToolServer(name, problem="The type sse is not spoken. Use its Streamable HTTP URL.")
    if bool(server.command) == server.url.startswith(("http://", "https://")):
        return ToolServer(name, problem="Give it either a command, or an http or https url.")
    return server


def _is_secret(name: str, value: str) -> bool:
    """Not every value: an organisation's name or a folder must stay whole in results."""
    looks_it = len(value) >= 12 and "/" not in value and any(map(str.isdigit, value))
    return looks_it or is_secret_name(name)
