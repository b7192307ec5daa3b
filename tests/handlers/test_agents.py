import pytest

from mcpolly.events.agents import StatusPosted, agent_stream
from mcpolly.events.times import MINUTE


@pytest.fixture
async def agent(api, clock):
    """Registered at 03:00, running at 03:10, failed at 03:20 and completed at 03:30."""
    agent_id = await api.register()
    clock.advance(600)
    await api.status(agent_id, message="compiling")
    clock.advance(600)
    await api.post("/errors", agent_id=agent_id, message="boom")
    clock.advance(600)
    await api.status(agent_id, "completed", message="done")
    return agent_id


@pytest.mark.parametrize(
    "at",
    [
        "2027-01-02T03:12:00Z",
        "2027-01-02 03:12",
        "2027-01-02T11:12+08:00",
        "2027-01-02T11:12 08:00",
        "3",
    ],
)
async def test_a_time_or_a_position_gives_the_state_then(api, agent, at):
    [then] = await api.get("/agents", at=at)

    assert (then["current_state"], then["last_message"]) == ("running", "compiling")
    assert (then["last_error_message"], then["state_since"]) == (
        None,
        "2027-01-02T03:10:00.000000Z",
    )
    assert await api.get(f"/agents/{agent}", at=at) == then
    assert [it["message"] for it in await api.get(f"/agents/{agent}/activity", at=at)] == [
        "compiling"
    ]


async def test_before_it_registered_an_agent_is_not_there(api, agent):
    assert await api.get("/agents", at="1999-01-01") == await api.get("/agents", at=0) == []
    assert "did not exist" in (await api.get(f"/agents/{agent}", 404, at=1))["error"]


async def test_the_future_is_the_present(api, agent):
    now = await api.get("/agents")

    assert await api.get("/agents", at="9999-01-01") == await api.get("/agents", at=10**30) == now
    assert "position, or a time" in (await api.get("/agents", 400, at="yesterday"))["error"]


async def test_agents_are_listed_latest_first_and_by_state(api, agent):
    other = await api.register("other")
    await api.status(other)

    assert [it["id"] for it in await api.get("/agents")] == [other, agent]
    assert [it["id"] for it in await api.get("/agents", limit=1, offset=1)] == [agent]
    assert [it["id"] for it in await api.get("/agents", state="running")] == [other]
    assert [it["id"] for it in await api.get("/agents", state="running", at=3)] == [agent]


async def test_a_late_event_takes_its_place_in_time_and_overwrites_nothing(
    api, agent, recorder, clock
):
    before = await api.get(f"/agents/{agent}")
    late = StatusPosted(state="waiting", message="late", occurred_at=clock.now - 15 * MINUTE)
    await recorder.writer.run(lambda batch: batch.append(agent_stream(agent), "host", late))

    assert await api.get(f"/agents/{agent}") == before
    feed = await api.get(f"/agents/{agent}/activity")
    assert [it["message"] for it in feed] == ["done", "boom", "late", "compiling"]
    assert (await api.get(f"/agents/{agent}", at="2027-01-02T03:16"))["current_state"] == "waiting"
    assert (await api.get(f"/agents/{agent}", at="2027-01-02T03:21"))["current_state"] == "error"
