import asyncio
import itertools
import json
import os
import pty
import random
import re
import resource
import signal
import stat
import sys

import aiohttp
import pytest

from tests.support import verifier
from tests.support.api import Api
from tests.support.waiting import wait_until

KEY, LINK = re.compile(r"mcp_[\w-]{43}"), re.compile(r"http://\S+/setup\?token=[\w-]{43}")


def session(server):
    return aiohttp.ClientSession(server.url, cookie_jar=aiohttp.CookieJar(unsafe=True))


async def test_without_a_terminal_the_first_key_goes_to_a_private_file(home):
    server = home.serve()
    handed = home.folder / "mcpolly.db.setup.txt"
    [key], [link] = KEY.findall(handed.read_text()), LINK.findall(handed.read_text())

    async with session(server) as client:
        await Api(client, key).get("/export")
        assert "Create agent key" in await (await client.get(link.removeprefix(server.url))).text()
    log = server.log.read_text()
    assert (key in log, link[-43:] in log, str(handed) in log) == (False, False, True)
    files = list(home.folder.glob("mcpolly.db*"))
    assert (len(files), {stat.S_IMODE(it.stat().st_mode) for it in files}) == (6, {0o600})

    server.stop()
    handed.unlink()
    home.serve()
    assert not handed.exists()


def test_on_a_terminal_the_first_key_is_shown_and_not_saved(home):
    ours, theirs = pty.openpty()
    process, shown = home.start("--port", 0, stdout=theirs, stderr=theirs), ""
    while "is ready" not in shown:
        shown += os.read(ours, 4096).decode()
    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 0
    assert (len(KEY.findall(shown)), len(LINK.findall(shown))) == (1, 1)
    assert not list(home.folder.glob("*.txt"))


def test_a_port_in_use_is_named_and_no_key_is_spent(home):
    port = home.serve().port

    failed = home.run("serve", "--port", port, "--database", "second.db", expect=1)

    assert f"port {port}" in failed.stderr
    assert home.run("keys", "list", "--json", "--database", "second.db").stdout.strip() == "[]"


async def test_a_garbled_request_does_not_put_its_key_in_the_server_log(home):
    key, server = home.key(), home.serve(env={"MCPOLLY_LOG_LEVEL": "debug"})
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(f"GET / HTTP/1.1\r\nHost: x\r\nX-API-Key: {key}\x01\r\n\r\n".encode())

    assert b" 400 " in await reader.readline()
    writer.close()
    server.stop()
    assert key not in server.log.read_text()


async def report_until_refused(server, key, numbers, acknowledged):
    """Sixteen callers, half of them over MCP."""

    async def caller(client, over_mcp):
        while True:
            report = {"agent_id": "a", "state": "running", "message": f"report {next(numbers)}"}
            call = {"name": "post_status", "arguments": report}
            rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            path, body = ("/mcp", rpc) if over_mcp else ("/api/v1/status", report)
            try:
                reply = await (
                    await client.post(path, json=body, headers={"X-API-Key": key})
                ).json()
            except aiohttp.ClientError:
                return
            if reply.get("result", {}).get("structuredContent", reply).get("status") == "ok":
                acknowledged.add(report["message"])

    async with session(server) as client:
        await client.post("/api/v1/agents/register", json={"name": "a"}, headers={"X-API-Key": key})
        await asyncio.gather(*(caller(client, n % 2) for n in range(16)))


async def interrupt_under_load(home, key, how, numbers, acknowledged, after):
    server, goal = home.serve(), len(acknowledged) + after
    load = asyncio.create_task(report_until_refused(server, key, numbers, acknowledged))
    async with asyncio.timeout(60):
        while len(acknowledged) < goal:
            await asyncio.sleep(0.001)
    status = await asyncio.to_thread(server.stop, how)
    await load
    return status


def stored_messages(home):
    events = verifier.verify(home.run("export").stdout)
    return [it["text"]["message"] for it in events if it["type"] == "agent.status_posted"]


async def test_every_acknowledged_event_survives_twenty_kills(home):
    key, numbers, acknowledged, chance = home.key(), itertools.count(), set(), random.Random(1)

    for _ in range(20):
        after = chance.randint(1, 600)
        await interrupt_under_load(home, key, signal.SIGKILL, numbers, acknowledged, after)

    stored = stored_messages(home)
    assert acknowledged <= set(stored)
    assert len(stored) == len(set(stored))
    home.run("verify")
    home.run("projections", "check")


async def test_sigterm_answers_all_that_it_stores(home):
    key, acknowledged = home.key(), set()

    status = await interrupt_under_load(
        home, key, signal.SIGTERM, itertools.count(), acknowledged, 300
    )

    assert status == 0
    assert not home.database.with_name("mcpolly.db-wal").exists()
    assert set(stored_messages(home)) == acknowledged
    assert [json.loads(it)["level"] for it in home.servers[0].log.open()] == ["info", "info"]


async def test_sigterm_ends_open_streams(home):
    key, server = home.key(), home.serve()
    async with session(server) as client:
        stream = await client.get("/api/v1/events/stream?after=1", headers={"X-API-Key": key})

        assert await asyncio.to_thread(server.stop) == 0
        assert await stream.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
async def test_a_full_disk_gives_503_and_recovers_by_itself(home):
    key, server = home.key(), home.serve()

    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async with session(server) as client:
        api = Api(client, key)
        agent = await api.register()
        await api.status(agent, "starting", message="before")
        limit_files(20_000)
        body = {"agent_id": agent, "state": "completed", "message": "refused"}
        reply = await client.post("/api/v1/status", json=body, headers=api.headers)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
        assert "full" in (await reply.json())["error"]
        await api.post("/batch", 503, items=[{"tool": "post_status", "arguments": body}])
        assert (await api.get(f"/agents/{agent}"))["current_state"] == "starting"
        for _ in range(2):
            assert (await client.get("/ready")).status == 503

        limit_files(resource.RLIM_INFINITY)
        assert (await client.get("/ready")).status == 200
        await api.post(f"/agents/{agent}/stop")
        await api.status(agent, message="after")

    assert stored_messages(home) == ["before", "after"]
    home.run("projections", "check")
    wait_until(lambda: "write failed" in server.log.read_text())


@pytest.mark.parametrize(("desktop", "opens"), [({"DISPLAY": ":9"}, True), ({}, False)])
def test_the_first_start_opens_a_browser_on_a_desktop(home, desktop, opens):
    browser, opened = home.folder / "browser", home.folder / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    browser.chmod(0o700)

    server = home.serve(env={"BROWSER": str(browser), **desktop})

    if opens:
        wait_until(opened.exists)
        assert opened.read_text().strip() in server.handed_over()
    server.stop()
    assert opened.exists() == opens
