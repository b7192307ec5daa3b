import json
import os
import pty
import shlex
import shutil
import socket
import subprocess
import sys

import aiohttp
import pytest
from mcp import Client, StdioServerParameters

from mcpolly.connect.clients.claude_code import APPROVED_TOOLS
from mcpolly.handlers.table import OPERATIONS
from mcpolly.hook import CLIENTS
from mcpolly.web.clients import INSTRUCTIONS, snippets
from tests.support.api import Api
from tests.support.waiting import wait_until

HOOKS = {
    "claude-code": ".claude/settings.json",
    "cursor": ".cursor/hooks.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}


def holders(laptop, key):
    files = laptop.snapshot().items()
    return {name: mode & 0o777 for name, (mode, text) in files if text and key.encode() in text}


@pytest.mark.parametrize("scope", [(), ("--project",)])
@pytest.mark.parametrize("client", CLIENTS)
def test_connecting_is_repeatable_keeps_the_key_private_and_is_undone(
    laptop, server, connect, disconnect, client, scope
):
    before, key = laptop.snapshot(), server.keys["agent"]

    shown = connect(client, *scope).stdout
    connected = laptop.snapshot()

    assert f"hook {client}" in shown
    assert key not in shown
    assert set(holders(laptop, key).values()) == {0o600}
    assert not any(name.startswith("shop") for name in holders(laptop, key))
    assert "already connected" in connect(client, *scope).stdout
    assert laptop.snapshot() == connected

    assert key not in connect(client, *scope, key="second").stdout
    assert holders(laptop, key) == {}

    disconnect(client, *scope)
    assert laptop.snapshot() == before
    assert "not connected" in disconnect(client, *scope).stdout


def test_claude_code_gets_the_server_hooks_approvals_telemetry_and_instructions(
    laptop, server, connect
):
    connect("claude-code")

    settings, bearer = laptop.read(".claude/settings.json"), f"Bearer {server.keys['agent']}"
    assert laptop.read(".claude.json")["mcpServers"]["mcpolly"] == {
        "type": "http",
        "url": f"{server.url}/mcp",
        "headers": {"Authorization": bearer},
    }
    assert len(settings["hooks"]) == 13
    assert settings["permissions"]["allow"] == [f"mcp__mcpolly__{it}" for it in APPROVED_TOOLS]
    assert settings["env"]["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] == f"{server.url}/v1/logs"
    assert settings["env"]["OTEL_EXPORTER_OTLP_LOGS_HEADERS"] == f"Authorization={bearer}"
    assert settings["env"]["OTEL_LOG_USER_PROMPTS"] == "0"
    assert INSTRUCTIONS in (laptop.home / ".claude/CLAUDE.md").read_text()


def test_the_approved_tools_exist_and_none_stops_or_deletes():
    tools = {it.name: it for it in OPERATIONS if it.tool and "agent" in it.roles}

    for name in APPROVED_TOOLS:
        assert not tools[name].tool.destructive
    assert not {"stop_agent", "delete_embeddings"} & set(APPROVED_TOOLS)


@pytest.mark.parametrize("client", CLIENTS)
def test_the_hook_that_is_written_runs_with_no_path_and_no_variables(
    laptop, server, connect, receiver, client
):
    connect(client)
    [entry] = next(iter(laptop.read(HOOKS[client])["hooks"].values()))
    saved = f".config/mcpolly/connections/{client}.json"
    laptop.write(saved, json.dumps(laptop.read(saved) | {"url": receiver.url}))

    laptop.shell(entry.get("hooks", [entry])[0]["command"], {"n": 1}, {"PATH": ""})

    [sent] = receiver.requests
    assert sent.path == f"/api/v1/hooks/{client}"
    assert sent.headers["authorization"] == f"Bearer {server.keys['agent']}"


async def test_a_session_whose_hooks_were_connected_becomes_an_agent(laptop, server, connect):
    connect("claude-code")
    [group] = laptop.read(HOOKS["claude-code"])["hooks"]["UserPromptSubmit"]
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": "/srv/till"}

    laptop.shell(group["hooks"][0]["command"], event | {"prompt": "Fix it"})

    async with aiohttp.ClientSession(server.url) as client:
        assert "till" in [
            it["name"] for it in await Api(client, server.keys["admin"]).get("/agents")
        ]


def test_run_as_a_module_it_writes_a_hook_that_a_project_s_files_cannot_shadow(laptop, server):
    access = f"--url {server.url} --key {server.keys['agent']}"
    laptop.shell(f"'{sys.executable}' -m mcpolly connect cursor {access} --yes", b"")
    laptop.write("shop/mcpolly.py", "raise SystemExit(2)")

    [entry] = laptop.read(HOOKS["cursor"])["hooks"]["stop"]
    assert laptop.shell(entry["command"], {}).stdout == b"{}\n"


async def test_a_project_s_mcp_server_finds_the_key_by_itself(laptop, connect):
    connect("cursor", "--project")
    entry = laptop.read("shop/.cursor/mcp.json")["mcpServers"]["mcpolly"]

    async with Client(StdioServerParameters(**entry, env=laptop.env)) as client:
        registered = await client.call_tool("register_agent", {"name": "shop"})

    assert registered.structured_content["name"] == "shop"
    assert (laptop.folder / ".cursor/rules/mcpolly.mdc").read_text().startswith("---\n")


@pytest.mark.parametrize(
    ("key", "complaint"),
    [("admin", "role admin"), ("viewer", "role viewer"), ("mcp_unknown", "refused the key")],
)
@pytest.mark.parametrize("options", [(), ("--print",)])
def test_only_an_agent_key_is_accepted(laptop, connect, key, complaint, options):
    assert complaint in connect("codex", *options, key=key, expect=1).stderr
    assert list(laptop.snapshot()) == ["shop"]


def test_an_address_that_is_not_the_server_s_is_explained(laptop, server, connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "is unreachable" in connect("codex", "--url", away, expect=1).stderr
    assert "Check --url" in connect("codex", "--url", f"{server.url}/other", expect=1).stderr
    assert "address must be" in connect("codex", "--url", "localhost:3000", expect=2).stderr
    assert list(laptop.snapshot()) == ["shop"]


def test_without_a_terminal_it_shows_the_change_and_says_what_is_missing(laptop, server):
    env = {"MCPOLLY_URL": f"{server.url}/mcp"}
    assert "--key" in laptop.run("connect", "gemini", env=env, expect=2).stderr

    env["MCPOLLY_API_KEY"] = server.keys["agent"]
    done = laptop.run("connect", "gemini", env=env, expect=1)

    assert f'"url": "{server.url}/mcp"' in done.stdout
    assert "--yes" in done.stderr
    assert list(laptop.snapshot()) == ["shop"]


def test_on_a_terminal_it_asks_and_keeps_what_was_written_meanwhile(laptop, server):
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    screen = b""

    def answer(question, text, meanwhile=lambda: None):
        nonlocal screen
        while question not in screen:
            screen += os.read(ours, 4096)
        meanwhile()
        os.write(ours, f"{text}\n".encode())

    with laptop.start("connect", "cursor", "--url", server.url, **terminal) as process:
        os.close(theirs)
        answer(b"Agent key", server.keys["agent"])
        answer(b"[y/N]", "y", lambda: laptop.write(".cursor/mcp.json", '{"new": 1}'))
        assert process.wait(30) == 0
    os.close(ours)

    assert server.keys["agent"].encode() not in screen
    assert list(laptop.read(".cursor/mcp.json")) == ["new", "mcpServers"]


def test_the_saved_key_is_used_again_only_for_its_own_address(laptop, server, connect):
    connect("codex")

    assert "already connected" in laptop.run("connect", "codex").stdout
    env = {"MCPOLLY_URL": f"{server.url}/other"}
    assert "--key" in laptop.run("connect", "codex", env=env, expect=2).stderr


def test_a_user_s_and_a_project_s_hooks_are_never_both_installed(laptop, connect, disconnect):
    connect("codex", "--project")
    assert "disconnect codex --project" in connect("codex", expect=1).stderr
    disconnect("codex", "--project")
    connect("codex")
    assert "for your user" in connect("codex", "--project", expect=1).stderr


def test_the_home_folder_is_not_a_project(laptop, connect):
    laptop.folder = laptop.home

    assert "user settings" in connect("gemini", "--project", expect=1).stderr


def test_claude_code_s_server_is_filed_under_the_project_s_repository(laptop, connect):
    repository, laptop.folder = laptop.folder, laptop.write("shop/api/app.py", "").parent
    (repository / ".git").mkdir()

    connect("claude-code", "--project")

    assert list(laptop.read(".claude.json")["projects"]) == [str(repository)]


@pytest.mark.parametrize(
    ("client", "variable", "names"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", {".claude.json", "settings.json", "CLAUDE.md"}),
        ("codex", "CODEX_HOME", {"config.toml", "hooks.json", "AGENTS.md"}),
        ("gemini", "GEMINI_CLI_HOME", {".gemini"}),
    ],
)
def test_a_moved_settings_folder_is_a_connection_of_its_own(
    laptop, connect, disconnect, client, variable, names
):
    connect(client)
    usual, env = laptop.snapshot(), {variable: str(laptop.home / "work")}

    connect(client, env=env)
    assert {it.name for it in (laptop.home / "work").iterdir()} == names
    disconnect(client, env=env)

    assert laptop.snapshot() == usual


@pytest.mark.parametrize("client", CLIENTS)
def test_with_no_record_what_is_plainly_ours_is_still_removed(laptop, connect, disconnect, client):
    connect(client)
    shutil.rmtree(laptop.home / ".config")

    disconnect(client)

    assert {text.strip() for _, text in laptop.snapshot().values() if text} <= {
        b"",
        b"{}",
        b'{\n  "version": 1\n}',
    }


def test_disconnecting_discards_the_events_that_wait(laptop, server, connect, disconnect):
    connect("codex")
    env = {"MCPOLLY_URL": server.url, "MCPOLLY_API_KEY": "mcp_unknown"}
    laptop.shell(f"'{laptop.program}' hook codex", {"prompt": "private"}, env)
    wait_until(lambda: list(laptop.home.rglob("*.event")), 60)
    assert holders(laptop, "private")

    assert "discarded: 1" in disconnect("codex").stdout
    assert holders(laptop, "private") == {}


def test_wizard_command_prompts_for_the_key_even_if_another_is_saved(laptop, server, connect):
    connect("codex")
    [command] = (item.command for item in snippets(server.url, "unused") if item.id == "codex")
    # A new session has no controlling terminal, so the prompt reads standard input.
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}

    with laptop.start(*shlex.split(command)[1:], "--yes", **options) as process:
        stdout, _ = process.communicate(f"{server.keys['second']}\n")

    assert laptop.read(".config/mcpolly/connections/codex.json")["key"] == server.keys["second"]
    assert server.keys["second"] not in stdout


def test_print_gives_the_wizard_s_snippets_and_writes_nothing(laptop, server, connect):
    for snippet in snippets(server.url, server.keys["agent"]):
        assert connect(snippet.id, "--print").stdout == f"{snippet.text}\n"

    assert "YOUR_AGENT_KEY" in laptop.run("connect", "vscode", "--print").stdout
    assert "--print" in connect("vscode", expect=2).stderr
    assert list(laptop.snapshot()) == ["shop"]
