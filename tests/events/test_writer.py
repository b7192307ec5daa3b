import asyncio
import dataclasses

import pytest

from mcpolly.events import writer
from mcpolly.events.agents import StatusPosted
from mcpolly.events.refusals import Fault, NotFound, Unavailable
from mcpolly.events.verify import verify_log
from mcpolly.handlers.agents import get_agent
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.reports import post_status, register_agent
from mcpolly.handlers.stops import stop_agent
from mcpolly.handlers.upkeep import check_projections
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.activity import ACTIVITY


def status(recorder, state="running", agent="a"):
    return post_status(recorder, HOST, {"agent_id": agent, "state": state})


async def test_writes_that_wait_together_commit_together_and_a_refused_one_fails_alone(recorder):
    await register_agent(recorder, HOST, {"name": "a"})
    commits = []
    recorder.log.listeners.append(lambda types: commits.append(recorder.log.head))

    calls = [status(recorder, agent="nobody" if n == 7 else "a") for n in range(50)]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)

    assert commits == [1 + 49]
    assert [n for n, it in enumerate(outcomes) if isinstance(it, NotFound)] == [7]


async def test_an_inline_projector_that_raises_fails_only_its_command(database):
    def fold(record, state):
        if isinstance(record.event, StatusPosted) and record.event.state == "paused":
            raise ZeroDivisionError
        return ACTIVITY.fold(record, state)

    brittle = dataclasses.replace(ACTIVITY, fold=fold)
    projections = [brittle if it is ACTIVITY else it for it in PROJECTIONS]
    async with open_recorder(database, create=True, projections=projections) as recorder:
        await register_agent(recorder, HOST, {"name": "a"})
        calls = [status(recorder, it) for it in ("starting", "paused", "running", "paused")]
        outcomes = await asyncio.gather(*calls, return_exceptions=True)

        assert [isinstance(it, Unavailable) for it in outcomes] == [False, True, False, True]
        assert (await get_agent(recorder, HOST, {"agent_id": "a"})).current_state == "running"
        assert (await verify_log(recorder.log)).position == 3
        assert not any(it.difference for it in await check_projections(recorder, HOST, {}))


async def test_a_report_that_breaks_a_fold_is_not_to_be_sent_again(api, monkeypatch):
    agent = await api.register()
    monkeypatch.setattr("mcpolly.projections.agents.evolve", lambda *_: 1 / 0)

    report = {"agent_id": agent, "state": "running"}
    reply = await api.client.post("/api/v1/status", json=report, headers=api.headers)

    assert (reply.status, reply.headers.get("Retry-After")) == (500, None)
    assert "ZeroDivisionError" in (await reply.json())["error"]


@pytest.mark.parametrize("place", range(3))
async def test_a_queued_statement_that_fails_is_blamed_on_its_own_job(recorder, place):
    async def faulty(batch):
        batch.sql.execute("INSERT INTO log SELECT no_such_column")

    calls = [register_agent(recorder, HOST, {"name": name}) for name in "ab"]
    calls.insert(place, recorder.writer.run(faulty))
    outcomes = await asyncio.gather(*calls, return_exceptions=True)

    assert isinstance(outcomes.pop(place), Fault)
    assert [it.created for it in outcomes] == [True, True]


async def test_a_caller_that_leaves_cancels_nothing(recorder):
    await register_agent(recorder, HOST, {"name": "a"})
    leaving = asyncio.create_task(status(recorder, "completed"))
    await asyncio.sleep(0)
    leaving.cancel()

    await recorder.log.wait(1)
    assert (await get_agent(recorder, HOST, {"agent_id": "a"})).current_state == "completed"


async def test_a_full_queue_answers_429_and_recovers(api, recorder, monkeypatch):
    agent = await api.register()
    monkeypatch.setattr(writer, "MAX_QUEUED", 3)
    started, release = asyncio.Event(), asyncio.Event()

    async def hold(batch):
        started.set()
        await release.wait()

    holding = asyncio.create_task(recorder.writer.run(hold))
    await started.wait()
    waiting = asyncio.gather(*(status(recorder, agent=agent) for _ in range(3)))
    body = {"agent_id": agent, "state": "running"}
    reply = await api.client.post("/api/v1/status", json=body, headers=api.headers)
    release.set()
    await asyncio.gather(holding, waiting)

    assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    await api.status(agent)


async def test_decisions_see_what_another_process_wrote(recorder, database):
    await register_agent(recorder, HOST, {"name": "a"})
    assert not (await status(recorder)).stop_requested

    async with open_recorder(database) as other:
        await stop_agent(other, HOST, {"agent_id": "a"})

    assert (await status(recorder)).stop_requested
    assert (await verify_log(recorder.log)).position == 5


async def test_closing_finishes_what_is_queued_and_takes_no_more(database):
    async with open_recorder(database, create=True) as recorder:
        await register_agent(recorder, HOST, {"name": "a"})
        queued = asyncio.gather(*(status(recorder) for _ in range(5)))
        await asyncio.sleep(0)

    assert len(await queued) == 5
    with pytest.raises(Unavailable, match="shutting down"):
        await status(recorder)


async def test_a_listener_that_raises_does_not_disown_a_commit(recorder):
    recorder.log.listeners.append(lambda types: 1 / 0)

    assert (await register_agent(recorder, HOST, {"name": "a"})).created
