"""Readiness and backups on a real filesystem with no free space."""

import signal
import subprocess
import urllib.request
from contextlib import suppress
from urllib.error import HTTPError

import pytest

from tests.support.processes import need

pytestmark = pytest.mark.system


@pytest.fixture
def small_disk(home):
    """An 8 MiB filesystem that holds the database of `home`."""
    directory = home.folder / "disk"
    directory.mkdir()
    command = [need("mount"), "-t", "tmpfs", "-o", "size=8m", "tmpfs", directory]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    home.env |= {"MCPOLLY_DATABASE_URL": "disk/mcpolly.db", "MCPOLLY_EMBEDDING_MODEL": "none"}
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def fill_disk(directory):
    """Return the file that takes the remaining space."""
    path = directory / "filler"
    with suppress(OSError):
        path.write_bytes(bytes(8 << 20))
    return path


def test_ready_fails_on_full_disk_and_recovers_without_a_write(home, small_disk):
    url = f"{home.serve().url}/ready"
    filler = fill_disk(small_disk)

    with pytest.raises(HTTPError, match="503") as failure:
        urllib.request.urlopen(url)
    message = failure.value.read().decode()
    filler.unlink()

    assert "disk is full" in message
    assert str(small_disk) not in message
    assert urllib.request.urlopen(url).status == 200


@pytest.mark.parametrize("server_state", ["running", "stopped", "killed"])
def test_first_backup_from_full_disk_restores_every_event(home, small_disk, server_state):
    server = home.serve()
    home.run("keys", "create", "--label", "latest")
    if server_state != "running":
        server.stop(signal.SIGKILL if server_state == "killed" else signal.SIGTERM)
    if server_state == "stopped":
        assert not (small_disk / "mcpolly.db-shm").exists()
    fill_disk(small_disk)

    home.run("backup", "backup.db")

    home.run("restore", "backup.db", "--database", "restored.db")
    assert "latest" in home.run("keys", "list", "--database", "restored.db").stdout


def test_database_can_be_created_after_attempt_on_full_disk(home, small_disk):
    filler = fill_disk(small_disk)
    assert "full" in home.run("keys", "create", expect=1).stderr
    filler.unlink()

    home.run("keys", "create")
