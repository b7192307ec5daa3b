import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.replay import get_states, get_steps

STATES = ("starting", "running", "error", "running", "completed", "running", "starting", "errored")


@pytest.fixture
async def agent(api, clock):
    """Registered at 03:00, then one of the states each minute, then running again at 03:09."""
    agent_id = await api.register()
    for state in (*STATES, "running"):
        clock.advance(60)
        await api.status(agent_id, state, message=None if state == "errored" else state)
    clock.advance(60)
    return agent_id


async def runs(api, agent, **query):
    found = await api.get(f"/agents/{agent}/runs", **query)
    return [(it["started_at"][11:16], it["duration_ms"] // 60_000, it["outcome"]) for it in found]


async def test_a_run_lasts_from_its_start_to_an_end_state(api, agent):
    everything = [
        ("03:09", 1, None),
        ("03:07", 1, "errored"),
        ("03:06", 1, "restarted"),
        ("03:01", 4, "completed"),
    ]

    assert await runs(api, agent) == everything
    assert await runs(api, agent, limit=2, offset=1) == everything[1:3]
    assert await runs(api, agent, at="2027-01-02T03:03") == [("03:01", 2, None)]


async def test_cancelling_a_stop_starts_no_new_run(api):
    agent = await api.register()
    await api.status(agent, "starting")
    await api.post(f"/agents/{agent}/stop")
    await api.delete(f"/agents/{agent}/stop")

    assert len(await runs(api, agent)) == 1

    await api.post(f"/agents/{agent}/stop")
    await api.status(agent, "starting")
    assert len(await runs(api, agent)) == 2


@pytest.mark.parametrize(
    ("at", "around"),
    [
        ("2027-01-02T03:03:00", ["03:02", "03:04", None, "03:08"]),
        ("2027-01-02T03:03:30", ["03:02", "03:04", "03:03", "03:08"]),
        (None, ["03:08", None, "03:08", None]),
        ("2000-01-01", [None, "03:00", None, "03:03"]),
    ],
)
async def test_steps_lead_to_the_nearest_events_and_errors(recorder, agent, at, around):
    for whose in (None, agent):
        steps = await get_steps(recorder, HOST, {"agent_id": whose, "at": at})
        times = (steps.previous, steps.next, steps.previous_error, steps.next_error)

        assert [time and time[11:16] for time in times] == around


async def test_a_lane_begins_with_the_state_in_force_and_thins_a_long_history(
    api, recorder, agent, clock
):
    stretch = {"agent_ids": [agent], "since": "2027-01-02T03:02:30", "until": "2027-01-02T03:04:30"}
    [lane] = await get_states(recorder, HOST, stretch)
    assert [(it.start / 1e6, it.end / 1e6, it.state) for it in lane] == [
        (0, 30, "running"),
        (30, 90, "error"),
        (90, 120, "running"),
    ]

    flapping = [{"agent_id": agent, "state": state} for state in ("waiting", "running")] * 400
    await api.post("/batch", items=[{"tool": "post_status", "arguments": it} for it in flapping])
    [lane] = await get_states(recorder, HOST, stretch | {"until": "2027-01-02T03:20"})
    assert len(lane) < 12
