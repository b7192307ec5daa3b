import pytest

from tests.support.laptop import Laptop
from tests.support.processes import Home


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    host = Home(tmp_path_factory.mktemp("host"))
    keys = {"admin": host.key(), "viewer": host.key("viewer")}
    keys |= {"agent": host.key("agent"), "second": host.key("agent")}
    running = host.serve()
    running.keys = keys
    yield running
    host.close()


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path.resolve() / "Jo's home")


@pytest.fixture
def connect(laptop, server):
    def run(client, *options, key="agent", **more):
        access = "--url", server.url, "--key", server.keys.get(key, key)
        return laptop.run("connect", client, *access, "--yes", *options, **more)

    return run


@pytest.fixture
def disconnect(laptop):
    return lambda *arguments, **more: laptop.run("disconnect", *arguments, "--yes", **more)
