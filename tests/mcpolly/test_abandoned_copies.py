"""A killed restore, import or backup leaves no copy of the text that an erasure would miss."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.sql import run_sql

SECRET_TEXT = "zqxjplanted"
RUST_SCRIPT = Path(__file__).parents[2] / "fixtures" / "rust.sql"
# Run the command line, and block just before the finished copy is renamed into place.
PAUSING_PROGRAM = """
import pathlib, sys
from mcpolly.cli import main

rename = pathlib.Path.replace

def pause_then_rename(path, target):
    if path.suffix == ".db":
        print(path.parent.resolve(), flush=True)
        sys.stdin.readline()
    return rename(path, target)

pathlib.Path.replace = pause_then_rename
main()
"""
COMMANDS = {
    "restore": ["restore", "external/source.db", "--force"],
    "import": ["import", "external/rust.db"],
    "backup": ["backup"],
    "backup_to_other_directory": ["backup", "external/target.db"],
}


@pytest.fixture(autouse=True)
def create_inputs(home):
    home.env["MCPOLLY_EMBEDDING_MODEL"] = "none"
    home.run("keys", "create", "--label", SECRET_TEXT)
    (home.folder / "external").mkdir()
    home.run("backup", "external/source.db")
    run_sql(home.folder / "external/rust.db", RUST_SCRIPT.read_text().partition("INSERT")[0])


@contextmanager
def pause_command(home, arguments):
    """Yield the paused process and the directory of its copy, and kill it afterwards."""
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING_PROGRAM, *arguments],
        cwd=home.folder,
        env=home.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            directory = Path(process.stdout.readline().strip())
            assert any(SECRET_TEXT.encode() in path.read_bytes() for path in directory.glob("*.db"))
            yield process, directory
        finally:
            process.kill()


def leave_abandoned_copy(home, arguments):
    with pause_command(home, arguments) as (_, directory):
        return directory


def list_staging_paths(home):
    return [*home.folder.rglob("*.staged-*"), *home.folder.rglob(".mcpolly-unfinished-*")]


def erase_label(home):
    return home.run("erase", 1, "--reason", "Personal data", "--yes").stdout


def test_server_start_removes_copy_of_killed_restore(home):
    directory = leave_abandoned_copy(home, COMMANDS["restore"])

    home.serve()

    assert not directory.exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_erasure_removes_copy_of_killed_command(home, command):
    leave_abandoned_copy(home, COMMANDS[command])

    erase_label(home)

    assert list_staging_paths(home) == []


def test_backup_removes_copy_that_killed_backup_of_other_database_left(home):
    leave_abandoned_copy(home, COMMANDS["backup_to_other_directory"])
    (home.folder / "other").mkdir()
    home.run("keys", "create", "--database", "other/mcpolly.db")

    home.run("backup", "external/other.db", "--database", "other/mcpolly.db")

    assert list((home.folder / "external").glob(".mcpolly-unfinished-*")) == []


def test_running_backup_is_named_by_erasure_and_finishes(home):
    with pause_command(home, COMMANDS["backup_to_other_directory"]) as (process, directory):
        home.run("backup", "external/second.db")
        assert str(directory) in erase_label(home)

        process.communicate("\n")
        assert process.returncode == 0

    home.run("verify", "external/target.db")
    assert list_staging_paths(home) == []


def test_link_with_staging_name_does_not_cause_removal_of_its_target(home):
    (home.folder / "mcpolly.db.staged-link").symlink_to(home.folder / "external")

    erase_label(home)

    assert (home.folder / "external/source.db").exists()
