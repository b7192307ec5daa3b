import json
import subprocess
import sys
from pathlib import Path

import pytest

from mcpolly.handlers.assistant.setup import UNCONFIGURED, ModelChoice
from mcpolly.model_choice import choose_model
from mcpolly.tool_servers import read_servers

EXAMPLE = Path(__file__).parents[2] / "deploy" / "mcp-servers.json"


@pytest.mark.parametrize(
    ("setting", "variables", "chosen"),
    [
        (None, {"GEMINI_API_KEY": "a\n"}, ModelChoice("google", "gemini-4-hydrogen", "a")),
        (
            "gemini-x",
            {"GEMINI_API_KEY": "a", "GOOGLE_API_KEY": "b"},
            ModelChoice("google", "gemini-x", "b"),
        ),
        (
            "ollama:qwen3:8b",
            {},
            ModelChoice("ollama", "qwen3:8b", None, "http://localhost:11434/v1"),
        ),
        (
            "openai:m",
            {"OPENAI_BASE_URL": "http://h/v1"},
            ModelChoice("openai", "m", None, "http://h/v1"),
        ),
        (None, {"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b"}, UNCONFIGURED),
        ("claude-x", {}, "Set ANTHROPIC_API_KEY, and restart the server."),
    ],
)
def test_the_model_is_chosen_or_what_to_set_is_said(setting, variables, chosen):
    assert choose_model(setting, None, variables) == chosen


def test_a_model_without_a_provider_is_not_guessed():
    assert "provider:model" in choose_model("qwen3:8b", None, {"GEMINI_API_KEY": "a"})


def test_the_example_needs_its_token_and_keeps_it_off_the_command_line():
    [unset] = read_servers(EXAMPLE, {})
    [github] = read_servers(EXAMPLE, {"GITHUB_PERSONAL_ACCESS_TOKEN": "t0ken"})

    assert unset.problem == "Set GITHUB_PERSONAL_ACCESS_TOKEN in the server's environment."
    assert (github.problem, github.allowed, github.secrets) == (None, {"issue_read"}, ["t0ken"])
    assert github.env["GITHUB_PERSONAL_ACCESS_TOKEN"] == "t0ken"
    assert "t0ken" not in " ".join(github.command)


def test_a_file_is_read_as_people_keep_it_and_a_fault_spoils_one_server(tmp_path):
    text = """\ufeff{"mcpServers": {\r
        // As Cursor and Claude Code write variables.\r
        "web": {"type": "http", "url": "${BASE:-http://h}/mcp", "headers": {"A": "${env:KEY}"},},\r
        "off": {"command": "x", "disabled": true},\r
        "bad": {"command": "x", "args": "one"},\r
        "empty": {}\r
    }}"""
    (path := tmp_path / "mcp.json").write_text(text)

    web, bad, empty = read_servers(path, {"KEY": "k"})

    assert (web.url, web.headers, web.problem) == ("http://h/mcp", {"A": "k"}, None)
    assert bad.problem == "args: Input should be a valid list."
    assert "either a command" in empty.problem


@pytest.mark.parametrize(
    ("content", "said"), [(None, "cannot be read"), ("{", "is not JSON"), ("[]", '"mcpServers"')]
)
def test_a_file_that_is_no_use_says_why(tmp_path, content, said):
    if content:
        (tmp_path / "mcp.json").write_text(content)

    assert said in read_servers(tmp_path / "mcp.json", {})[0].problem


def test_a_server_imports_no_model_s_library_until_it_is_asked():
    code = "import sys, mcpolly.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "mcpolly.handlers.assistant.asking" in loaded
    assert not {"pydantic_ai", "google.genai", "openai", "anthropic"} & set(loaded)


def test_secrets_are_told_from_other_values_and_home_is_known(tmp_path):
    env = {"ORG": "${ORG}", "DB": "hunter2hunter2xyz", "API_KEY": "plain-word", "DEBUG": True}
    entry = {"command": "~/bin/x", "args": ["${userHome}"], "env": env, "cwd": None, "url": None}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"x": entry}}))

    [server] = read_servers(path, {"ORG": "acme-corp", "HOME": "/home/user1234"})

    assert server.secrets == ["hunter2hunter2xyz", "plain-word"]
    assert server.command == ["/home/user1234/bin/x", "/home/user1234"]
    assert server.env["DEBUG"] == "true"
