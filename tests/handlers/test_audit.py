import json

import pytest


@pytest.fixture
async def agent(api, clock):
    """Positions 2 and 3 register two agents; 4 to 9 alternate between them, a minute apart."""
    ids = [await api.register("one"), await api.register("two")]
    for n in range(6):
        clock.advance(60)
        await api.status(ids[n % 2])
    return ids[0]


@pytest.mark.parametrize(
    ("query", "positions"),
    [
        ({"after": 6}, [7, 8, 9]),
        ({"after": 2, "limit": 2, "offset": 3}, [6, 7]),
        ({"agent_id": "one"}, [2, 4, 6, 8]),
        ({"agent_id": "two", "type": "agent.status_posted", "offset": 1}, [7, 9]),
        ({"actor": "host"}, [1]),
        ({"since": "2027-01-02T03:02", "until": "2027-01-02T03:03"}, [5, 6]),
        ({"after": 99}, []),
    ],
)
async def test_the_log_is_paged_and_filtered(api, agent, query, positions):
    assert [it["position"] for it in await api.get("/events", **query)] == positions


async def test_an_unknown_type_lists_the_types(api):
    assert "agent.status_posted" in (await api.get("/events", 400, type="status"))["error"]


async def next_event(reply):
    fields = dict(
        it.split(": ", 1)
        for it in (await reply.content.readuntil(b"\n\n")).decode().split("\n")
        if it
    )
    assert int(fields["id"]) == json.loads(fields["data"])["position"]
    return int(fields["id"])


def stream(api, headers=None, **query):
    return api.client.get(
        "/api/v1/events/stream", params=query, headers=api.headers | (headers or {})
    )


async def test_a_stream_starts_at_the_head(api, agent):
    async with stream(api) as reply:
        assert await reply.content.readuntil(b"\n\n") == b"id: 9\n\n"
        await api.status(agent)
        assert await next_event(reply) == 10


async def test_a_stream_resumes_after_the_last_id_and_goes_on_live(api, agent):
    async with stream(api, {"Last-Event-ID": "5"}, after=0, agent_id=agent) as reply:
        assert [await next_event(reply), await next_event(reply)] == [6, 8]
        await api.status("two")
        await api.status(agent)
        assert await next_event(reply) == 11


async def test_a_stream_can_start_with_the_last_few(api, agent):
    async with stream(api, last=2, agent_id=agent, wait="false") as reply:
        assert await reply.content.readuntil(b"\n\n") == b"id: 5\n\n"
        assert [await next_event(reply), await next_event(reply)] == [6, 8]
        assert await reply.read() == b""


async def test_a_position_from_another_log_is_refused(api):
    assert "ends at position 1" in (await api.get("/events/stream", 400, after=50))["error"]


async def test_a_revoked_key_loses_its_stream_and_hears_no_more(api):
    auditor = await api.as_role("auditor")
    async with stream(auditor, after=2) as reply:
        await api.delete(f"/keys/{(await api.get('/keys'))[0]['id']}", 204)
        assert await reply.read() == b""
