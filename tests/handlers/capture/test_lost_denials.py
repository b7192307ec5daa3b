"""The log says "Not run" and "delivered" only of denials that the hook program enforced."""

import pytest

from mcpolly.events.times import rfc3339
from tests.support.captures import Session, logs

NOT_RUN = "Not run: the agent was stopped"
CALL = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "toolu_1"}


@pytest.fixture
async def session(api, clock):
    session = Session(api)
    await session.prompt()
    await api.post("/agents/shop/stop")
    clock.advance(1)
    return session


@pytest.fixture
def spool_headers(session, clock):
    return {"Idempotency_Key": "a", "MCPolly_Occurred_At": rfc3339(clock.now)}


async def list_results(api):
    calls = await api.calls(await api.get("/agents/shop"))
    return [(call["status"], call["output_summary"]) for call in calls]


async def get_delivery_time(api):
    return (await api.get("/agents/shop/stop"))["delivered_at"]


async def test_spooled_repeat_retracts_the_delivery_and_not_run(api, session, spool_headers):
    await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL)
    assert await list_results(api) == [("error", NOT_RUN)]

    await session.send("PreToolUse", spool_headers, **CALL)

    assert await get_delivery_time(api) is None
    [(_, summary)] = await list_results(api)
    assert "may have run" in summary
    head = await api.head()
    await session.send("PreToolUse", spool_headers, **CALL)
    assert await api.head() == head


async def test_spooled_repeat_keeps_a_later_delivery(api, session, spool_headers, clock):
    await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL)
    clock.advance(5)
    await session.send("PostToolUse", {"Idempotency_Key": "b"}, **CALL)

    await session.send("PreToolUse", spool_headers, **CALL)

    assert await get_delivery_time(api) == rfc3339(clock.now)
    assert await list_results(api) == [("success", None)]


async def test_stop_whose_only_delivery_was_lost_is_not_obeyed(api, session, spool_headers):
    await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL)
    await session.send("Stop")

    await session.send("PreToolUse", spool_headers, **CALL)

    messages = [entry["message"] for entry in await api.get("/agents/shop/activity")]
    assert "Finished before the stop arrived" in messages
    assert (await api.get("/agents/shop/stop"))["outcome"] == "finished_before_delivery"


async def test_failure_without_a_message_replaces_not_run(api, session):
    await session.send("PreToolUse", **CALL)

    await session.send("PostToolUseFailure", **CALL)

    assert await list_results(api) == [("error", None)]


async def test_telemetry_result_replaces_a_retracted_denial(api, session, spool_headers, clock):
    await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL)
    await session.send("PreToolUse", spool_headers, **CALL)
    result = {"event.name": "tool_result", "success": "true", "duration_ms": 5}
    identifiers = {"session.id": "s1", "tool_use_id": CALL["tool_use_id"]}

    await api.export("logs", logs((clock.now, result | identifiers)))

    assert await list_results(api) == [("success", None)]


@pytest.mark.parametrize("is_result_first", [True, False])
async def test_result_without_a_call_id_replaces_not_run(api, spool_headers, is_result_first):
    payload = {
        "session_id": "s1",
        "tool_name": "run_shell_command",
        "tool_input": {"command": "ls"},
    }
    before_tool = payload | {"hook_event_name": "BeforeTool"}
    await api.hook(before_tool, "gemini", Idempotency_Key="a")
    requests = [(before_tool, spool_headers), (payload | {"hook_event_name": "AfterTool"}, {})]

    for body, headers in reversed(requests) if is_result_first else requests:
        await api.hook(body, "gemini", **headers)

    assert await list_results(api) == [("success", None)]


@pytest.mark.parametrize("was_received_live", [True, False])
async def test_spooled_denial_is_delivered_and_not_run(
    api, session, spool_headers, was_received_live
):
    if was_received_live:
        await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL)

    await session.send("PreToolUse", spool_headers, mcpolly_denied=True, **CALL)

    assert await list_results(api) == [("error", NOT_RUN)]
    assert await get_delivery_time(api)


async def test_call_allowed_by_a_lost_reply_and_denied_by_the_hook_is_not_run(
    api, session, spool_headers
):
    await api.delete("/agents/shop/stop")
    assert await session.send("PreToolUse", {"Idempotency_Key": "a"}, **CALL) == {}

    await session.send("PreToolUse", spool_headers, mcpolly_denied=True, **CALL)

    assert await list_results(api) == [("error", NOT_RUN)]


async def test_spooled_denied_prompt_does_not_set_running(session, spool_headers):
    await session.prompt(headers=spool_headers, mcpolly_denied=True)

    assert await session.state() == "stopped"


async def test_spooled_turn_end_after_a_delivery_obeys_the_stop(api, session, clock):
    await session.before()
    clock.advance(1)

    await session.send("Stop", {"MCPolly_Occurred_At": rfc3339(clock.now)})

    assert await session.state() == "stopped"
    assert (await api.get("/agents/shop/stop"))["outcome"] == "obeyed"
