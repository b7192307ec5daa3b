import asyncio
import itertools
from contextlib import ExitStack

import pytest
from hypothesis import settings

from mcpolly.events.places import Postgres
from mcpolly.handlers.assistant.setup import ModelChoice, Setup
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.keys import create_key
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.upkeep import list_projections
from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.support.api import Api
from tests.support.clock import Clock
from tests.support.coding.network import loopback_only
from tests.support.coding.workstation import Workstation
from tests.support.models import KEY, Models
from tests.support.postgres import Cluster
from tests.support.processes import Home
from tests.support.reactors import Reactors, start_background_work
from tests.support.receiver import Receiver

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_START_PROGRAMS = {"home", "workstation", "laptop", "postgres", "checkout", "node", "behind"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")
    parser.addoption("--postgres", action="store_true", help="Keep each test's log in PostgreSQL.")
    parser.addoption("--quick", action="store_true", help="Leave out tests that start programs.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        items[:] = [it for it in items if _START_PROGRAMS.isdisjoint(it.fixturenames)]
    if config.getoption("--postgres"):
        items[:] = [
            it
            for it in items
            if "new_database" in it.fixturenames and not it.get_closest_marker("sqlite")
        ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def new_database(request, tmp_path):
    """Makes places to keep a log in."""
    cluster = request.config.getoption("--postgres") and request.getfixturevalue("postgres")
    numbers = itertools.chain([""], itertools.count(2))

    def make():
        path = tmp_path / f"mcpolly{next(numbers)}.db"
        return Postgres.at(schemas.enter_context(cluster.schema()), path) if cluster else path

    with ExitStack() as schemas:
        yield make


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture
def embedder():
    return None


@pytest.fixture
async def recorder(database, clock, embedder):
    async with open_recorder(database, create=True, clock=clock, embedder=embedder) as opened:
        yield opened


@pytest.fixture
async def caught_up(recorder):
    """Starts the background projections. Await it to wait until they are at the head."""
    start_background_work(recorder)

    async def wait():
        async with asyncio.timeout(30):
            while any(it.lag for it in await list_projections(recorder, HOST, {})):
                await asyncio.sleep(0.01)

    return wait


@pytest.fixture
async def reactors(recorder, clock):
    made = Reactors(recorder, clock)
    await made.restart()
    return made


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
async def models(aiohttp_server):
    """A stand-in for the services of models, on loopback."""
    made = Models()
    made.url = str((await aiohttp_server(made.app)).make_url(""))
    return made


@pytest.fixture
def model(models, recorder):
    """The same, as this process's assistant's Gemini."""
    recorder.assistant = Setup(ModelChoice("google", "gemini-4-hydrogen", KEY, models.url))
    return models


@pytest.fixture
def told():
    """What the server has shown to whoever runs it."""
    return []


@pytest.fixture
async def client(recorder, told, aiohttp_server, aiohttp_client):
    """An HTTP client, with no key, of the application running in this process."""
    async with await aiohttp_client(
        await aiohttp_server(create_app(Site(recorder, told.append)))
    ) as started:
        yield started


@pytest.fixture
async def api(recorder, client):
    """The JSON API, as an admin."""
    return Api(client, (await create_key(recorder, HOST, {"label": "root", "role": "admin"})).key)


@pytest.fixture
def home(request, tmp_path):
    """Its commands use `database`, if the test has one."""
    made = Home(tmp_path)
    if "database" in request.fixturenames:
        made.use(request.getfixturevalue("database"))
    yield made
    made.close()


@pytest.fixture
def workstation(tmp_path, coding_client):
    """Parametrize `coding_client` with `claude_code`, `codex` or `gemini`."""
    with loopback_only():
        made = Workstation(tmp_path, coding_client)
        yield made
        made.mcpolly.close()
