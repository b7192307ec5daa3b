"""The spool holds no more than the server stores, and the server stores the same for it."""

import json
from collections import UserDict
from itertools import cycle

import pytest

from mcpolly.handlers.capture.clients import CLIENTS
from tests.support.captures import capture

TOKEN = "ghp_" + "aB3dE5gH7jK9" * 3
FILE_CONTENT = "first line\nsecond line\nprivate third line"
# These differ between any two replays on one server.
GENERATED_FIELDS = ("parent_id", "session_id", "idempotency", "call", "link", "replaces", "group")
GENERATED_FIELDS += ("shape", "reopens", "description_from")


def build_payloads(common, *payloads):
    return [common | {"hook_event_name": event} | fields for event, fields in payloads]


def build_edit(new_string):
    return {"tool_name": "Edit", "tool_input": {"file_path": "a.py", "new_string": new_string}}


def build_command(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}


CLAUDE_CODE_PAYLOADS = build_payloads(
    {"session_id": "s1", "cwd": "/home/dev/shop", "transcript_path": "/private"},
    ("UserPromptSubmit", {"prompt": f"{'word ' * 57}{TOKEN} {'word ' * 99} private"}),
    *[("PostToolUse", build_edit(FILE_CONTENT + suffix)) for suffix in "aaaabc"],
    ("PostToolUse", build_command("cat .env") | {"tool_response": {"error": "private"}}),
    ("PostToolUse", build_command(f"cat > a <<EOF\n{FILE_CONTENT}\nEOF")),
    ("PostToolUse", build_command(f"git push https://{TOKEN}@example.org")),
    ("PostToolUse", {"tool_name": "Query", "tool_input": {"limit": 7, "password": "private"}}),
    ("PostToolUse", {"tool_name": "Patch", "tool_input": "*** Add File: a.py\n+private"}),
    ("PostToolUseFailure", build_command("make") | {"error": FILE_CONTENT, "duration_ms": 4}),
    ("PostToolBatch", {"tool_calls": [7, {"tool_use_id": "t1", "tool_response": "private"}]}),
    ("SubagentStart", {"agent_id": "sub1", "agent_type": "Explore"}),
    (
        "PostToolUse",
        {"tool_response": {"agentId": "sub1", "agentType": "Explore", "status": "completed"}},
    ),
    ("StopFailure", {"error": "overloaded\nretry\nlater"}),
    ("StopFailure", {"error": "unknown", "error_details": f"bad token {TOKEN}"}),
)
CURSOR_PAYLOADS = build_payloads(
    {"conversation_id": "c1", "workspace_roots": ["/home/dev/shop"], "user_email": "private"},
    ("sessionStart", {}),
    ("beforeSubmitPrompt", {"prompt": f"Use {TOKEN}", "attachments": [FILE_CONTENT]}),
    ("preToolUse", build_command("ls") | {"tool_use_id": "t1"}),
    ("postToolUse", {"tool_use_id": "t1", "tool_output": FILE_CONTENT, "duration": 9}),
    ("postToolUseFailure", {"error_message": FILE_CONTENT, "failure_type": "timeout"}),
    ("subagentStart", {"subagent_id": "sub1", "subagent_type": "explore", "task": "Search"}),
    ("subagentStop", {"subagent_id": "sub1", "summary": "No match"}),
    ("stop", {"status": "error"}),
    ("sessionEnd", {}),
)
SCENARIOS = {
    "claude-code/hooks": capture("claude-code/hooks"),
    "claude-code/hooks-permission-prompt": capture("claude-code/hooks-permission-prompt"),
    "codex/hooks": capture("codex/hooks"),
    "gemini/hooks": capture("gemini/hooks"),
    "claude-code/edge-cases": CLAUDE_CODE_PAYLOADS,
    "cursor/edge-cases": CURSOR_PAYLOADS,
}


@pytest.fixture
def minimization():
    from mcpolly.hook import minimization

    return minimization


async def replay_payloads(api, client, payloads, id_suffix):
    """Post `payloads` as a new session, and return the events stored, without generated ids."""
    head = await api.head()
    for payload in payloads:
        id_fields = payload.keys() & {"session_id", "conversation_id", "agent_id"}
        text = json.dumps(payload)
        for name in id_fields | ({"agent_id"} if "sub1" in text else set()):
            old_id = payload.get(name, "sub1")
            text = text.replace(f'"{old_id}"', f'"{old_id}{id_suffix}"')
        await api.hook(json.loads(text), client)
    events = await api.get("/events", after=head, limit=1000)
    fields = [{"type": event["type"]} | event["data"] | (event["text"] or {}) for event in events]
    return [{name: row[name] for name in row if name not in GENERATED_FIELDS} for row in fields]


@pytest.mark.parametrize("is_spooled_pattern", [[True], [True, False], [False, True]], ids=str)
@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_minimized_payloads_store_the_same_events_as_the_originals(
    api, minimization, scenario, is_spooled_pattern
):
    client, payloads = scenario.partition("/")[0], SCENARIOS[scenario]
    mixed_payloads = [
        minimization.minimize_payload(client, payload, api.key) if is_spooled else payload
        for payload, is_spooled in zip(payloads, cycle(is_spooled_pattern))
    ]

    expected_events = await replay_payloads(api, client, payloads, "-live")

    assert len(expected_events) > 4
    assert await replay_payloads(api, client, mixed_payloads, "-spooled") == expected_events


@pytest.mark.parametrize("sender", ["claude-code", "cursor"])
@pytest.mark.parametrize("tool", ["register_agent", "post_status"])
async def test_minimized_report_merges_the_agent_that_it_names(api, minimization, sender, tool):
    agent_id = await api.register("checkout-fixer")
    event, output_field = {
        "claude-code": ("PostToolUse", "tool_response"),
        "cursor": ("postToolUse", "tool_output"),
    }[sender]
    payload = {
        "session_id": "s1",
        "hook_event_name": event,
        "tool_name": f"mcp__mcpolly__{tool}",
        "tool_input": {"agent_id": agent_id} if tool == "post_status" else {},
        output_field: [{"text": json.dumps({"id": agent_id})}],
    }

    await api.hook(minimization.minimize_payload(sender, payload, api.key), sender)

    assert [agent["session_id"] for agent in await api.get("/agents")] == ["s1"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_field_that_the_server_reads_survives_minimization(minimization, scenario):
    class RecordingPayload(UserDict):
        def __contains__(self, name):
            read_names.add(name)
            return super().__contains__(name)

    client, read_names = scenario.partition("/")[0], set()
    for payload in SCENARIOS[scenario]:
        CLIENTS[client].read_hook(RecordingPayload(payload))

    assert "hook_event_name" in read_names
    payload = {name: ["x"] for name in read_names}
    assert minimization.minimize_payload(client, payload, "key").keys() == read_names


@pytest.mark.parametrize("scenario", ["claude-code/edge-cases", "cursor/edge-cases"])
def test_minimized_payloads_hold_no_contents_outputs_or_secrets(minimization, scenario):
    client = scenario.partition("/")[0]

    minimized = [minimization.minimize_payload(client, item, "key") for item in SCENARIOS[scenario]]

    assert "private" not in str(minimized)
    assert TOKEN[:8] not in str(minimized)


def test_spool_holds_no_output_or_secret_when_the_server_is_away(hook, laptop, receiver):
    receiver.script.append(503)
    call = build_command(f"GITHUB_TOKEN={TOKEN} cat .env") | {"tool_response": "DB=private"}

    hook({"session_id": "s1", "hook_event_name": "PostToolUse"} | call)

    [spooled_text] = (path.read_text() for path in laptop.home.rglob("*.event"))
    assert "GITHUB_TOKEN=[REDACTED] cat .env" in spooled_text
    assert "private" not in spooled_text


def test_event_is_spooled_by_a_background_process_when_the_hook_has_no_time(hook, laptop, receiver):
    stall = """
import sys, time
def stall_import(event, arguments):
    if event == "import" and "minimization" in arguments[0] and "claude-code" in sys.argv:
        time.sleep(60)
sys.addaudithook(stall_import)
"""
    directory = laptop.write("stall/sitecustomize.py", stall).parent
    receiver.script.append(503)

    hook({"prompt": f"Use {TOKEN}"}, PYTHONPATH=str(directory))

    [spooled_file] = laptop.home.rglob("*.event")
    assert json.loads(spooled_file.read_text()) == {"prompt": "Use [REDACTED]"}
