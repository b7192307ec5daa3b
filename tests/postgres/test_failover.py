"""Real nodes that start together, freeze and die, and a PostgreSQL that crashes."""

import asyncio
import itertools
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import aiohttp
import pytest

from tests.deploy.installation import free_port
from tests.deploy.test_proxies import CADDY, NGINX, listens, shipped
from tests.support.admin import Admin
from tests.support.api import Api
from tests.support.postgres import PASSWORD, Cluster
from tests.support.processes import Home, need
from tests.support.sql import run_sql
from tests.support.waiting import async_wait_until, wait_until

pytestmark = pytest.mark.system

NO_MODEL = {"MCPOLLY_EMBEDDING_MODEL": "none"}
RULE = {"name": "r", "condition": "agent_error", "silence_minutes": 0}
BALANCER = """
upstream nodes {{ {servers} keepalive 16; }}
server {{
    listen 127.0.0.1:{port};
    location / {{
        proxy_pass http://nodes; proxy_http_version 1.1; proxy_set_header Connection "";
    }}
}}
"""


@pytest.fixture(scope="module")
def postgres():
    """One that may be stopped."""
    with Cluster(durable=True) as cluster:
        yield cluster


def leads(server):
    return "runs the reactors" in server.log.read_text()


def test_nodes_that_start_together_make_one_first_key_and_have_one_leader(database, tmp_path):
    homes = [Home(tmp_path / name) for name in "abc"]
    try:
        for home in homes:
            home.folder.mkdir()
            home.use(database)
        with ThreadPoolExecutor() as threads:
            servers = list(threads.map(lambda home: home.serve(env=NO_MODEL), homes))

        assert wait_until(lambda: sum(map(leads, servers))) == 1
        assert run_sql(database, "SELECT count(*) FROM keys") == [(1,)]
        for name in ("setup.txt", "signing-key"):
            assert len(list(tmp_path.glob(f"*/mcpolly.db.{name}"))) == 1
        assert PASSWORD not in "".join(it.log.read_text() for it in servers)
    finally:
        for home in homes:
            home.close()


def test_the_work_of_a_frozen_node_moves_and_is_not_done_twice(database, home, receiver):
    first = Admin(home, **NO_MODEL)
    wait_until(lambda: leads(first.server))
    second = Admin(home, first.key, **NO_MODEL)
    first.call("/alerts", webhook_url=receiver.url, **RULE)
    first.call("/agents/register", name="a")

    first.server.process.send_signal(signal.SIGSTOP)
    second.call("/errors", agent_id="a", message="frozen")
    wait_until(lambda: second.history("sent"))
    first.server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: '"leading"' in first.server.log.read_text())
    first.call("/errors", agent_id="a", message="thawed")

    wait_until(lambda: len(second.history("sent")) == 2)
    assert [it.json["message"] for it in receiver.requests] == ["frozen", "thawed"]
    assert wait_until(lambda: second.call("/search?q=thawed")["errors"])


def nginx(folder, port, nodes):
    listed = "".join(f"server {it} fail_timeout=1s;" for it in nodes)
    (folder / "site.conf").write_text(BALANCER.format(servers=listed, port=port))
    (folder / "nginx.conf").write_text(NGINX)
    return [need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


def caddy(folder, port, nodes):
    changes = {
        "{$MCPOLLY_DOMAIN}": f"http://127.0.0.1:{port}",
        "node1:3000 node2:3000": " ".join(nodes),
    }
    (folder / "Caddyfile").write_text(CADDY + shipped("cluster/Caddyfile", changes))
    return [need("caddy"), "run", "--config", "Caddyfile"]


@contextmanager
def balancer(kind, home, servers):
    port = free_port()
    command = kind(home.folder, port, [f"127.0.0.1:{it.port}" for it in servers])
    env = {k: v for k, v in home.env.items() if not k.startswith("XDG_")}
    with subprocess.Popen(command, cwd=home.folder, env=env, stderr=subprocess.DEVNULL) as proxy:
        try:
            wait_until(lambda: listens(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            proxy.kill()


class Fleet:
    """Agents that report without a pause, and send a report again until it is acknowledged."""

    def __init__(self, api):
        self.api, self.acknowledged, self.statuses = api, [], Counter()
        self.is_working, self._numbers = True, itertools.count()

    async def work(self, agent):
        while self.is_working:
            number = next(self._numbers)
            path, more = ("errors", {}) if number % 25 == 0 else ("status", {"state": "running"})
            report = {"agent_id": agent, "message": str(number), "idempotency_key": str(number)}
            while not await self._send(path, report | more):
                await asyncio.sleep(0.05)
            self.acknowledged.append(number)

    async def _send(self, path, body):
        api = self.api
        with suppress(aiohttp.ClientError):
            async with api.client.post(f"/api/v1/{path}", json=body, headers=api.headers) as reply:
                self.statuses[reply.status] += 1
                return reply.status == 200

    async def reports(self, count):
        goal = len(self.acknowledged) + count
        await async_wait_until(lambda: len(self.acknowledged) >= goal)


@pytest.mark.parametrize("kind", [nginx, caddy])
async def test_no_event_or_alert_is_lost_when_a_node_and_then_postgresql_die(
    postgres, database, home, receiver, kind
):
    key, leader = home.key(), home.serve(env=NO_MODEL)
    wait_until(lambda: leads(leader))
    with balancer(kind, home, [leader, home.serve(env=NO_MODEL)]) as url:
        async with aiohttp.ClientSession(url) as client, asyncio.TaskGroup() as tasks:
            fleet = Fleet(api := Api(client, key))
            await api.rule(receiver.url, **RULE)
            working = [
                tasks.create_task(fleet.work(await api.register(f"a{n}"))) for n in range(32)
            ]
            await fleet.reports(1500)
            leader.stop(signal.SIGKILL)
            await fleet.reports(1500)
            await asyncio.to_thread(postgres.stop)
            await async_wait_until(lambda: fleet.statuses[503])
            await asyncio.to_thread(postgres.start)
            await fleet.reports(1500)
            fleet.is_working = False
            await asyncio.wait(working)
            errors = {str(it) for it in fleet.acknowledged if it % 25 == 0}

            async def all_are_sent():
                sent = await api.get("/alerts/history", delivery_status="sent", limit=1000)
                return len(sent) >= len(errors)

            await async_wait_until(all_are_sent, 60)

    stored = run_sql(
        database,
        "SELECT (text::JSON ->> 'message')::INT FROM events JOIN texts USING (position) "
        "WHERE type IN ('agent.status_posted', 'agent.error_posted') ORDER BY 1",
    )
    assert [number for (number,) in stored] == sorted(fleet.acknowledged)
    assert fleet.statuses.keys() <= {200, 502, 503}
    home.run("verify")
    home.run("projections", "check")
    alerts = {(it.json["message"], it.headers["webhook-id"]) for it in receiver.requests}
    assert sorted(message for message, _ in alerts) == sorted(errors)
    # One can be in flight at each of the two faults.
    assert len(receiver.requests) <= len(errors) + 2
