import pytest

from tests.support.hooks import HookRunner, HookServer
from tests.support.laptop import Laptop


@pytest.fixture
def receiver():
    with HookServer() as server:
        yield server


@pytest.fixture
def laptop(tmp_path, receiver, monkeypatch):
    laptop = Laptop(tmp_path)
    laptop.env |= {"MCPOLLY_URL": receiver.url, "MCPOLLY_API_KEY": "mcp_key"}
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".local" / "state"))
    return laptop


@pytest.fixture
def hook(laptop):
    return HookRunner(laptop)
