"""What is done through one node shows through the other."""

import asyncio

import pytest

from mcpolly.events.refusals import Conflict
from mcpolly.handlers.assistant import presence
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST, ITSELF
from mcpolly.handlers.leading import lead
from mcpolly.handlers.nodes import Present
from mcpolly.handlers.reports import register_agent
from mcpolly.handlers.upkeep import check_projections, rebuild_projections
from tests.support.api import Api
from tests.support.sql import run_sql, stored_bytes
from tests.support.talk import Talk
from tests.support.waiting import async_wait_until
from tests.web.mcp.wire import ERAS, Wire, next_message
from tests.web.pages.test_live import next_position
from tests.web.pages.test_login_and_reset import code_from, post


async def test_a_revoked_key_stops_working_and_its_stream_ends(api, far):
    made = await api.post("/keys", 201, label="auditor", role="auditor")
    there = Api(far.client, made["key"])
    async with far.client.get("/api/v1/events/stream", headers=there.headers) as stream:
        assert stream.status == 200

        await api.delete(f"/keys/{made['id']}", 204)

        await asyncio.wait_for(stream.read(), 20)
    await there.get("/agents", 401)


async def test_a_live_page_hears_of_an_event(api, far):
    async with far.client.get("/live", headers=far.headers) as reply:
        await api.register()

        while await next_position(reply) < 2:
            pass
    assert [it["name"] for it in await far.get("/agents")] == ["builder"]


async def test_it_is_woken_by_a_notification_and_does_not_need_one(api, second, monkeypatch):
    await api.register("a")
    await second.log.wait(1)
    monkeypatch.setattr("mcpolly.events.postgres.database._BEAT_SECONDS", 600)
    await asyncio.sleep(0.6)
    await api.register("b")
    await asyncio.wait_for(second.log.wait(2), 20)

    monkeypatch.undo()
    await api.register("c")
    await second.log.wait(3)
    monkeypatch.setattr(second.log.database._woken, "set", lambda: None)
    await api.register("d")
    await asyncio.wait_for(second.log.wait(4), 20)


@pytest.mark.parametrize("version", ERAS)
async def test_a_client_is_told_of_a_skill_and_is_listed(api, far, version):
    stream = await Wire(far, version).listen()
    [client] = await async_wait_until(lambda: api.get("/clients"))

    await api.skill()

    assert (await next_message(stream))["method"] == "notifications/tools/list_changed"
    assert client["protocol_version"] == version


async def test_a_stop_and_a_message_reach_the_agent_once(api, far):
    agent = await api.register()
    for node in (api, far):
        await node.status(agent)

    await api.post(f"/agents/{agent}/messages", 201, message="Use staging")
    await api.post(f"/agents/{agent}/stop")

    first, again = await far.status(agent), await api.status(agent)
    assert (first["stop_requested"], first["messages"]) == (True, ["Use staging"])
    assert not again.get("messages")


async def test_writes_through_both_during_rebuilds_leave_right_projections(api, far, recorder):
    agents = [await api.register(f"a{n}") for n in range(5)]

    async def report(node):
        for number in range(60):
            await node.error(agents[number % 5], f"boom {'ab'[number % 2]}")
            await node.get("/agents", at=1 + number)

    rebuild = rebuild_projections(recorder, HOST, {})
    await asyncio.gather(rebuild, *map(report, [api, far] * 3))

    assert sum(it["count"] for it in await far.get("/errors/groups")) == 360
    assert not any(it.difference for it in await check_projections(recorder, HOST, {}))


async def test_a_reset_code_from_one_node_works_once_on_either(api, far, told):
    code = await code_from(api.client, told)

    assert (await post(far.client, "/reset", code=code)).status == 200
    assert (await post(api.client, "/reset", code=code)).status == 401


async def test_an_answer_is_seen_growing_and_outlives_the_other_s_start(
    api, far, second, model, monkeypatch
):
    monkeypatch.setattr(presence, "LAG_SECONDS", 0.3)
    model.plan(["So far", go_on := asyncio.Event(), ", so good"])
    there = Talk(far)
    there.id = (await Talk(api).ask()).id
    await there.until(lambda turn: turn["unfinished"] == "So far")

    second.start(presence.end_abandoned_turns(Context(second, ITSELF)))
    await asyncio.sleep(1)
    go_on.set()

    assert (await there.ended()).turn["outcome"] == "answered"


async def test_the_turn_of_a_node_that_has_died_is_ended(
    api, far, recorder, second, model, monkeypatch
):
    monkeypatch.setattr(presence, "LAG_SECONDS", 0.05)
    monkeypatch.setattr("mcpolly.events.postgres.database._IS_UP", "seen > now() - INTERVAL '1.5s'")
    model.plan(["So far", never := asyncio.Event()])
    there = Talk(far)
    there.id = (await Talk(api).ask()).id
    await there.until(lambda turn: turn["unfinished"])
    second.start(presence.end_abandoned_turns(Context(second, ITSELF)))

    await recorder.close()

    assert (await there.ended()).turn["problem"] == "The server stopped. Ask again."
    never.set()


async def test_a_node_that_has_lost_the_lead_cannot_commit(database, recorder, second, monkeypatch):
    # The first does not get to notice.
    monkeypatch.setattr("mcpolly.handlers.leading._CONFIRM_SECONDS", 600)
    leaders, deposed, outcome = [], asyncio.Event(), asyncio.Future()

    async def first():
        leaders.append("first")
        await deposed.wait()
        late = register_agent(recorder, HOST, {"name": "late"})
        outcome.set_result(*await asyncio.gather(late, return_exceptions=True))

    async def other():
        await register_agent(second, HOST, {"name": "new"})
        leaders.append("second")
        deposed.set()

    recorder.start(lead(recorder, lambda: {"work": first}))
    await async_wait_until(lambda: leaders)
    holders = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_advisory_lock%'"
    [(holder,)] = run_sql(database, holders)
    second.start(lead(second, lambda: {"work": other}))
    await asyncio.sleep(0.5)
    assert leaders == ["first"]

    run_sql(database, f"SELECT pg_terminate_backend({holder})")

    assert isinstance(await outcome, Conflict)
    assert run_sql(database, "SELECT name FROM agent_names") == [("new",)]
    assert (await register_agent(recorder, HOST, {"name": "still serving"})).created


async def test_an_erasure_takes_the_words_that_a_dead_node_was_showing(api, database):
    await api.register()
    shown = Present(answers={1: "Zebra"}).model_dump_json()
    run_sql(database, f"INSERT INTO nodes VALUES ('dead', now() - INTERVAL '1 hour', '{shown}')")

    await api.post("/erasures", reason="Private", positions=[2])

    assert b"Zebra" not in stored_bytes(database)
