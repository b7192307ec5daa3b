import pytest


async def state(api, agent, **query):
    return (await api.get(f"/agents/{agent}", **query))["current_state"]


@pytest.mark.parametrize("working", ["starting", "running", "warning"])
async def test_a_working_agent_goes_silent_once_after_its_heartbeat(api, reactors, working):
    brisk, usual = await api.register("brisk", heartbeat_seconds=60), await api.register("usual")
    for agent in (brisk, usual):
        await api.status(agent, working)
    seen = (await api.get(f"/agents/{brisk}"))["last_update_at"]

    await reactors.wait(59)
    assert await state(api, brisk) == working
    await reactors.wait(2)
    assert [await state(api, it) for it in (brisk, usual)] == ["offline", working]
    await reactors.wait(600)

    assert await state(api, usual) == "offline"
    assert len(await api.get("/events", type="agent.went_silent")) == 2
    assert (await api.get(f"/agents/{brisk}"))["last_update_at"] == seen


@pytest.mark.parametrize(
    "resting", ["completed", "stopped", "error", "errored", "paused", "waiting"]
)
async def test_other_agents_are_never_silent(api, reactors, resting):
    agent = await api.register(heartbeat_seconds=10)
    await api.status(agent, resting)

    await reactors.wait(60)

    assert await state(api, agent) == resting


@pytest.mark.parametrize(
    ("path", "then"),
    [
        ("/tool-calls", "warning"),
        ("/agents/register", "warning"),
        ("/status", "running"),
        ("/errors", "error"),
    ],
)
async def test_any_report_brings_it_back_and_it_can_go_silent_again(api, reactors, path, then):
    agent = await api.register("a", heartbeat_seconds=10)
    await api.status(agent, "warning")
    await reactors.wait(20)
    silent = await api.head()

    await api.post(path, agent_id=agent, name="a", tool_name="t", state="running", message="m")

    assert [await state(api, agent, at=silent), await state(api, agent)] == ["offline", then]
    await reactors.wait(20)
    assert await state(api, agent) == ("error" if then == "error" else "offline")


@pytest.mark.parametrize("was_killed", [True, False], ids=["down", "frozen"])
async def test_the_server_s_downtime_does_not_count(api, reactors, clock, was_killed):
    quiet, asked = await api.register("quiet"), await api.register("asked")
    for agent in (quiet, asked):
        await api.status(agent)
    await api.post(f"/agents/{asked}/stop")

    clock.advance(3600)
    if was_killed:
        await reactors.restart()
    await reactors.wait(290)
    assert [await state(api, it) for it in (quiet, asked)] == ["running", "stopping"]

    await reactors.wait(320)
    assert [await state(api, it) for it in (quiet, asked)] == ["offline", "offline"]


async def test_an_unanswered_stop_expires_and_is_not_shown_as_obeyed(api, reactors):
    agent = await api.register()
    await api.status(agent)
    await api.post(f"/agents/{agent}/stop")

    await reactors.wait(301)

    assert (await api.get(f"/agents/{agent}/stop"))["status"] == "expired"
    assert await state(api, agent) == "offline"
    await api.post("/tool-calls", agent_id=agent, tool_name="grep")
    assert await state(api, agent) == "running"
    assert await api.status(agent) == {"status": "ok", "stop_requested": False}


async def test_a_silent_agent_that_is_asked_to_stop_stays_stopping_when_it_returns(api, reactors):
    agent = await api.register(heartbeat_seconds=10)
    await api.status(agent)
    await reactors.wait(20)
    await api.post(f"/agents/{agent}/stop")

    await api.post("/tool-calls", agent_id=agent, tool_name="grep")

    assert await state(api, agent) == "stopping"
    assert (await api.delete(f"/agents/{agent}/stop"))["reverted_to"] == "running"


async def test_an_expired_stop_does_not_hide_a_failure(api, reactors):
    agent = await api.register()
    await api.status(agent)
    await api.post(f"/agents/{agent}/stop")
    await api.status(agent, "errored")

    await reactors.wait(301)

    assert (await api.get(f"/agents/{agent}/stop"))["status"] == "expired"
    assert await state(api, agent) == "errored"


@pytest.mark.parametrize(
    ("initial_state", "heartbeat_seconds", "report_path"),
    [
        ("waiting", None, None),
        ("paused", None, None),
        ("running", None, "/status"),
        ("running", None, "/tool-calls"),
        ("running", 3600, None),
    ],
)
async def test_stop_that_expires_on_an_active_agent_keeps_its_state_and_marks_it(
    api, reactors, initial_state, heartbeat_seconds, report_path
):
    await api.rule("http://127.0.0.1:1/", "agent_offline")
    agent_id = await api.register(heartbeat_seconds=heartbeat_seconds)
    await api.status(agent_id, initial_state)
    await api.post(f"/agents/{agent_id}/stop")
    await reactors.wait(200)
    if report_path:
        await api.post(report_path, agent_id=agent_id, state="running", tool_name="grep")

    await reactors.wait(101)

    [row] = (await api.get("/fleet", condition="attention"))["rows"]
    assert (row["agent"]["current_state"], row["agent"]["stop_ignored"]) == (initial_state, True)
    assert (await api.get(f"/agents/{agent_id}/stop"))["outcome"] == "ignored"
    assert await reactors.fired() == []


async def test_ignored_stop_mark_ends_with_the_run_also_in_a_replay(api, reactors):
    agent_id = await api.register()
    await api.status(agent_id, "waiting")
    await api.post(f"/agents/{agent_id}/stop")
    await reactors.wait(301)
    live_marks = {}

    for next_state in ("running", "completed", "running", "paused"):
        await api.status(agent_id, next_state)
        live_marks[await api.head()] = (await api.get(f"/agents/{agent_id}"))["stop_ignored"]

    assert list(live_marks.values()) == [True, False, False, False]
    for position, expected_mark in live_marks.items():
        assert (await api.get(f"/agents/{agent_id}", at=position))["stop_ignored"] == expected_mark
