import asyncio
import uuid

import pytest


async def test_a_new_agent_is_offline_until_it_reports(api):
    agent = await api.register(description="Builds things", metadata={"host": "ci"})

    found = await api.get(f"/agents/{agent}")
    assert uuid.UUID(found["id"]).version == 4
    assert (found["current_state"], found["last_message"]) == ("offline", None)
    assert (found["description"], found["metadata_json"]) == ("Builds things", '{"host":"ci"}')


async def test_the_same_name_gives_the_same_id_and_updates_what_is_sent(api):
    agent = await api.register("a", description="old", metadata={"v": 1}, heartbeat_seconds=30)

    again = await api.post("/agents/register", name=" a ", description="new")

    assert again == {"id": agent, "name": "a", "created": False}
    [found] = await api.get("/agents")
    assert (found["description"], found["metadata_json"]) == ("new", '{"v":1}')
    assert found["heartbeat_seconds"] == 30


async def test_many_registrations_at_once_make_one_agent(api):
    path, body = "/api/v1/agents/register", {"name": "a"}
    replies = await asyncio.gather(
        *(api.client.post(path, json=body, headers=api.headers) for _ in range(20))
    )

    assert sorted(reply.status for reply in replies) == [200] * 19 + [201]
    assert len(await api.get("/agents")) == 1


async def test_a_name_stands_for_an_id_only_while_one_agent_has_it(api):
    first = await api.register("a", session_id="1")
    await api.status("a")
    await api.status(first.upper())

    assert await api.register("a", session_id="2") != first
    for reference, status in (("a", 400), ("b", 404)):
        reply = await api.post("/status", status, agent_id=reference, state="running")
        assert "register_agent" in reply["error"]


async def test_a_subagent_names_a_parent_that_exists_and_is_not_below_it(api):
    parent = await api.register("parent")
    child = await api.register("child", parent_id="parent")

    assert (await api.get(f"/agents/{child}"))["parent_id"] == parent
    await api.post("/agents/register", 404, name="orphan", parent_id="nobody")
    await api.post("/agents/register", 400, name="parent", parent_id=child)


async def test_a_state_is_read_generously_and_a_wrong_one_lists_the_states(api):
    agent = await api.register()

    assert await api.status(agent, " Running ", message="", metadata=None, extra=1) == {
        "status": "ok",
        "stop_requested": False,
    }
    error = (await api.post("/status", 400, agent_id=agent, state="done"))["error"]
    assert "completed" in error
    assert "'done'" in error
    assert (await api.get(f"/agents/{agent}"))["current_state"] == "running"


@pytest.mark.parametrize(
    ("sent", "kept", "state"),
    [
        (None, "error", "error"),
        ("warning", "warning", "warning"),
        ("FATAL", "critical", "error"),
        ("info", "warning", "warning"),
        ("purple", "error", "error"),
    ],
)
async def test_an_error_sets_the_state_by_its_severity(api, sent, kept, state):
    agent = await api.register()
    await api.status(agent, message="working")

    assert await api.post("/errors", agent_id=agent, message="boom", severity=sent) == {
        "status": "ok"
    }
    found = await api.get(f"/agents/{agent}")
    assert (found["current_state"], found["last_message"]) == (state, "working")
    assert found["last_error_message"] == "boom"
    assert (await api.get(f"/agents/{agent}/errors"))[0]["severity"] == kept


async def test_a_failed_status_is_the_last_error_only_if_it_has_a_message(api):
    agent = await api.register()
    await api.status(agent, "errored", message="out of memory")
    await api.status(agent, "errored")

    assert (await api.get(f"/agents/{agent}"))["last_error_message"] == "out of memory"


async def test_tool_calls_are_listed_with_their_arguments(api):
    agent = await api.register()
    outer = await api.post("/tool-calls", agent_id=agent, tool_name="task", duration_ms="890")
    inner = {"tool_name": "grep", "input_summary": "TODO", "parent_span_id": outer["id"]}
    await api.post("/tool-calls", agent_id=agent, duration_ms=12.6, status="ok", **inner)

    second, first = await api.get(f"/agents/{agent}/tool-calls")
    assert (first["id"], first["duration_ms"]) == (outer["id"], 890)
    assert second.items() >= (inner | {"duration_ms": 13, "status": "success"}).items()
    assert (await api.get("/events"))[-1]["data"]["parent"] == first["position"]


@pytest.mark.parametrize("duration", [-1, "soon", 1e300, float("nan"), 10**400, True, []])
async def test_a_duration_that_is_no_duration_is_refused(api, duration):
    agent = await api.register()
    reply = await api.post("/tool-calls", 400, agent_id=agent, tool_name="t", duration_ms=duration)

    assert reply["error"].startswith("duration_ms must be a number")


async def test_activity_is_latest_first_and_pages(api):
    agent = await api.register()
    await api.status(agent, "starting", message="one")
    await api.post("/tool-calls", agent_id=agent, tool_name="two", status="timeout")
    await api.post("/errors", agent_id=agent, message="three")
    await api.put(f"/agents/{agent}/status", state="paused", message="four")
    await api.status(await api.register("other"), message="not this")

    feed = await api.get(f"/agents/{agent}/activity", limit=10**9)
    assert [(it["event_type"], it["severity"], it["message"]) for it in feed] == [
        ("status", "paused", "four"),
        ("error", "error", "three"),
        ("tool_call", "timeout", "two"),
        ("status", "starting", "one"),
    ]
    assert await api.get(f"/agents/{agent}/activity", limit=2, offset=1) == feed[1:3]
