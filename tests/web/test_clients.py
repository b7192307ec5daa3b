import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from mcpolly.web.clients import INSTRUCTIONS, snippets
from tests.support.processes import need


def test_each_snippet_parses_and_holds_the_address_and_key():
    made = {it.client: it.text for it in snippets("https://example.org/it's", "mcp_key")}
    url, headers = "https://example.org/it's/mcp", {"Authorization": "Bearer mcp_key"}

    assert json.loads(made["Cursor"])["mcpServers"]["mcpolly"] == {"url": url, "headers": headers}
    assert json.loads(made["VS Code"])["servers"]["mcpolly"]["type"] == "http"
    assert json.loads(made["Gemini CLI"])["mcpServers"]["mcpolly"]["url"] == url
    assert tomllib.loads(made["Codex"])["mcp_servers"]["mcpolly"] == {
        "url": url,
        "http_headers": headers,
    }
    assert json.loads(made["OpenClaw"])["mcp"]["servers"]["mcpolly"] == {
        "transport": "streamable-http",
        "url": url,
        "headers": headers,
    }
    assert json.loads(made["stdio"])["mcpServers"]["mcpolly"]["env"]["MCPOLLY_API_KEY"] == "mcp_key"


def test_connect_commands_do_not_contain_the_key():
    commands = [snippet.command for snippet in snippets("http://h", "mcp_key") if snippet.command]

    assert len(commands) == 4
    assert "mcp_key" not in str(commands)


@pytest.mark.parametrize(("client", "program"), [("claude-code", "claude"), ("openhands",) * 2])
def test_shell_snippet_reads_the_key_from_standard_input(client, program):
    address = "https://example.org/it's"
    [text] = (snippet.text for snippet in snippets(address, "mcp_key") if snippet.id == client)
    script = f'{program}() {{ printf "%s\\n" "$@"; }}; {text}; echo "key=$key"'

    output = subprocess.check_output([need("bash"), "-c", script], input="mcp_typed\n", text=True)

    assert "mcp_key" not in text
    assert output.splitlines()[-5:] == [
        *("mcpolly", f"{address}/mcp", "--header", "Authorization: Bearer mcp_typed"),
        "key=",
    ]


@pytest.mark.parametrize("name", ["GLOBAL_CLAUDE.md", "mcpolly.mdc"])
def test_the_shipped_instructions_are_the_server_s(name):
    assert INSTRUCTIONS in (Path(__file__).parents[2] / "deploy" / name).read_text()
