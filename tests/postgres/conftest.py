import pytest

from mcpolly.events.places import Postgres
from mcpolly.handlers.recorder import open_recorder
from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.support.api import Api


@pytest.fixture
def database(postgres, tmp_path):
    with postgres.schema() as url:
        yield Postgres.at(url, tmp_path / "mcpolly.db")


@pytest.fixture
async def second(database, recorder, clock):
    """Another node's recorder."""
    async with open_recorder(database, clock=clock) as opened:
        yield opened


@pytest.fixture
async def far(api, second, told, aiohttp_server, aiohttp_client):
    """The JSON API of that node, with the same key."""
    server = await aiohttp_server(create_app(Site(second, told.append)))
    async with await aiohttp_client(server) as client:
        yield Api(client, api.key)
