import json
import os
import pty
import re
import subprocess
import sys
from datetime import datetime, timedelta

import aiohttp
import pytest

from mcpolly.cli.options import local_end, local_time
from tests.support import verifier
from tests.support.api import Api
from tests.support.sql import live_table, run_sql


@pytest.fixture
async def agent(api, clock):
    """The server is up, on the database that `home` runs commands on."""
    agent_id = await api.register()
    await api.status(agent_id, message="\x1b]0;title\x07\x1b[2J[bold]compiling\r\n内部")
    clock.advance(3600)
    await api.status(agent_id, "completed", message="done")
    return agent_id


def test_help_loads_none_of_the_heavy_libraries():
    code = (
        "import sys, mcpolly.cli; print(*{'mcp', 'pydantic', 'aiohttp', 'rich'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_keys_are_created_listed_and_revoked(home):
    made = home.run("keys", "create", "--label", "ci")
    assert re.fullmatch(r"mcp_[\w-]{43}\n", made.stdout)
    [key] = json.loads(home.run("keys", "list", "--json").stdout)
    assert (key["role"], key["key_prefix"]) == ("agent", made.stdout[-5:-1])

    home.run("keys", "revoke", key["id"])

    assert "revoked" in home.run("keys", "list").stdout
    assert "No active key" in home.run("keys", "revoke", key["id"], expect=1).stderr
    home.run("keys", "create", "--role", "boss", expect=2)


async def test_reset_replaces_admin_keys_and_leaves_the_fleet_connected(home):
    old, fleet, server = home.key(), home.key("agent"), home.serve()
    async with aiohttp.ClientSession(server.url) as client:
        stream = await client.get("/api/v1/events/stream?after=2", headers={"X-API-Key": old})

        [new] = re.findall(r"mcp_[\w-]{43}", home.run("reset").stdout)

        assert await stream.read() == b""
        await Api(client, old).get("/keys", 401)
        await Api(client, new).get("/keys")
        await Api(client, fleet).get("/agents")
    home.run("reset", "--all-keys", expect=1)
    home.run("reset", "--all-keys", "--yes")
    keys = json.loads(home.run("keys", "list", "--json").stdout)
    assert [key["revoked"] for key in keys] == [False, True, True, True]


async def test_agents_are_listed_in_local_time_now_or_then(home, agent):
    beijing = {"TZ": "CST-8"}

    assert "completed  2027-01-02 12:00:00 CST  done" in home.run("agents", env=beijing).stdout
    then = home.run("agents", "--at", "2027-01-02 11:30", env=beijing).stdout
    assert then.endswith("running  2027-01-02 11:00:00 CST  [bold]compiling 内部\n")
    assert json.loads(home.run("agents", "--json").stdout)[0]["id"] == agent
    assert "not a time" in home.run("agents", "--at", "noon", expect=2).stderr


async def test_tail_follows_and_cannot_be_made_to_drive_the_terminal(home, api, agent):
    tail = home.start("tail", "-n", 2, stdout=subprocess.PIPE)
    try:
        assert tail.stdout.readline().endswith("builder  running  [bold]compiling 内部\n")
        assert tail.stdout.readline().endswith("done\n")
        await api.post("/errors", agent_id=agent, message="boom")
        assert tail.stdout.readline().endswith("builder  error  boom\n")
    finally:
        tail.kill()
        tail.communicate()

    lines = home.run("tail", "--json", "--after", 3, "--no-follow").stdout.splitlines()
    assert [json.loads(line)["position"] for line in lines] == [4, 5]


async def test_an_admin_finds_and_mends_a_damaged_projection(home, api, agent):
    run_sql(home.database, f"UPDATE {live_table(home.database, 'agents')} SET state = 'paused'")
    assert "projections rebuild agents" in home.run("projections", "check", expect=1).stderr

    assert "Rebuilt agents from 4 events" in home.run("projections", "rebuild", "agents").stdout

    home.run("projections", "check")
    assert {
        it["lag"]
        for it in json.loads(home.run("projections", "list", "--json").stdout)
        if it["mode"] == "inline"
    } == {0}
    assert (await api.get(f"/agents/{agent}"))["current_state"] == "completed"


async def test_an_auditor_exports_and_verifies_without_the_database(home, agent):
    home.run("export", "--output", "log.jsonl")
    file = home.folder / "log.jsonl"
    assert len(verifier.verify(file.read_text())) == 5
    assert "--force" in home.run("export", "--output", file, expect=1).stderr

    assert "Verified 5 events" in home.run("verify").stdout
    assert "Verified 5 events" in home.run("--database", "none.db", "verify", file).stdout
    file.write_text(file.read_text().replace('"done"', '"fine"'))
    assert "Position 4" in home.run("verify", file, expect=1).stderr


async def test_long_work_shows_progress_on_a_terminal_only(home, agent):
    ours, theirs = pty.openpty()
    process = home.start("projections", "rebuild", stderr=theirs, env={"TERM": "xterm"})

    assert process.wait(60) == 0
    assert b"Rebuilding" in os.read(ours, 65536)
    assert home.run("projections", "rebuild").stderr == ""


@pytest.mark.parametrize("command", ["agents", "verify", "reset", "export", "keys list"])
def test_only_serve_and_keys_create_make_a_database(home, command):
    assert "no database at" in home.run(*command.split(), expect=1).stderr
    assert list(home.folder.iterdir()) == []


def test_the_database_is_chosen_by_flag_then_our_variable_then_the_shared_one(home):
    env = {"DATABASE_URL": "sqlite:shared.db"}
    home.run("keys", "create", env=env)
    env["MCPOLLY_DATABASE_URL"] = "ours.db"
    home.run("keys", "create", env=env)
    home.run("keys", "create", "--database", "flag.db", env=env)

    assert {it.name for it in home.folder.iterdir()} == {"shared.db", "ours.db", "flag.db"}


def test_another_app_s_database_url_is_ignored_with_a_notice(home):
    made = home.run("keys", "create", env={"DATABASE_URL": "postgres://app:hunter2@db/shop"})

    assert ("ignored" in made.stderr, "hunter2" in made.stderr) == (True, False)
    assert home.database.exists()


def test_a_bad_setting_is_named(home):
    assert "PORT" in home.run("serve", env={"PORT": "http"}, expect=1).stderr


@pytest.mark.parametrize("name", ["mcpolly.db", "mcpolly.db-wal", "link"])
def test_an_export_never_replaces_the_database(home, name):
    home.key()
    (home.folder / "link").symlink_to(home.database)

    assert "part of the database" in home.run("export", "-o", name, "--force", expect=1).stderr
    home.run("verify")


def test_only_serve_and_rebuild_take_over_projections_of_another_version(home):
    home.key()
    run_sql(home.database, "UPDATE generations SET version = 99 WHERE projection = 'agents'")

    assert "another version" in home.run("agents", expect=1).stderr
    home.run("projections", "rebuild", "stops")
    home.run("agents")


def test_a_time_of_day_is_the_latest_such_and_a_last_date_is_whole():
    now = datetime.now().astimezone()
    for hours in (-1, 1):
        typed = f"{now + timedelta(hours=hours):%H:%M}"
        assert f"{local_time(typed):%H:%M}" == typed
        assert timedelta(0) <= now - local_time(typed) < timedelta(hours=25)
    assert local_end("2027-01-02") == local_time("2027-01-02 23:59:59.999999")
