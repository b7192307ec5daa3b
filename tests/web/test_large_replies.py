import asyncio
import json
from itertools import batched

import pytest

from mcpolly.web.site import SITE
from tests.support.memory import trace_memory
from tests.support.waiting import async_wait_until
from tests.web.mcp.wire import HANDSHAKE, Wire


async def post_reports(api, tool, argument_sets):
    for batch in batched(argument_sets, 100, strict=False):
        await api.post("/batch", items=[{"tool": tool, "arguments": item} for item in batch])


async def register_large_agents(api, count):
    """Each has 60 KB of metadata. Returns their names, latest first."""
    names, metadata = [f"agent-{index}" for index in range(count)], {"notes": "word " * 12_000}
    await post_reports(api, "register_agent", ({"name": n, "metadata": metadata} for n in names))
    return names[::-1]


async def post_large_errors(api, count):
    error = {"agent_id": await api.register(), "message": "x", "stack_trace": "line\n" * 50_000}
    for _ in range(count // 20):
        await post_reports(api, "post_error", [error] * 20)


@pytest.mark.parametrize("query", [{}, {"at": "200"}])
async def test_agent_list_of_12_mb_is_sent_in_constant_memory(api, query):
    await register_large_agents(api, 200)

    with trace_memory() as get_mib:
        reply = await api.client.get("/api/v1/agents", params=query, headers=api.headers)
        byte_count = sum([len(chunk) async for chunk in reply.content.iter_any()])
        assert get_mib()[1] < 6

    assert byte_count > 11_000_000


@pytest.mark.parametrize("is_past", [False, True])
async def test_agent_list_has_each_agent_once_when_agents_report_meanwhile(api, is_past):
    names = await register_large_agents(api, 220)
    query = {"at": await api.head()} if is_past else {}
    await api.status(names[0])

    reply = await api.client.get("/api/v1/agents", params=query, headers=api.headers)
    await post_reports(
        api, "post_status", ({"agent_id": n, "state": "running"} for n in names[::2])
    )
    agents = await reply.json()

    assert [agent["name"] for agent in agents] == names
    assert not is_past or {agent["current_state"] for agent in agents} == {"offline"}


async def test_head_of_agent_list_has_no_body(api):
    await api.register()

    reply = await api.client.head("/api/v1/agents", headers=api.headers)

    assert (reply.status, await reply.read()) == (200, b"")
    assert len(await api.get("/agents")) == 1


async def test_mcp_agent_list_is_cut_at_16_mib_with_a_note(api):
    names = await register_large_agents(api, 300)

    content = (await Wire(api, HANDSHAKE).call("list_agents", limit=1000))["content"]

    listed_names = [agent["name"] for agent in json.loads(content[0]["text"])]
    assert 250 < len(listed_names) < 300
    assert listed_names == names[: len(listed_names)]
    assert f"More exist than these {len(listed_names)}" in content[1]["text"]


async def test_fleet_page_with_too_much_text_gets_413(api, monkeypatch):
    await register_large_agents(api, 40)
    monkeypatch.setattr("mcpolly.events.memory_budget.MAX_LOADED_TEXT_BYTES", 2 * 2**20)

    assert "smaller limit" in (await api.get("/fleet", 413, limit=40))["error"]
    assert len((await api.get("/fleet", limit=10))["rows"]) == 10


async def test_concurrent_large_pages_are_built_one_at_a_time(api):
    async def read_page():
        reply = await api.client.get("/api/v1/events?limit=50", headers=api.headers)
        return reply.status, sum([len(chunk) async for chunk in reply.content.iter_any()])

    await post_large_errors(api, 20)

    with trace_memory() as get_mib:
        results = await asyncio.gather(*(read_page() for _ in range(8)))
        assert get_mib()[1] < 35

    assert all(status == 200 and size > 6_000_000 for status, size in results)


@pytest.fixture
async def stalled_reader(api, open_request, monkeypatch):
    """The reader of a reply of 10 MB, of which only the head has been read."""
    await post_large_errors(api, 40)
    monkeypatch.setattr("mcpolly.web.budget.PROGRESS_INTERVAL_SECONDS", 0.01)
    reader, _ = await open_request("GET /api/v1/events?limit=50", "Connection: close")
    await reader.readuntil(b"\r\n\r\n")
    return reader


async def test_stalled_client_is_disconnected_when_another_needs_its_memory(api, stalled_reader):
    assert len(await api.get("/events", type="agent.error_posted")) == 40

    assert len(await stalled_reader.read()) < 10_000_000


async def test_stalled_client_gets_its_whole_reply_when_no_request_waits(stalled_reader):
    await asyncio.sleep(0.1)

    events = json.loads(await stalled_reader.read())

    assert sum(event["type"] == "agent.error_posted" for event in events) == 40


async def test_stalled_event_streams_hold_under_2_mib_each(api, client, open_request):
    await post_large_errors(api, 40)
    streams = client.app[SITE].streams

    with trace_memory() as get_mib:
        for _ in range(5):
            await open_request("GET /api/v1/events/stream?after=0")
        await async_wait_until(
            lambda: sum(request.protocol.writing_paused for request in streams.values()) == 5, 60
        )
        assert get_mib()[0] < 10


async def test_event_stream_past_the_100th_gets_429(api, open_request):
    for _ in range(100):
        reader, _ = await open_request("GET /api/v1/events/stream")
        assert b" 200 " in await reader.readline()

    reader, _ = await open_request("GET /api/v1/events/stream")

    assert b" 429 " in await reader.readline()
    assert await api.get("/agents") == []
