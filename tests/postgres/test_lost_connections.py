"""The network between a node and PostgreSQL fails."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from mcpolly.events.postgres import database as seam
from mcpolly.events.refusals import Unavailable
from mcpolly.events.verify import verify_log
from mcpolly.handlers.recorder import open_recorder
from tests.support.api import Api
from tests.support.postgres import query
from tests.support.waiting import async_wait_until
from tests.web.mcp.wire import MODERN, Wire


class Link:
    """A TCP relay: up, refusing, silent, losing the answer to a commit, or freezing a statement."""

    def __init__(self, port):
        self.port, self.state, self._ends = port, "up", []

    async def relay(self, *near):
        if self.state == "refusing":
            near[1].close()
            return
        far = await asyncio.open_connection("127.0.0.1", self.port)
        self._ends += [near[1], far[1]]
        await asyncio.gather(self._pass(near[0], far[1]), self._pass(far[0], near[1]))

    async def _pass(self, source, target):
        with suppress(ConnectionError):
            while data := await source.read(65536):
                if self.state == "losing" and b"COMMIT\0Z" in data:
                    self.state = "up"
                    break
                if self.state == "freezing" and b"never prepared" in data:
                    # The server gets the start of a statement, and no more.
                    target.write(data)
                    await asyncio.Event().wait()
                if self.state != "silent":
                    target.write(data)
        target.close()

    def cut(self):
        self.state = "refusing"
        for end in self._ends:
            end.close()


@pytest.fixture
def link(postgres):
    return Link(postgres.port)


@pytest.fixture
async def recorder(database, link, clock, monkeypatch):
    monkeypatch.setattr(seam, "_ANSWER_SECONDS", 1.0)
    async with await asyncio.start_server(link.relay, "127.0.0.1") as relay:
        port = relay.sockets[0].getsockname()[1]
        place = replace(database, url=database.url.replace(f":{link.port}/", f":{port}/"))
        async with open_recorder(place, create=True, clock=clock) as opened:
            yield opened
            link.cut()


async def status_of(api, path="/ready"):
    return (await api.client.get(path, headers=api.headers)).status


async def recovered(api):
    async def is_ready():
        return await status_of(api) == 200

    await async_wait_until(is_ready)


@pytest.mark.parametrize("fault", ["refusing", "silent"])
async def test_it_answers_503_and_recovers_by_itself(api, link, fault):
    agent = await api.register()
    if fault == "refusing":
        link.cut()
    link.state = fault

    body, wire = {"agent_id": agent, "state": "running"}, Wire(api, MODERN)
    replies = await asyncio.gather(
        api.client.post("/api/v1/status", json=body, headers=api.headers),
        wire.post(*wire.frame("tools/list")),
        *(api.client.get(it, headers=api.headers) for it in ("/api/v1/agents", "/", "/ready")),
    )

    assert {(it.status, it.headers["Retry-After"]) for it in replies} == {(503, "5")}
    assert await status_of(api, "/health") == 200
    link.state = "up"
    await recovered(api)
    await api.status(agent)


async def test_a_commit_of_unknown_outcome_says_so_and_is_safe_to_retry(api, link, recorder):
    agent = await api.register()
    link.state = "losing"

    refusal = await api.status(agent, expect=503, idempotency_key="once")
    await api.status(agent, idempotency_key="once")

    assert "may or may not be stored" in refusal["error"]
    assert len(await api.get("/events", type="agent.status_posted")) == 1
    assert (await verify_log(recorder.log)).position == 3


async def test_a_node_that_freezes_within_a_statement_loses_the_write_lock(
    api, far, recorder, link, monkeypatch
):
    monkeypatch.setattr(seam, "_END_STUCK", seam._END_STUCK.replace("6 seconds", "1 second"))
    link.state, locked = "freezing", asyncio.Event()

    async def job(batch):
        locked.set()
        await batch.sql.fetch("SELECT 'never prepared'")

    frozen = asyncio.create_task(recorder.writer.run(job))
    await locked.wait()

    await far.register()

    with pytest.raises(Unavailable):
        await frozen


async def test_sessions_that_are_ended_under_load_give_only_503_and_hide_no_revocation(
    api, far, postgres
):
    agent, statuses = await api.register(), set()
    made = await api.post("/keys", 201, role="viewer")
    viewer = Api(far.client, made["key"])

    async def load(node):
        while True:
            body = {"agent_id": agent, "state": "running"}
            reply = await node.client.post("/api/v1/status", json=body, headers=api.headers)
            statuses.add("fault" if "fault" in await reply.text() else reply.status)
            statuses.add(await status_of(node, "/api/v1/agents"))

    loads = [asyncio.create_task(load(it)) for it in (api, far) * 4]
    end = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'mcpolly'"
    )
    for _ in range(15):
        await asyncio.sleep(0.15)
        await asyncio.to_thread(query, postgres.superuser_url, end)
    for it in loads:
        it.cancel()
    await recovered(api)
    await recovered(far)
    await viewer.get("/agents")
    await api.delete(f"/keys/{made['id']}", 204)

    async def is_refused():
        return await status_of(viewer, "/api/v1/agents") == 401

    await async_wait_until(is_refused)
    assert statuses == {200, 503}
