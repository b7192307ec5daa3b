"""A session's stop stays in effect until a person resumes the session."""

import pytest

from mcpolly.events.agents import agent_stream
from mcpolly.events.stops import Resumed
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import check_projections
from tests.support.captures import Session


@pytest.fixture
async def session(api):
    session = Session(api)
    await session.prompt()
    return session


async def request_stop(session):
    agent_id = (await session.agent())["id"]
    await session.api.post(f"/agents/{agent_id}/stop")
    return agent_id


async def is_tool_denied(session):
    reply = await session.before()
    return reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


async def get_stop_header(session, event="Stop", **headers):
    async with session.api.client.post(
        "/api/v1/hooks/claude-code",
        json={"hook_event_name": event, **session.common},
        headers=session.api.headers | headers,
    ) as response:
        assert response.status == 200
        return response.headers.get("MCPolly-Stop")


@pytest.mark.parametrize(
    "events",
    [
        ["UserPromptSubmit"],
        ["Stop", "UserPromptSubmit", "UserPromptSubmit"],
        ["SessionStart"],
        ["SessionEnd", "SessionStart", "UserPromptSubmit", "UserPromptSubmit"],
    ],
    ids="-".join,
)
async def test_delivered_stop_still_denies_tools_after_session_events(session, events):
    await request_stop(session)
    await session.before()

    for event in events:
        await session.send(event, prompt="<task-notification>done</task-notification>")

    assert await is_tool_denied(session)
    assert await session.state() == "stopped"


@pytest.mark.parametrize("last_event", ["Stop", "SessionEnd"])
async def test_stop_of_idle_or_ended_session_denies_every_prompt(session, last_event):
    await session.send(last_event)
    await request_stop(session)

    assert [(await session.prompt()).get("continue") for _ in range(3)] == [False] * 3


@pytest.mark.parametrize(
    "rule",
    [
        {"condition": "cost_exceeded", "limit_usd": 1},
        {"condition": "agent_looping", "threshold": 2},
    ],
    ids=["budget", "loop"],
)
async def test_rule_stop_survives_a_prompt_and_ends_on_resume(api, session, reactors, rule):
    await api.rule(None, action="stop", **rule)
    await api.post("/usage", agent_id="shop", cost_usd=2)
    for _ in range(2):
        await session.use()
    await reactors.wait()
    await session.before()
    await session.prompt()
    assert await is_tool_denied(session)
    await reactors.wait()

    await api.post("/agents/shop/resume")
    await api.post("/usage", agent_id="shop", cost_usd=1)
    await reactors.wait()

    assert await session.prompt() == {}


async def test_second_stop_cannot_be_requested_and_cancelled_to_lift_the_first(api, session):
    await request_stop(session)
    await session.send("Stop")

    await api.post("/agents/shop/stop", 409)
    assert "resume" in (await api.delete("/agents/shop/stop", 404))["error"]

    assert await is_tool_denied(session)


async def test_merging_an_agent_with_a_pending_stop_keeps_the_held_stop(api, session):
    reporter_id = await api.register("reporter")
    await api.status(reporter_id)
    await api.post(f"/agents/{reporter_id}/stop")
    agent_id = await request_stop(session)
    await session.send("Stop")

    await session.before("mcp__mcpolly__post_status", agent_id=reporter_id)

    assert (await api.get(f"/agents/{reporter_id}"))["id"] == agent_id
    await api.delete(f"/agents/{agent_id}/stop", 404)
    assert await is_tool_denied(session)


@pytest.mark.parametrize(
    ("events", "expected_state"),
    [
        ([], "running"),
        (["PreToolUse"], "waiting"),
        (["Stop"], "waiting"),
        (["PreToolUse", "Stop"], "waiting"),
        (["SessionEnd"], "completed"),
        (["PreToolUse", "Stop", "SessionEnd"], "stopped"),
        (["PreToolUse", "SessionEnd", "SessionStart", "UserPromptSubmit"], "waiting"),
    ],
)
async def test_resume_allows_tools_and_sets_the_state(api, session, events, expected_state):
    agent_id = await request_stop(session)
    for event in events:
        await session.send(event)
    stopped_position = await api.head()

    result = await api.post(f"/agents/{agent_id}/resume")

    assert result == {"status": "resumed", "state": expected_state}
    resumed_position = await api.head()
    assert (await api.get(f"/agents/{agent_id}/stop"))["resumed_at"]
    assert (await api.get(f"/agents/{agent_id}/activity"))[0]["message"] == "Resumed"
    assert not await is_tool_denied(session)
    assert await session.state() == "running"
    assert (await api.get(f"/agents/{agent_id}", at=stopped_position))["stop_held"]
    resumed = await api.get(f"/agents/{agent_id}", at=resumed_position)
    assert (resumed["stop_held"], resumed["current_state"]) == (False, expected_state)


async def test_resumed_session_can_be_stopped_again(api, session):
    for _ in range(2):
        agent_id = await request_stop(session)
        assert await is_tool_denied(session)
        await session.send("SessionEnd")
        await api.post(f"/agents/{agent_id}/resume")


async def test_stop_of_ended_session_leaves_it_finished(api, session):
    await session.send("SessionEnd")

    await request_stop(session)

    agent = await session.agent()
    assert (agent["current_state"], agent["stop_held"]) == ("completed", True)
    assert (await api.get("/fleet"))["counts"] == {"finished": 1}


async def test_held_session_that_reports_running_needs_attention(api, session):
    await request_stop(session)
    await api.status("shop", "stopped")

    await api.status("shop", "running")

    assert (await api.get("/fleet"))["counts"] == {"attention": 1}


async def test_resuming_a_session_frees_only_subagents_without_their_own_stop(api, session):
    free_subagent, stopped_subagent = session.subagent("a"), session.subagent("b")
    for subagent in (free_subagent, stopped_subagent):
        await subagent.send("SubagentStart")
    stopped_subagent_id = await request_stop(stopped_subagent)
    session_id = await request_stop(session)
    await session.send("Stop")
    free_subagent_id = (await free_subagent.agent())["id"]
    assert session_id in (await api.post(f"/agents/{free_subagent_id}/resume", 409))["error"]

    await api.post(f"/agents/{session_id}/resume")

    assert not await is_tool_denied(free_subagent)
    assert await free_subagent.state() == "running"
    assert await is_tool_denied(stopped_subagent)
    await api.post(f"/agents/{stopped_subagent_id}/resume")
    assert not await is_tool_denied(stopped_subagent)


async def test_resume_without_a_stop_or_with_an_unknown_argument_is_rejected(api, session):
    assert "nothing to resume" in (await api.post("/agents/shop/resume", 409))["error"]
    assert "force" in (await api.post("/agents/shop/resume", 400, force=True))["error"]


@pytest.mark.parametrize("role", ["agent", "viewer", "auditor"])
async def test_resume_by_the_owners_non_operator_key_is_forbidden(api, session, role):
    await request_stop(session)
    owner_api = await api.as_role(role, owner=await api.get_owner())

    await owner_api.post("/agents/shop/resume", 403)

    assert await is_tool_denied(session)


async def test_operator_stops_cancels_resumes_and_messages_its_owners_session(api, session):
    operator_api = await api.as_role("operator", owner=await api.get_owner())

    await operator_api.post("/agents/shop/stop")
    await operator_api.delete("/agents/shop/stop")
    await operator_api.post("/agents/shop/stop")
    await operator_api.post("/agents/shop/resume")
    await operator_api.post("/agents/shop/messages", 201, message="Use staging")

    assert "Use staging" in str(await session.before())


async def test_resume_command_lifts_the_stop(session, home):
    await request_stop(session)
    await session.send("Stop")

    assert "waiting" in home.run("resume", "shop").stdout

    assert await session.prompt() == {}
    assert "nothing to resume" in home.run("resume", "shop", expect=1).stderr


async def test_resumed_event_of_an_older_log_still_lifts_its_stop(api, session, recorder):
    agent_id = await request_stop(session)
    stop_position = await api.head()
    await session.send("Stop")

    await Context(recorder, HOST).change(
        lambda change: change.append(agent_stream(agent_id), Resumed(request=stop_position))
    )

    resumed_position = await api.head()
    assert not await is_tool_denied(session)
    assert not (await api.get(f"/agents/{agent_id}", at=resumed_position))["stop_held"]
    assert not any(result.difference for result in await check_projections(recorder, HOST, {}))


async def test_stop_header_gives_the_scope_and_the_agent_to_resume(api, session):
    subagent = session.subagent()
    await subagent.send("SubagentStart")

    async def get_headers():
        return [await get_stop_header(sender, "Notification") for sender in (session, subagent)]

    assert await get_headers() == ["none", "none"]
    subagent_id = await request_stop(subagent)
    assert await get_headers() == ["none", f"subagent; agent={subagent_id}"]
    session_id = await request_stop(session)
    assert await get_headers() == [f"session; agent={session_id}"] * 2
    await api.post(f"/agents/{session_id}/resume")
    assert await get_headers() == ["none", f"subagent; agent={subagent_id}"]


async def test_spooled_and_ignored_events_get_no_stop_header(session):
    await request_stop(session)

    assert await get_stop_header(session, "PreCompact") is None
    assert await get_stop_header(session, **{"MCPolly-Occurred-At": "2027-01-02T03:00:00Z"}) is None


@pytest.mark.parametrize(
    ("client_name", "event", "field_path"),
    [
        ("claude-code", "PreToolUse", "stopReason"),
        ("claude-code", "UserPromptSubmit", "stopReason"),
        ("codex", "PreToolUse", "hookSpecificOutput.permissionDecisionReason"),
        ("codex", "UserPromptSubmit", "reason"),
        ("gemini", "BeforeTool", "stopReason"),
        ("gemini", "BeforeAgent", "stopReason"),
        ("cursor", "preToolUse", "user_message"),
        ("cursor", "beforeSubmitPrompt", "user_message"),
    ],
)
async def test_denial_tells_the_user_where_to_resume(api, recorder, client_name, event, field_path):
    recorder.address = "https://polly.example/at"
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": "/shop"}
    await api.hook(payload, client_name)
    agent_id = (await api.get("/agents/shop"))["id"]
    await api.post("/agents/shop/stop")

    value = await api.hook(payload, client_name)

    for field in field_path.split("."):
        value = value[field]
    assert f"https://polly.example/at/agents/{agent_id} " in value
    assert f"mcpolly resume {agent_id}" in value
