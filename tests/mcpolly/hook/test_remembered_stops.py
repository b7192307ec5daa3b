"""The hook remembers a stop, and denies by itself until the server reports a resume."""

import json
import os
import shutil
import subprocess
import time

import pytest

from tests.support.hooks import UNPARSABLE_VALUES
from tests.support.receiver import HANG
from tests.support.waiting import wait_until

AGENT_ID = "0b0e7c1a-52d4-5c7e-9a43-6f1d2c3b4a59"
SERVER_HALT = {"continue": False, "stopReason": "From the server"}
SESSION_STOPPED = 200, {"MCPolly-Stop": f"session; agent={AGENT_ID}"}, json.dumps(SERVER_HALT)
SUBAGENT_STOPPED = 200, {"MCPolly-Stop": "subagent; agent=child"}, json.dumps(SERVER_HALT)
NOT_STOPPED = 200, {"MCPolly-Stop": "none"}, "{}"
TOOL_START = {"session_id": "s1", "hook_event_name": "PreToolUse", "tool_name": "Bash"}


@pytest.fixture
def send(hook, receiver, laptop):
    """Run the hook once, with an empty spool, against a server that gives `response`."""

    def send_event(response, payload=TOOL_START, client="claude-code", **env):
        shutil.rmtree(laptop.home / ".local/state/mcpolly/spool", ignore_errors=True)
        receiver.script.clear()
        receiver.script.append(response)
        return hook(payload, client, **env)

    return send_event


@pytest.fixture
def stops(laptop):
    from mcpolly.hook import stops

    return stops


def is_denial(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


@pytest.mark.parametrize("response", [400, 401, 413, 429, 500, 503, HANG, (200, {}, "<html>")])
def test_stopped_session_is_denied_when_the_server_fails(send, receiver, laptop, response):
    assert send(SESSION_STOPPED) == SERVER_HALT

    reply = send(response)

    assert is_denial(reply)
    assert reply["continue"] is False
    for text in ("unreachable", f"{receiver.url}/agents/{AGENT_ID}", f"mcpolly resume {AGENT_ID}"):
        assert text in reply["stopReason"]
    [spooled_file] = laptop.home.rglob("*.event")
    assert json.loads(spooled_file.read_text())["mcpolly_denied"] is True


@pytest.mark.parametrize(
    ("client", "payload", "expected_key"),
    [
        ("codex", TOOL_START, "hookSpecificOutput"),
        ("gemini", {"session_id": "s1", "hook_event_name": "BeforeTool"}, "stopReason"),
        ("cursor", {"conversation_id": "s1", "hook_event_name": "preToolUse"}, "user_message"),
    ],
)
def test_denial_has_the_format_of_its_client(send, client, payload, expected_key):
    send(SESSION_STOPPED, payload, client)

    assert f"mcpolly resume {AGENT_ID}" in str(send(503, payload, client).get(expected_key))


def test_event_that_cannot_be_halted_is_spooled_as_not_denied(send, laptop):
    send(SESSION_STOPPED)

    assert send(503, TOOL_START | {"hook_event_name": "Stop"}) == {}
    [spooled_file] = laptop.home.rglob("*.event")
    assert "mcpolly_denied" not in json.loads(spooled_file.read_text())


def test_session_stop_covers_its_subagents_and_no_other_session(send):
    send(SESSION_STOPPED)

    assert is_denial(send(503, TOOL_START | {"agent_id": "sub1"}))
    assert send(503, TOOL_START | {"session_id": "s2"}) == {}


def test_subagent_stop_covers_only_that_subagent(send):
    send(SUBAGENT_STOPPED, TOOL_START | {"agent_id": "sub1"})
    send(NOT_STOPPED)

    assert is_denial(send(503, TOOL_START | {"agent_id": "sub1"}))
    assert send(503, TOOL_START | {"agent_id": "sub2"}) == {}
    assert send(503) == {}


def test_cursor_subagent_start_is_denied_by_the_stop_of_its_parent(send):
    send(SESSION_STOPPED, {"conversation_id": "s1", "hook_event_name": "stop"}, "cursor")
    ids = {"conversation_id": "c2", "parent_conversation_id": "s1", "subagent_id": "sub1"}

    reply = send(503, ids | {"hook_event_name": "subagentStart"}, "cursor")

    assert reply.get("permission") == "deny"


def test_stop_is_forgotten_only_on_a_live_none_for_the_same_session_and_key(send):
    send(SESSION_STOPPED)
    assert is_denial(send((200, {}, "{}")))
    assert is_denial(send(NOT_STOPPED, MCPOLLY_API_KEY="mcp_other"))
    assert send(NOT_STOPPED, TOOL_START | {"session_id": "s2"}) == {}
    assert is_denial(send(503))

    assert send(NOT_STOPPED) == {}
    assert send(503) == {}


def test_denial_after_a_live_reply_is_reported_to_the_server(send, hook, receiver):
    send(SESSION_STOPPED)

    assert is_denial(send(NOT_STOPPED, MCPOLLY_API_KEY="mcp_other"))

    def is_denial_reported():
        # If a background process has spooled the event, only a later hook sends it.
        hook(TOOL_START | {"session_id": "s2"})
        return any(b"mcpolly_denied" in request.body for request in receiver.requests)

    wait_until(is_denial_reported)


def test_rejection_prints_the_error_of_the_server(send, hook):
    send((403, {}, json.dumps({"error": "Run `mcpolly keys update`.\x1b[2J"})))

    assert "HTTP 403" in hook.stderr
    assert "Run `mcpolly keys update`." in hook.stderr
    assert "\x1b" not in hook.stderr


def test_rotated_key_that_receives_the_same_stop_can_lift_it(send):
    send(SESSION_STOPPED)
    send(SESSION_STOPPED, MCPOLLY_API_KEY="mcp_rotated")

    assert send(NOT_STOPPED, MCPOLLY_API_KEY="mcp_rotated") == {}


def test_reply_to_a_spooled_event_does_not_lift_the_stop(send, hook, receiver):
    send(SESSION_STOPPED)
    send(503)
    receiver.script.extend([NOT_STOPPED, 503])

    assert is_denial(hook(TOOL_START))


@pytest.mark.parametrize("kind", UNPARSABLE_VALUES)
def test_stopped_session_is_denied_when_the_payload_is_too_large_to_parse(send, kind):
    send(SESSION_STOPPED)
    payload = b'{"session_id": "s1", "tool_input": %b, "hook_event_name": "PreToolUse"}'

    assert is_denial(send(503, payload % UNPARSABLE_VALUES[kind]()))


def test_stopped_session_is_denied_when_the_payload_arrives_late(send, laptop, receiver):
    send(SESSION_STOPPED)
    receiver.script.append(503)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with laptop.start("hook", "claude-code", **pipes) as process:
        # The delay is the condition under test: it exceeds the hook's deadline for the server.
        time.sleep(1.1)
        stdout, _ = process.communicate(json.dumps(TOOL_START))

    assert is_denial(json.loads(stdout))


def test_stopped_session_is_denied_when_the_hook_runs_out_of_time(send, laptop):
    send(SESSION_STOPPED)
    stall = "import time; time.time_ns = lambda: time.sleep(60)"
    directory = laptop.write("stall/sitecustomize.py", stall).parent

    assert "timed out" in send(503, PYTHONPATH=str(directory)).get("stopReason", "")


def test_stopped_session_is_denied_when_the_connection_file_is_missing(send):
    send(SESSION_STOPPED)

    assert is_denial(send(503, MCPOLLY_API_KEY=""))


def test_disconnect_clears_the_stop(send, laptop):
    send(SESSION_STOPPED)

    assert "cleared: 1" in laptop.run("disconnect", "claude-code", "--yes").stdout
    assert send(503) == {}


def test_repeated_stop_is_one_private_file_without_the_key(send, laptop):
    send(SESSION_STOPPED)
    send(SESSION_STOPPED)

    [path] = laptop.home.glob(".local/state/mcpolly/stops/*/*")
    assert [item.stat().st_mode & 0o777 for item in (path.parent, path)] == [0o700, 0o600]
    assert "mcp_key" not in path.name + path.read_text()


@pytest.mark.parametrize("earlier_stop_count", [0, 1])
def test_older_none_that_is_applied_late_keeps_a_newer_stop(stops, earlier_stop_count):
    store, sender = stops.StopStore("codex"), stops.Sender("s1", "")
    for _ in range(earlier_stop_count):
        store.apply_header("session; agent=a", sender, "key", [])
    stops_before_older_request = store.find_stops(sender)

    store.apply_header("session; agent=a", sender, "key", store.find_stops(sender))
    store.apply_header("none", sender, "key", stops_before_older_request)

    assert [stop.agent_id for stop in store.find_stops(sender)] == ["a"]


def test_full_store_evicts_the_least_recently_used_stop(stops, monkeypatch):
    monkeypatch.setattr(stops, "MAX_STOP_COUNT", 2)
    store = stops.StopStore("codex")
    senders = [stops.Sender(f"s{index}", "") for index in range(3)]
    for sender in senders[:2]:
        store.apply_header("session; agent=a", sender, "key", [])
    for path in store.list_paths(excluded_keys=[]):
        os.utime(path, (0, 0))
    store.mark_used(store.find_stops(senders[0])[0])

    store.apply_header("session; agent=a", senders[2], "key", [])

    assert [len(store.find_stops(sender)) for sender in senders] == [1, 0, 1]


@pytest.mark.parametrize("header", ["", "paused", "session; agent=../../x", "session"])
def test_malformed_header_changes_nothing(stops, header):
    store, sender = stops.StopStore("codex"), stops.Sender("s1", "")
    store.apply_header("session; agent=a", sender, "key", [])
    earlier_stops = store.find_stops(sender)

    store.apply_header(header, sender, "key", earlier_stops)

    assert store.find_stops(sender) == earlier_stops


def test_disconnecting_one_project_keeps_the_stop_of_another_connection(send, laptop, receiver):
    record = {"url": receiver.url, "key": "mcp_key", "client": "claude-code", "folder": "/"}
    record |= {"project": "/other", "files": [], "made_folders": []}
    laptop.write(".config/mcpolly/connections/claude-code-other.json", json.dumps(record))
    send(SESSION_STOPPED)

    laptop.run("disconnect", "claude-code", "--project", "--yes")

    assert is_denial(send(503))
