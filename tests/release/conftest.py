from contextlib import AsyncExitStack
from datetime import datetime

import pytest

from mcpolly.events.times import to_micros
from mcpolly.handlers.recorder import open_recorder
from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.release.files import extract_database
from tests.support.clock import Clock


@pytest.fixture
def released_database(tmp_path):
    return extract_database(tmp_path / "released.db")


@pytest.fixture
def clock():
    """The time at which the release gave the responses in `responses.json`."""
    clock = Clock()
    clock.now = to_micros(datetime.fromisoformat("2027-01-02T03:30:00Z"))
    return clock


@pytest.fixture
async def start_server(clock, aiohttp_client):
    """Open a database as `serve` does, but with no reactors, and return an HTTP client."""

    async def start(location):
        recorder = await stack.enter_async_context(open_recorder(location, clock=clock))
        for run_background_task in recorder.background_work().values():
            recorder.start(run_background_task())
        app = create_app(Site(recorder, lambda notice: None))
        return await stack.enter_async_context(await aiohttp_client(app))

    async with AsyncExitStack() as stack:
        yield start
