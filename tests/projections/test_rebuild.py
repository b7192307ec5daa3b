import asyncio
import dataclasses

import pytest

from mcpolly.events.refusals import Conflict, NotFound, Unavailable
from mcpolly.handlers.agents import list_agents
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.reports import post_status
from mcpolly.handlers.upkeep import check_projections, list_projections, rebuild_projections
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.activity import ACTIVITY
from mcpolly.projections.agents import AGENTS
from mcpolly.projections.runner import workspace
from mcpolly.projections.runner.replay import Stalled
from tests.support.sql import drop_table, live_table, run_sql, tables_in


@pytest.fixture
async def busy(api):
    """More events than a page of any kind holds."""
    names = [f"agent {n}" for n in range(50)]
    await api.post(
        "/batch", items=[{"tool": "register_agent", "arguments": {"name": it}} for it in names]
    )
    for state in ("starting", "running", "waiting", "running", "paused", "running"):
        reports = [{"agent_id": name, "state": state, "message": state} for name in names * 20]
        await api.post("/batch", items=[{"tool": "post_status", "arguments": it} for it in reports])


def tables(database):
    return len(tables_in(database))


def replacing(old, **changes):
    return [dataclasses.replace(old, **changes) if it is old else it for it in PROJECTIONS]


async def differences(recorder):
    return {it.name for it in await check_projections(recorder, HOST, {}) if it.difference}


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("agents", "UPDATE {} SET state = 'completed'"),
        ("activity", "DELETE FROM {0} WHERE position = (SELECT max(position) FROM {0})"),
        ("activity", "INSERT INTO {} VALUES (9223372036854775807, 1, 1, 1)"),
    ],
)
async def test_check_finds_damage_and_a_rebuild_mends_it(
    api, busy, recorder, database, name, damage
):
    before, count = await api.get("/agents"), tables(database)
    run_sql(database, damage.format(live_table(database, name)))
    assert await differences(recorder) == {name}

    await rebuild_projections(recorder, HOST, {"names": [name]})

    assert await api.get("/agents") == before
    assert await differences(recorder) == set()
    assert tables(database) == count


async def test_a_dropped_table_is_rebuilt(api, recorder, database):
    await api.register()
    drop_table(database, live_table(database, "agents"))

    await rebuild_projections(recorder, HOST, {})

    assert len(await api.get("/agents")) == 1


async def test_reads_and_writes_go_on_during_another_process_s_rebuild(
    api, busy, recorder, database, clock
):
    async with open_recorder(database, clock=clock) as other:
        rebuilding = asyncio.create_task(rebuild_projections(other, HOST, {}))
        turns = 0
        while not rebuilding.done():
            turns += 1
            await api.status("agent 0", message=f"turn {turns}")
            listed = await api.get("/agents")
            assert (len(listed), listed[0]["last_message"]) == (50, f"turn {turns}")
        await rebuilding
    await api.status("agent 1", "completed")

    assert turns > 1
    assert (await api.get("/agents"))[0]["current_state"] == "completed"
    assert await differences(recorder) == set()


async def test_a_rebuild_is_right_when_its_state_outgrows_memory(api, busy, recorder, monkeypatch):
    before = await api.get("/agents")
    monkeypatch.setattr(workspace, "_MAX_CACHED", 10)

    await rebuild_projections(recorder, HOST, {})

    assert await api.get("/agents") == before


async def test_a_lease_keeps_rivals_out_until_it_expires(api, recorder, database, clock):
    await api.register()
    count = tables(database)
    async with recorder.rebuilder.aside([AGENTS]) as slow:
        assert (await list_projections(recorder, HOST, {}))[0].rebuilding_at == 0
        with pytest.raises(Conflict, match="already being rebuilt"):
            await rebuild_projections(recorder, HOST, {})

        clock.advance(16)
        await rebuild_projections(recorder, HOST, {})
        assert tables(database) == count

        with pytest.raises(Conflict, match="took over"):
            await recorder.rebuilder.approach(slow, recorder.log.head)
    assert await differences(recorder) == set()


async def test_a_rebuild_that_fails_leaves_the_live_projection(api, database):
    await api.register()
    count = tables(database)

    async with open_recorder(
        database, projections=replacing(AGENTS, fold=lambda *_: 1 / 0)
    ) as other:
        with pytest.raises(Stalled, match="agents projection fails at position 2"):
            await rebuild_projections(other, HOST, {})

    assert (len(await api.get("/agents")), tables(database)) == (1, count)


async def test_a_new_version_rebuilds_by_itself_and_the_old_program_stops_writing(api, database):
    agent = await api.register()

    async with open_recorder(database, projections=replacing(ACTIVITY, version=99)) as newer:
        assert (await list_projections(newer, HOST, {}))[1].version == 99
        await post_status(newer, HOST, {"agent_id": agent, "state": "running"})
        assert await differences(newer) == set()

    reply = await api.post("/status", 503, agent_id=agent, state="paused")
    assert "Another version" in reply["error"]
    assert (await api.client.get("/ready")).status == 503


async def test_a_projection_that_missed_events_catches_up_at_start(api, recorder, database):
    agent = await api.register()
    without = [it for it in PROJECTIONS if it is not ACTIVITY]
    async with open_recorder(database, projections=without) as older:
        await post_status(older, HOST, {"agent_id": agent, "state": "running"})
    with pytest.raises(Unavailable):
        await post_status(recorder, HOST, {"agent_id": agent, "state": "paused"})

    async with open_recorder(database) as restarted:
        assert await differences(restarted) == set()
    assert len(await api.get(f"/agents/{agent}/activity")) == 1


async def test_states_and_counts_do_not_depend_on_text(api, recorder, database):
    agent = await api.register()
    for message in ("boom 1", "boom 2", "another"):
        await api.post("/errors", agent_id=agent, message=message)
    await api.post(f"/agents/{agent}/stop", reason="enough")

    await api.post("/erasures", positions=f"1-{await api.head()}", reason="all of it")
    await rebuild_projections(recorder, HOST, {})

    [found] = await list_agents(recorder, HOST, {})
    assert (found.name, found.current_state, found.stop_requested) == ("[erased]", "stopping", True)
    assert [group["count"] for group in await api.get("/errors/groups")] == [1, 2]


async def test_an_unknown_name_lists_the_projections(recorder):
    with pytest.raises(NotFound, match="agents, activity"):
        await rebuild_projections(recorder, HOST, {"names": ["agent"]})


async def test_a_rebuild_s_failure_is_listed_on_every_node_until_one_succeeds(
    api, recorder, database
):
    async def list_failures():
        rows = await api.get("/projections")
        return [row["rebuild_failure"] for row in rows if row["rebuild_failure"]]

    await api.register()
    broken_projections = replacing(AGENTS, fold=lambda *_: 1 / 0)
    async with open_recorder(database, projections=broken_projections) as second_node:
        with pytest.raises(Stalled) as stalled:
            await rebuild_projections(second_node, HOST, {"names": ["agents"]})
    assert await list_failures() == [str(stalled.value)]

    await rebuild_projections(recorder, HOST, {"names": ["agents"]})

    assert await list_failures() == []
