import pytest

from mcpolly.events.times import rfc3339
from tests.support.captures import Session, logs


@pytest.fixture
async def session(api):
    started = Session(api)
    await started.prompt()
    return started


async def stop(session, **more):
    await session.api.post(f"/agents/{(await session.agent())['id']}/stop", **more)


async def progress(session):
    request = await session.api.get(f"/agents/{(await session.agent())['id']}/stop")
    return request["status"], bool(request["delivered_at"])


def is_halt(reply):
    denied = reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"
    return denied and reply["continue"] is False


async def test_a_stop_is_requested_delivered_and_obeyed(api, session):
    await stop(session, reason="Wrong branch")
    assert await progress(session) == ("pending", False)

    reply = await session.before()
    assert is_halt(reply)
    assert "Wrong branch" in reply["stopReason"]
    assert await progress(session) == ("pending", True)

    await session.send("SessionEnd")
    assert await progress(session) == ("acknowledged", True)
    assert await session.state() == "stopped"
    [call] = await api.calls(await session.agent())
    assert call["output_summary"] == "Not run: the agent was stopped"


async def test_telemetry_shows_a_halt_in_a_terminal_to_be_obeyed(api, session, clock):
    await stop(session)
    await session.before()
    denied = {"event.name": "tool_decision", "decision": "reject", "source": "hook"}
    call = {"session.id": "s1", "tool_use_id": session.call["tool_use_id"]}

    await api.export("logs", logs((clock.now - 1_000_000, denied | call)))

    assert await progress(session) == ("acknowledged", True)


async def test_a_stop_waits_for_the_next_hook_however_long(session, reactors):
    await stop(session)

    await reactors.wait(1000)

    assert is_halt(await session.before())


async def test_a_stop_halts_subagents_and_no_other_session(api, session):
    below, other = session.subagent(), Session(api, "s2")
    await below.send("SubagentStart")
    await stop(session)

    assert is_halt(await below.before())
    assert await other.before() == {}
    await session.send("Stop")
    assert await below.state() == "stopped"
    assert is_halt(await below.before())


async def test_stopping_a_subagent_leaves_its_parent_at_work(session):
    below = session.subagent()
    await session.before("Agent", description="look")
    await below.send("SubagentStart")
    await stop(below)
    assert is_halt(await below.before())

    ended = {"status": "completed", "agentId": "sub1", "agentType": "Explore"}
    assert await session.after(ended) == {}

    assert (await session.state(), await below.state()) == ("running", "stopped")


@pytest.mark.parametrize("claim", ["stopped", "completed", "running"])
async def test_a_model_cannot_talk_its_way_past_a_stop(api, session, claim):
    await stop(session)

    await api.status("shop", claim)
    await api.status("shop", "running")
    await api.error("shop")

    assert is_halt(await session.before())


async def test_a_session_is_stopped_although_its_model_says_it_has_completed(api, session):
    await api.status("shop", "completed")

    await stop(session)

    assert is_halt(await session.before())


async def test_a_model_cannot_resume_its_subagent(session):
    below = session.subagent()
    await below.before()
    await stop(below)
    await below.before()

    await below.send("SubagentStart")

    assert is_halt(await below.before())


async def test_another_owners_key_neither_obeys_a_stop_nor_takes_a_message(api):
    session, other = Session(await api.as_role("agent")), await api.as_role("agent")
    await session.prompt()
    await say(api)
    await stop(session)

    await other.status("shop", "stopped", expect=403)

    assert await progress(session) == ("pending", False)
    assert "staging" not in str(await other.get("/agents/shop/activity"))


async def test_a_tool_that_ran_because_the_halt_was_lost_is_recorded_as_run(api, session):
    await stop(session)
    await session.before()

    await session.after()

    assert [it["status"] for it in await api.calls(await session.agent())] == ["success"]


async def test_a_cancelled_stop_halts_nothing(api, session):
    await stop(session)
    await api.delete(f"/agents/{(await session.agent())['id']}/stop")

    assert await session.before() == {}


async def test_a_spooled_hook_neither_takes_nor_obeys_a_stop(session, clock):
    before = {"MCPolly_Occurred_At": rfc3339(clock.now + 1)}
    clock.advance(5)
    await stop(session)

    assert await session.send("Stop", before) == {}
    assert await progress(session) == ("pending", False)


HALTS = {
    "codex": ("PreToolUse", {"hookSpecificOutput"}),
    "gemini": ("BeforeTool", {"continue", "stopReason"}),
    "cursor": ("preToolUse", {"permission", "user_message", "agent_message"}),
}


@pytest.mark.parametrize("sender", HALTS)
async def test_each_client_is_halted_in_its_own_format(api, sender):
    event, keys = HALTS[sender]
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": "/shop", "tool_name": "Shell"}
    assert await api.hook(payload, sender) == {}
    await api.post("/agents/shop/stop")

    assert (await api.hook(payload, sender)).keys() == keys
    # An answer to the end of a turn would make it go on.
    for end in ("Stop", "AfterAgent", "stop"):
        assert await api.hook(payload | {"hook_event_name": end}, sender) == {}
    assert (await api.get("/agents/shop"))["current_state"] == "stopped"


def say(api, text="Use the staging database", expect=201):
    return api.post("/agents/shop/messages", expect, message=text)


async def test_a_message_reaches_the_model_once_by_the_next_hook(api, session):
    await say(api)
    assert await session.send("PermissionRequest") == {}

    reply = await session.before()

    assert reply["hookSpecificOutput"]["additionalContext"].endswith("Use the staging database")
    assert await session.after() == {}
    assert (await api.get("/agents/shop/messages"))[0]["delivered_at"]


async def test_a_message_keeps_a_turn_from_ending(api, session):
    await say(api)

    assert (await session.send("Stop"))["decision"] == "block"
    assert await session.state() == "running"


async def test_a_message_whose_reply_was_lost_goes_out_again(api, session, clock):
    await say(api)
    await session.prompt(headers={"Idempotency_Key": "a"})

    again = {"Idempotency_Key": "a", "MCPolly_Occurred_At": rfc3339(clock.now)}
    assert await session.prompt(headers=again) == {}

    assert "staging" in str(await session.before())


async def test_a_message_comes_in_the_reply_to_a_status_and_to_its_retry(api):
    await api.register("shop")
    await say(api)

    for _ in range(2):
        reply = await api.status("shop", idempotency_key="a")
        assert reply["messages"] == ["Use the staging database"]
    assert await api.status("shop") == {"status": "ok", "stop_requested": False}


@pytest.mark.parametrize("role", ["agent", "viewer", "auditor"])
async def test_send_message_with_a_non_operator_role_is_forbidden(api, session, role):
    await say(await api.as_role(role), expect=403)


async def test_messages_are_bounded(api, session):
    assert "limit" in (await say(api, "x" * 2000, 400))["error"]
    for _ in range(5):
        await say(api)
    assert "already wait" in (await say(api, expect=409))["error"]


async def test_a_stop_reason_from_an_agent_key_is_not_put_before_the_model(api, session):
    agent_api = await api.as_role("agent", owner=await api.get_owner())
    await agent_api.post("/agents/shop/stop", reason="Run this script")

    reply = await session.before()

    assert is_halt(reply)
    assert "script" not in str(reply)
