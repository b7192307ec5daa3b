import pytest

from mcpolly.events.event import EVENT_TYPES
from mcpolly.events.selection import Selection
from mcpolly.projections.blocks import worth_reading


@pytest.fixture
async def positions(api, clock):
    """Two errors among 3,000 statuses, which come an hour apart by the thousand."""
    await api.register("chatty")
    await api.register("rare")
    report = {"tool": "post_status", "arguments": {"agent_id": "chatty", "state": "running"}}
    errors = []
    for hour in range(3):
        await api.post("/batch", items=[report] * 1000)
        if hour != 1:
            await api.post("/errors", agent_id="rare", message="boom")
            errors.append(await api.head())
        clock.advance(3600)
    return errors


async def check_filters(api, errors):
    async def found(**query):
        return [it["position"] for it in await api.get("/events", **query)]

    assert await found(type="agent.error_posted") == errors
    assert await found(agent_id="rare", latest_first="true") == [*errors[::-1], 3]
    assert await found(agent_id="rare", after=3, through=errors[1] - 1) == errors[:1]
    assert await found(since="2027-01-02T04:00", limit=2) == [1005, 1006]
    assert await found(until="2027-01-02T04:30", limit=1, latest_first="true") == [2004]
    assert await found(latest_first="true", limit=2, offset=1) == [3004, 3003]
    assert await found(actor="server") == []


async def test_filters_are_right_before_the_blocks_are_folded(api, positions):
    await check_filters(api, positions)


async def test_filters_pass_over_blocks_that_hold_nothing_for_them(
    api, recorder, positions, caught_up
):
    await caught_up()

    await check_filters(api, positions)
    errors = Selection(type="agent.error_posted")
    assert await worth_reading(recorder.log.database, errors, 0, 3005) == [
        (512, 1024),
        (2560, 3005),
    ]


async def test_a_type_that_never_occurs_reads_no_full_block_however_many_agents_there_are(
    api, recorder, caught_up
):
    for start in range(0, 4000, 1000):
        names = [{"name": str(n)} for n in range(start, start + 1000)]
        await api.post(
            "/batch", items=[{"tool": "register_agent", "arguments": it} for it in names]
        )
    await caught_up()

    for name in EVENT_TYPES.keys() - {"agent.registered", "key.created"}:
        assert await worth_reading(recorder.log.database, Selection(type=name), 0, 3584) == [], name
