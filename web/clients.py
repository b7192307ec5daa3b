"""What to tell an agent, and how to configure each MCP client to reach us."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

INSTRUCTIONS = """\
MCPolly lets people follow your work and step in. Report without being asked:
1. When you begin a task, call register_agent with a short, stable name, and keep the id.
2. Call post_status: "starting" at first, "running" at each milestone and every few minutes, \
"waiting" when you need a person, and "completed" or "errored" at the end. One line a message.
3. Call post_error when something fails that a person should know about.
4. If a reply has stop_requested true, stop working at once and post the state "stopped".
Before you design or plan, call search_embeddings: it searches the team's PRDs and designs.
Put no secrets or file contents in reports. If MCPolly is unreachable, carry on with your task."""
_RUN_IN_SHELL = "Run this in bash or zsh, and paste the key when it asks."


@dataclass(frozen=True)
class Snippet:
    # What `mcpolly connect` calls the client.
    id: str
    client: str
    where: str
    text: str
    # It does more than the snippet, for a client that has hooks.
    command: str | None = None


def remote_server(client: str, address: str, key: str) -> dict[str, Any]:
    """The entry for us in a client's list of MCP servers."""
    url, headers = f"{address}/mcp", {"Authorization": f"Bearer {key}"}
    if client == "codex":
        return {"url": url, "http_headers": headers}
    kind = {
        "cursor": {},
        "openclaw": {"transport": "streamable-http"},
    }.get(client, {"type": "http"})
    return {**kind, "url": url, "headers": headers}


def snippets(address: str, key: str) -> list[Snippet]:
    """Each goes in the user's own settings, since a project's files tend to get committed.

    No command holds `key`, because a shell saves commands in its history.
    """
    url, bearer = f"{address}/mcp", f"Bearer {key}"
    bridge = {"command": "mcpolly_mcp", "env": {"MCPOLLY_URL": address, "MCPOLLY_API_KEY": key}}

    def entry(client: str, *containers: str) -> str:
        return _json(remote_server(client, address, key), *containers)

    def connect(client: str) -> str:
        return shlex.join(["mcpolly", "connect", client, "--url", address, "--prompt-key"])

    return [
        Snippet(
            "claude-code",
            "Claude Code",
            _RUN_IN_SHELL,
            _build_prompting_command("claude mcp add --scope user", url),
            connect("claude-code"),
        ),
        Snippet(
            "cursor",
            "Cursor",
            "Add this to ~/.cursor/mcp.json.",
            entry("cursor", "mcpServers"),
            connect("cursor"),
        ),
        Snippet(
            "codex",
            "Codex",
            "Add this to ~/.codex/config.toml.",
            f"[mcp_servers.mcpolly]\nurl = {json.dumps(url)}\n"
            f"http_headers = {{ Authorization = {json.dumps(bearer)} }}",
            connect("codex"),
        ),
        Snippet(
            "gemini",
            "Gemini CLI",
            "Add this to ~/.gemini/settings.json.",
            entry("gemini", "mcpServers"),
            connect("gemini"),
        ),
        Snippet(
            "vscode",
            "VS Code",
            "Run “MCP: Open User Configuration”, and add this.",
            entry("vscode", "servers"),
        ),
        Snippet(
            "openhands",
            "OpenHands",
            _RUN_IN_SHELL,
            _build_prompting_command("openhands mcp add", url),
        ),
        Snippet(
            "openclaw",
            "OpenClaw",
            "Add this to ~/.openclaw/openclaw.json.",
            entry("openclaw", "mcp", "servers"),
        ),
        Snippet(
            "stdio",
            "stdio",
            "For any other client, with MCPolly installed where it runs.",
            _json(bridge, "mcpServers"),
        ),
    ]


def _build_prompting_command(add_command: str, url: str) -> str:
    """Return a shell command that reads the key without echo, and runs `add_command` with it."""
    arguments = f'--transport http mcpolly {shlex.quote(url)} --header "Authorization: Bearer $key"'
    return f"(printf 'Agent key: ' && read -rs key && echo && {add_command} {arguments})"


def _json(server: object, *containers: str) -> str:
    for name in reversed((*containers, "mcpolly")):
        server = {name: server}
    return json.dumps(server, indent=2)
