"""The connections and the spool that the released `connect` and `hook` wrote still work."""

import asyncio
import hashlib
import tarfile
import zlib

import pytest

from tests.release.files import RELEASE_DIRECTORY, get_key
from tests.support.api import Api
from tests.support.laptop import Laptop
from tests.support.waiting import async_wait_until

RELEASED_ROOT = "/tmp/mcpolly-release"
RELEASED_URL = "http://127.0.0.1:18417"


def extract_archive(name, directory):
    with tarfile.open(RELEASE_DIRECTORY / name) as archive:
        archive.extractall(directory, filter="tar")


# The release names two files after a path and a URL, which differ in each test. Its formulas are
# repeated here so that a change to the current ones fails.


def compute_project_connection_name(project_directory):
    return f"cursor-{hashlib.sha256(str(project_directory).encode()).hexdigest()[:8]}.json"


def compute_spool_name(url):
    return f"claude-code-{zlib.crc32(url.encode()):08x}{zlib.adler32(url.encode()):08x}"


def install_connected_home(laptop, url):
    """Extract the connected home directory, with the paths of `laptop` and the server at `url`."""
    old_name = compute_project_connection_name(f"{RELEASED_ROOT}/home/shop")
    new_name = compute_project_connection_name(laptop.folder)
    replacements = {
        f"{RELEASED_ROOT}/home": str(laptop.home),
        f"{RELEASED_ROOT}/bin/mcpolly": str(laptop.program),
        RELEASED_URL: url,
        old_name: new_name,
    }
    extract_archive("home-connected.tar.xz", laptop.home)
    for path in laptop.home.rglob("*"):
        if path.is_file():
            text = path.read_text("utf-8")
            for old, new in replacements.items():
                text = text.replace(old, new)
            path.write_text(text, "utf-8")
    connections_directory = laptop.home / ".config/mcpolly/connections"
    (connections_directory / old_name).rename(connections_directory / new_name)


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path / "home")


async def test_saved_hook_command_reports_and_delivers_spool(
    laptop, released_database, start_server
):
    client = await start_server(released_database)
    admin = Api(client, get_key("admin-1"))
    url = str(client.make_url("")).rstrip("/")
    install_connected_home(laptop, url)
    spools_directory = laptop.home / ".local/state/mcpolly/spool"
    extract_archive("spool.tar.xz", spools_directory)
    spool_directory = spools_directory / compute_spool_name(url)
    (spools_directory / compute_spool_name(RELEASED_URL)).rename(spool_directory)
    [hook] = laptop.read(".claude/settings.json")["hooks"]["SessionStart"][0]["hooks"]
    payload = {"hook_event_name": "SessionStart", "session_id": "live", "cwd": "/home/dev/live"}

    async def run_hook_and_check_spool():
        await asyncio.to_thread(laptop.shell, hook["command"], payload)
        return not list(spool_directory.glob("*.event"))

    await async_wait_until(run_hook_and_check_spool, 60)

    agents = await admin.named()
    assert agents["live"]["session_id"] == "live"
    assert agents["outage"]["session_id"] == "session-spooled"
    [call] = await admin.calls(agents["outage"])
    assert (call["input_summary"], call["status"]) == ("make check", "success")


def test_disconnect_restores_home_as_before_released_connect(laptop, tmp_path):
    original = Laptop(tmp_path / "original")
    extract_archive("home-before-connect.tar.xz", original.home)
    install_connected_home(laptop, RELEASED_URL)

    for arguments in (["cursor", "--project"], ["gemini"], ["codex"], ["claude-code"]):
        assert "Disconnected" in laptop.run("disconnect", *arguments, "--yes").stdout

    assert laptop.snapshot() == original.snapshot()
