import pytest

from mcpolly.events.times import MINUTE, SECOND, rfc3339
from tests.support.captures import Session, logs

SECRET = "ghp_" + "aB3dE6gH9" * 4


@pytest.fixture
def session(api):
    return Session(api)


async def test_two_sessions_in_one_project_are_two_agents(api):
    await Session(api, "s1").prompt()
    await Session(api, "s2", cwd="C:\\work\\shop\\").prompt()

    assert [it["name"] for it in await api.get("/agents")] == ["shop", "shop"]


async def test_a_turn_runs_then_waits_and_the_session_completes(session):
    states = []
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"):
        await session.send(event)
        states.append(await session.state())

    assert states == ["starting", "running", "waiting", "completed"]


async def test_the_end_of_a_permitted_tool_ends_the_wait(session):
    await session.before()
    await session.send("PermissionRequest", tool_name="Bash")
    assert await session.state() == "waiting"

    await session.after()

    assert await session.state() == "running"


async def test_telemetry_says_sooner_that_permission_was_given(api, session, clock):
    await session.before()
    await session.send("PermissionRequest", tool_name="Bash")
    clock.advance(5)
    allowed = {"event.name": "tool_decision", "session.id": "s1", "source": "user_temporary"}

    await api.export("logs", logs((clock.now, allowed)))

    assert await session.state() == "running"


async def test_a_turn_that_fails_is_an_error_and_the_session_ends_errored(session):
    await session.send("StopFailure", last_assistant_message="API Error: 400")
    await session.send("SessionEnd")

    agent = await session.agent()
    assert (agent["current_state"], agent["last_error_message"]) == ("errored", "API Error: 400")


async def test_a_call_is_timed_if_the_client_does_not_time_it(api, session, clock):
    await session.before()
    assert (await api.get("/fleet"))["rows"][0]["running_tool"] == "Bash: make"
    clock.advance(3)
    await session.after()

    [call] = await api.calls(await session.agent())
    assert call["duration_ms"] == pytest.approx(3000, abs=1)
    assert (await api.get("/fleet"))["rows"][0]["running_tool"] is None


async def test_a_long_tool_is_not_silence_but_quiet_after_it_is(session, reactors):
    await session.before()
    await reactors.wait(3600)
    assert await session.state() == "running"

    await session.after()
    await reactors.wait(610)

    assert await session.state() == "offline"


async def test_a_session_killed_during_a_tool_goes_offline_in_the_end(session, reactors):
    await session.before()

    await reactors.wait(7210)

    assert await session.state() == "offline"


@pytest.mark.parametrize(
    "payload",
    [
        {},
        {"hook_event_name": "SomethingNew", "session_id": "s1"},
        {"hook_event_name": ["PreToolUse"], "session_id": {"a": 1}},
    ],
)
async def test_an_unknown_event_is_accepted_and_records_nothing(api, payload):
    head = await api.head()

    assert await api.hook(payload) == {}
    assert await api.head() == head


@pytest.mark.parametrize("sender", ["claude-code", "codex", "gemini", "cursor"])
@pytest.mark.parametrize("odd", [None, 7, "cut \ud83d", [[]], {"error": [1], "command": [None]}])
async def test_fields_of_any_type_are_accepted(api, sender, odd):
    events = """PreToolUse PostToolUse PostToolUseFailure PostToolBatch PermissionRequest
        Notification Stop StopFailure SubagentStart BeforeTool AfterTool AfterAgent preToolUse
        postToolUse postToolUseFailure subagentStart stop"""
    fields = """cwd workspace_roots agent_id agent_type tool_name tool_input tool_response error
        tool_calls tool_use_id duration_ms message notification_type subagent_id status new_field"""
    for event in events.split():
        payload = dict.fromkeys(fields.split(), odd)
        await api.hook(payload | {"hook_event_name": event, "session_id": "s"}, sender)

    assert await api.get("/agents")


async def test_an_unknown_client_or_a_missing_session_is_explained(api):
    assert "claude-code, cursor" in (await api.hook({}, "emacs", 404))["error"]
    assert "no session" in (await api.hook({"hook_event_name": "Stop"}, expect=400))["error"]
    await (await api.as_role("viewer")).hook({}, expect=403)


@pytest.mark.parametrize(
    ("arguments", "summary"),
    [
        ({"command": f"git push https://{SECRET}@example.com"}, "git push https://"),
        ({"command": "cat > notes <<EOF\nprivate\nEOF"}, "cat > notes <<EOF …"),
        ({"command": "*** Begin Patch\n*** Add File: a.py\n+private"}, "a.py"),
        ({"file_path": "a.py", "new_string": "private"}, "a.py"),
        ({"owner": "dev", "number": 7, "body": "private", "password": "private"}, "owner=dev"),
        ({"command": "x" * 290 + f" {SECRET}"}, "x" * 290),
    ],
)
async def test_only_a_short_redacted_summary_is_kept(api, session, arguments, summary):
    await session.before("Tool", **arguments)
    await session.after("private")

    [call] = await api.calls(await session.agent())
    assert call["input_summary"].startswith(summary)
    log = str(await api.get("/events"))
    assert "private" not in log
    assert SECRET[:8] not in log


async def test_captured_text_is_hidden_from_other_agents_keys(api):
    mine, other = await api.as_role("agent"), await api.as_role("agent")
    session = Session(mine, "private-session", cwd="/home/private/shop")
    await session.prompt("private prompt")
    await session.use(command="private command")
    await session.send("StopFailure", error="private failure")
    await session.prompt("private again")
    await session.before(command="private and running")
    path = f"/agents/{(await session.agent())['id']}"
    paths = ["/agents", "/activity", "/fleet", path]
    paths += [f"{path}/{it}" for it in ("activity", "tool-calls", "errors")]

    for path in paths:
        assert "private" in str(await mine.get(path)), path
        assert "private" in str(await (await api.as_role("viewer")).get(path)), path
        assert "private" not in str(await other.get(path)), path


async def test_a_spooled_hook_counts_once_at_the_time_that_it_happened(api, session, clock):
    then = rfc3339(clock.now - MINUTE)
    for _ in range(2):
        await session.prompt(headers={"Idempotency_Key": "a", "MCPolly_Occurred_At": then})

    [entry] = await api.get(f"/agents/{(await session.agent())['id']}/activity")
    assert entry["created_at"] == then


async def test_a_late_hook_neither_overwrites_newer_state_nor_alerts(api, session, clock, reactors):
    await api.rule("http://127.0.0.1:1/", "agent_waiting")
    await session.prompt()

    await session.send("Stop", {"MCPolly_Occurred_At": rfc3339(clock.now - SECOND)})

    assert await session.state() == "running"
    assert await reactors.fired() == []


async def test_an_end_that_was_spooled_during_a_silence_replaces_it(session, clock, reactors):
    await session.prompt()
    ended = rfc3339(clock.now + MINUTE)
    await reactors.wait(700)
    assert await session.state() == "offline"

    await session.send("SessionEnd", {"MCPolly_Occurred_At": ended})

    assert await session.state() == "completed"


async def test_erasing_a_session_leaves_none_of_its_text(api, session):
    await session.prompt("private")
    await session.before(command="private")

    await api.post("/erasures", agent_id="shop", reason="asked")

    assert "private" not in str([await api.get(it) for it in ("/events", "/fleet")])


async def test_erasing_a_call_erases_its_start_too(api, session):
    await session.prompt()
    await session.use(command="private")
    [call] = await api.calls(await session.agent())

    await api.post("/erasures", positions=[call["position"]], reason="asked")

    assert "private" not in str(await api.get("/events"))


@pytest.mark.parametrize("error_first", [True, False])
async def test_a_session_that_dies_of_its_models_error_has_errored(
    api, session, clock, error_first
):
    await session.prompt()
    clock.advance(1)
    failed = logs((clock.now, {"event.name": "api_error", "session.id": "s1", "error": "400"}))
    clock.advance(1)
    steps = [lambda: api.export("logs", failed), lambda: session.send("SessionEnd")]

    for step in steps if error_first else steps[::-1]:
        await step()

    assert await session.state() == "errored"


async def test_a_late_request_for_permission_does_not_make_it_wait(session, clock):
    await session.before()
    clock.advance(2)
    await session.after()

    await session.send("PermissionRequest", {"MCPolly_Occurred_At": rfc3339(clock.now - SECOND)})

    assert await session.state() == "running"


async def test_a_subagent_with_its_sessions_own_id_is_that_session(api):
    await api.hook(
        {"hook_event_name": "SubagentStart", "session_id": "x", "agent_id": "x"}, "codex"
    )

    assert [it["parent_id"] for it in await api.get("/agents")] == [None]
