"""What a client sends about a tool call after its erasure is stored without text."""

import pytest

from tests.support.captures import Session, logs
from tests.support.sql import stored_bytes

COMMAND = "deploy zqxjplanted"
# The full-text indexes may store a word without its first letters.
SECRET_BYTES = b"qxjplant"


async def erase_command(api):
    events = await api.get("/events", limit=1000)
    positions = [event["position"] for event in events if COMMAND in str(event["text"])]
    await api.post("/erasures", positions=positions[:1], reason="Requested")


async def list_call_events(api):
    return await api.get("/events", type="agent.tool_called")


def request_permission(session, command):
    return session.send("PermissionRequest", tool_name="Bash", tool_input={"command": command})


@pytest.fixture
async def session(api):
    session = Session(api)
    await session.prompt()
    await session.before(command=COMMAND)
    return session


@pytest.mark.parametrize("hook_event_name", ["PostToolUse", "PostToolUseFailure"])
async def test_permission_request_and_result_of_an_erased_call_store_no_text(
    api, session, database, hook_event_name
):
    await erase_command(api)

    await request_permission(session, COMMAND)
    assert await session.state() == "waiting"
    await session.send(hook_event_name, **session.call, error=f"{COMMAND}: not found")

    assert SECRET_BYTES not in stored_bytes(database)
    assert await session.state() == "running"
    assert len(await list_call_events(api)) == 1


async def test_hook_result_after_an_erased_telemetry_result_stores_no_text(
    api, session, clock, database
):
    result = {"event.name": "tool_result", "tool_name": "Bash", "success": "false"}
    result |= {"session.id": "s1", "tool_use_id": session.call["tool_use_id"]}
    await api.export("logs", logs((clock.now, result)))
    await erase_command(api)

    await session.after()

    assert SECRET_BYTES not in stored_bytes(database)
    [revision] = await api.get("/events", type="agent.tool_call_revised")
    assert revision["data"]["status"] == "success"


async def test_result_without_a_call_id_closes_the_erased_call_and_stores_no_text(api, database):
    payload = {"session_id": "s1", "tool_name": "shell", "tool_input": {"command": COMMAND}}
    await api.hook(payload | {"hook_event_name": "BeforeTool"}, "gemini")
    await erase_command(api)

    for hook_event_name in ("AfterTool", "AfterAgent"):
        await api.hook(payload | {"hook_event_name": hook_event_name}, "gemini")

    assert SECRET_BYTES not in stored_bytes(database)
    assert [event["data"]["status"] for event in await list_call_events(api)] == ["success"]


async def test_call_in_parallel_with_an_erased_call_keeps_its_text(api, session):
    await erase_command(api)

    await session.before(command="make")
    await request_permission(session, "make")
    await session.after()

    statuses = await api.get("/events", type="agent.status_posted")
    assert "Needs permission: Bash make" in [status["text"]["message"] for status in statuses]
    [call] = await list_call_events(api)
    assert call["text"]["input_summary"] == "make"
