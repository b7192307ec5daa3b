import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from mcpolly.events.agents import StatusPosted
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.upkeep import check_projections, list_projections, rebuild_projections
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.projection import Projection, Table
from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.support.reactors import start_background_work


@dataclass
class Tally:
    agent: int
    total: int = 0


def tallies(step=1, version=1, fails_on=None):
    def fold(record, tally):
        tally = tally or Tally(record.key)
        tally.total += step
        assert record.event.state != fails_on
        return (tally,)

    table = Table("counts", Tally, key="agent")
    return Projection("counts", version, (StatusPosted,), fold, table, inline=False)


@asynccontextmanager
async def running(database, projection, aiohttp_client):
    async with (
        open_recorder(database, projections=[*PROJECTIONS, projection]) as recorder,
        await aiohttp_client(create_app(Site(recorder, print))) as client,
    ):
        start_background_work(recorder)
        yield recorder, client


async def settled(recorder, condition=lambda it: it.lag == 0):
    """The projection's status and total, once it meets the condition."""
    async with asyncio.timeout(20):
        while not condition(status := (await list_projections(recorder, HOST, {}))[-1]):
            await asyncio.sleep(0.01)
    [(total,)] = await recorder.log.database.fetch("SELECT sum(total) FROM counts")
    return status, total


async def test_it_catches_up_follows_and_resumes_from_its_checkpoint(api, database, aiohttp_client):
    agent = await api.register()
    for total in (2, 4):
        await api.status(agent)
        async with running(database, tallies(), aiohttp_client) as (recorder, _):
            await api.status(agent)
            assert (await settled(recorder))[1] == total


async def test_two_runners_count_each_event_once(api, database, aiohttp_client):
    agent = await api.register()
    async with (
        running(database, tallies(), aiohttp_client) as (recorder, _),
        running(database, tallies(), aiohttp_client),
    ):
        for _ in range(30):
            await api.status(agent)
        assert (await settled(recorder))[1] == 30


async def test_it_goes_on_after_a_rebuild(api, database, aiohttp_client):
    agent = await api.register()
    async with running(database, tallies(), aiohttp_client) as (recorder, _):
        await api.status(agent)
        await settled(recorder)
        await rebuild_projections(recorder, HOST, {"names": ["counts"]})
        await api.status(agent)

        assert (await settled(recorder))[1] == 2
        assert not any(it.difference for it in await check_projections(recorder, HOST, {}))


async def test_a_fold_that_raises_stalls_there_and_harms_nothing_else(
    api, database, aiohttp_client
):
    agent = await api.register()
    for state in ("starting", "running", "paused", "running"):
        await api.status(agent, state)

    async with running(database, tallies(fails_on="paused"), aiohttp_client) as (recorder, client):
        status, total = await settled(recorder, lambda it: it.stall)
        assert (status.position, total) == (4, 2)
        assert "fails at position 5" in status.stall
        assert (await client.get("/ready")).status == 200
        await api.status(agent)

    async with running(database, tallies(), aiohttp_client) as (recorder, _):
        status, total = await settled(recorder)
        assert (status.stall, total) == (None, 5)


async def test_a_new_version_rebuilds_by_itself(api, database, aiohttp_client):
    await api.status(await api.register())
    async with running(database, tallies(), aiohttp_client) as (recorder, _):
        await settled(recorder)

    async with running(database, tallies(step=10, version=2), aiohttp_client) as (recorder, _):
        assert (await settled(recorder, lambda it: it.version == 2))[1] == 10
