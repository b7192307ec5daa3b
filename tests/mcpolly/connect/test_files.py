"""Settings as people keep them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpolly import jsonc
from mcpolly.connect import files
from mcpolly.connect.document import Document

GEMINI, CODEX, CLAUDE = ".gemini/settings.json", ".codex/config.toml", ".claude/settings.json"
COMMENTED = """\
// My settings
{
    "theme": "dark // not a comment", /* "hooks": {}, */
    "mcpServers": {
        "github": {"url": "https://example.org/mcp", "args": ["a", "b",],}, // 内部
    },
    "hooks": {
        "BeforeTool": [{"matcher": "write", "hooks": [{"type": "command", "command": "lint"}]}],
        "AfterTool": [
            // none yet
        ]
    } // last
}
"""
TOML = """\
# My settings
model = "gpt-5.5"  # the usual

[mcp_servers.github]
command = "gh"

# How it looks
[tui]
theme = "dark"
"""
JSON_FORMS = {
    "comments": COMMENTED,
    "bom and crlf": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "mixed line ends": COMMENTED.replace("\n", "\r\n", 4),
    "tabs": COMMENTED.replace("    ", "\t"),
    "latin-1": COMMENTED.replace("内部", "é").encode("latin-1"),
    "one line": '{"mcpServers":{"github":{"url":"x"}},"hooks":{ }}',
    "set up by hand": '{"mcpServers": {"mcpolly":  {"url": "old"}}, "hooks": null}',
    "telemetry off": '{"telemetry": {"enabled": false, "logPrompts": true}}',
    "empty": "",
    "only a comment": "// nothing yet",
}
TOML_FORMS = {
    "comments": TOML,
    "bom and crlf": "\ufeff" + TOML.replace("\n", "\r\n"),
    "no last newline": TOML.strip(),
    "dotted": 'mcp_servers.github.command = "gh"\notel.environment = "dev"\nmodel = "m"\n',
    "inline": 'mcp_servers = { github = { command = "gh" } }\notel = { environment = "dev" }\n',
    "scattered": TOML + '[mcp_servers.docs]\nurl = "x"\n[otel.trace_exporter.otlp-grpc]\na = 1\n',
    "set up by hand": TOML.replace("github", "mcpolly"),
    "telemetry off": '[otel]\nexporter = "none" # for now\nlog_user_prompt = true\n' + TOML,
}
FORMS = [
    *(pytest.param("gemini", GEMINI, it, id=f"json, {name}") for name, it in JSON_FORMS.items()),
    *(pytest.param("codex", CODEX, it, id=f"toml, {name}") for name, it in TOML_FORMS.items()),
]


def parsed(path):
    return Document(path, files.read(path).text).get()


def comments(path):
    lines = path.read_bytes().splitlines()
    return [it[it.index(mark) :] for it in lines for mark in (b"// ", b"# ") if mark in it]


@pytest.mark.parametrize(("client", "name", "text"), FORMS)
def test_a_file_keeps_all_that_it_had_and_comes_back_exactly(
    laptop, server, connect, disconnect, client, name, text
):
    path = laptop.write(name, text)
    before, had, remarks = laptop.snapshot(), parsed(path), comments(path)

    connect(client)

    has, servers = parsed(path), "mcpServers" if client == "gemini" else "mcp_servers"
    assert has[servers].pop("mcpolly")["url"] == f"{server.url}/mcp"
    assert has[servers] == {k: v for k, v in had.get(servers, {}).items() if k != "mcpolly"}
    for key in had.keys() - {servers, "hooks", "telemetry", "otel"}:
        assert has[key] == had[key]
    # Gemini CLI's endpoint has the key between the scheme and the host.
    assert server.url.removeprefix("http://") in json.dumps(has.get("otel") or has["telemetry"])
    assert comments(path) == remarks
    assert "already connected" in connect(client).stdout
    disconnect(client)
    assert laptop.snapshot() == before


@pytest.mark.parametrize(("client", "name", "text"), FORMS)
def test_a_file_that_was_edited_since_keeps_the_edit(
    laptop, connect, disconnect, client, name, text
):
    path = laptop.write(name, text)
    had, remarks = parsed(path), comments(path)
    connect(client)
    if client == "gemini":
        path.write_bytes(path.read_bytes().replace(b"{", b'{"later": {},', 1))
    else:
        path.write_bytes(path.read_bytes() + b"\n# Mine\n[later]\n")
        remarks.append(b"# Mine")

    disconnect(client)

    assert parsed(path) == {k: v for k, v in had.items() if v is not None} | {"later": {}}
    assert comments(path) == remarks


def test_line_ends_and_a_byte_order_mark_carry_over_to_what_is_added(laptop, connect):
    path = laptop.write(GEMINI, JSON_FORMS["bom and crlf"])

    connect("gemini")

    assert path.read_bytes().startswith(b"\xef\xbb\xbf// My")
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    assert b'\r\n        "mcpolly": {\r\n            "type"' in path.read_bytes()


def test_other_hooks_stay_and_an_older_one_of_ours_goes(laptop, connect, disconnect):
    lint, old = {"command": "lint"}, {"command": "/old/bin/mcpolly hook claude-code"}
    allowed = ["Bash(ls)", "mcp__mcpolly__post_status"]
    settings = {"hooks": {"Stop": [{"hooks": [old, lint]}]}, "permissions": {"allow": allowed}}
    laptop.write(CLAUDE, json.dumps(settings))

    connect("claude-code")
    settings = laptop.read(CLAUDE)
    theirs, ours = settings["hooks"]["Stop"]
    assert theirs == {"hooks": [lint]}
    ours["hooks"][0]["timeout"] = 9
    ours["hooks"].append({"command": "chime"})
    laptop.write(CLAUDE, json.dumps(settings))
    disconnect("claude-code")

    assert laptop.read(CLAUDE) == {
        "hooks": {"Stop": [theirs, {"hooks": [{"command": "chime"}]}]},
        "permissions": {"allow": allowed},
    }


def test_instructions_are_added_and_taken_from_between_a_user_s_own(laptop, connect, disconnect):
    path = laptop.write(".codex/AGENTS.override.md", "# Mine\n")
    connect("codex")
    path.write_text(path.read_text() + "\nBe brief.\n")

    assert "register_agent" in path.read_text()
    assert "already connected" in connect("codex").stdout
    disconnect("codex")
    assert path.read_text() == "# Mine\n\nBe brief.\n"


@pytest.mark.parametrize(
    ("client", "name", "text", "env"),
    [
        ("claude-code", CLAUDE, '{"env": {"OTEL_METRICS_EXPORTER": "otlp"}}', {}),
        ("claude-code", CLAUDE, '{"otelHeadersHelper": "headers.sh"}', {}),
        ("claude-code", CLAUDE, "{}", {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4317"}),
        ("codex", CODEX, '[otel.exporter.otlp-grpc]\nendpoint = "http://localhost:4317"\n', {}),
        ("gemini", GEMINI, '{"telemetry": {"enabled": true, "target": "gcp"}}', {}),
        ("gemini", GEMINI, "{}", {"GEMINI_TELEMETRY_OTLP_ENDPOINT": "http://localhost:4317"}),
    ],
)
def test_telemetry_that_goes_elsewhere_is_left_alone(laptop, connect, client, name, text, env):
    laptop.write(name, text)
    had = laptop.read(name)

    assert "Telemetry is left alone" in connect(client, env=env).stdout

    for key in ("env", "otel", "telemetry"):
        assert laptop.read(name).get(key) == had.get(key)


def test_a_link_into_dotfiles_stays_a_link_and_is_warned_about(laptop, connect, disconnect):
    target = laptop.write("dotfiles/gemini.json", COMMENTED)
    laptop.write("dotfiles/.git/HEAD", "")
    (laptop.home / ".gemini").mkdir()
    (laptop.home / GEMINI).symlink_to(target)
    before = laptop.snapshot()

    assert "Do not commit it" in connect("gemini").stdout
    assert (laptop.home / GEMINI).is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    disconnect("gemini")
    assert laptop.snapshot() == before


def test_the_diff_shows_no_neighbouring_secret(laptop, connect):
    laptop.write(
        ".cursor/mcp.json", '{"mcpServers": {"db": {"env": {"PASSWORD": "hunter2hunter"}}}}'
    )

    assert "hunter2" not in connect("cursor").stdout


@pytest.mark.parametrize(
    ("client", "name", "text", "complaint"),
    [
        ("claude-code", CLAUDE, '{\n// a\n"a": 1\n"b": 2}', "line 4"),
        ("claude-code", CLAUDE, "[]", "does not hold an object"),
        ("claude-code", CLAUDE, '{"hooks": []}', "hooks that is not an object"),
        ("claude-code", CLAUDE, '{"permissions": {"allow": "all"}}', "not a list"),
        ("claude-code", CLAUDE, "{}".encode("utf-16"), "Save it as UTF-8"),
        ("codex", CODEX, "model = \n", "line 1"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_changes(
    laptop, connect, client, name, text, complaint
):
    path = laptop.write(name, text)
    before = laptop.snapshot()

    said = connect(client, expect=1).stderr

    assert str(path) in said
    assert complaint in said
    assert laptop.snapshot() == before


def test_a_read_only_file_is_not_replaced(laptop, connect):
    laptop.write(".claude/CLAUDE.md", "# Mine\n").chmod(0o444)
    before = laptop.snapshot()

    assert "CLAUDE.md is read-only" in connect("claude-code", expect=1).stderr
    assert laptop.snapshot() == before


def test_a_write_that_fails_takes_back_the_earlier_ones(tmp_path):
    first, old = tmp_path / "first", files.Content("old", 0o644)
    first.write_text("old")
    new = files.Content("new", 0o600)
    changes = [files.Change(first, old, new), files.Change(first / "within", files.Content(), new)]

    with pytest.raises(files.Trouble, match="cannot be written"):
        files.carry_out(changes)
    assert files.read(first) == old


GAPS = st.sampled_from(["", " ", "\n", "\n  ", ' // , ] } "\n', "/* , { */"])


@st.composite
def untidy(draw, value):
    if not isinstance(value, dict | list):
        return json.dumps(value)
    names = [f"{json.dumps(it)}{draw(GAPS)}:" if type(value) is dict else "" for it in value]
    items = value.values() if type(value) is dict else value
    members = [
        f"{draw(GAPS)}{name}{draw(GAPS)}{draw(untidy(it))}{draw(GAPS)}"
        for name, it in zip(names, items, strict=True)
    ]
    inside = ",".join(members) + draw(st.sampled_from(["", ","] if value else [""])) + draw(GAPS)
    return f"{{{inside}}}" if type(value) is dict else f"[{inside}]"


SAMPLE = {"a": {}, "b": {"c": ["//", 1, {"d": ",]"}], "e": []}, "f": 'x\\"'}


@given(untidy(SAMPLE), st.sampled_from([["a", "n"], ["b", "c"], ["b", "e"], ["b", "n"], ["n"]]))
def test_any_layout_of_json_takes_an_addition_and_gives_it_back(text, keys):
    document = Document(Path("settings.json"), text)

    document.add(keys, {"new": [1]})
    assert document.get(*keys)[-1] == {"new": [1]}
    document.undo(document.steps)

    assert document.get() == SAMPLE
    assert [document.text.count(it) for it in ("// ,", "/*")] == [
        text.count(it) for it in ("// ,", "/*")
    ]


@given(untidy(SAMPLE), st.integers(0, 2))
def test_any_layout_of_json_gives_up_any_member(text, index):
    left = [it for place, it in enumerate(SAMPLE["b"]["c"]) if place != index]

    assert jsonc.parse(jsonc.remove(text, ["b", "c", index]))["b"]["c"] == left
