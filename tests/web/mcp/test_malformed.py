"""Whatever is sent, the answer is a JSON-RPC reply that blames the request and not the server."""

import json
import sys

import pytest
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR

from tests.web.mcp.wire import HANDSHAKE, HELLO, MODERN, Wire, failure, next_message

HALF = "cut \ud83d"
ODD_VALUES = (
    *(None, True, 0, -1, 1.5, float("nan"), float("inf"), 2**63, -(2**64), 10**400),
    *("", "\x00", HALF, [], [HALF], {}, {HALF: HALF}),
)
ME = {"agent_id": "builder"}
REQUESTS = [
    ("initialize", HELLO | {"protocolVersion": HANDSHAKE}),
    ("server/discover", {}),
    ("ping", {}),
    ("tools/list", {"cursor": "next"}),
    ("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["skill://a"]}}),
    *(
        ("tools/call", {"name": name, "arguments": arguments})
        for name, arguments in {
            "register_agent": {"name": "a", "heartbeat_seconds": 1, "metadata": {"a": 1}},
            "post_status": ME | {"state": "running", "message": "a", "idempotency_key": "a"},
            "post_tool_call": ME | {"tool_name": "a", "duration_ms": 1, "parent_span_id": "a"},
            "list_agents": {"limit": 1, "offset": 0, "at": "1"},
        }.items()
    ),
]


def spoiled(value):
    """Copies of a JSON value, each with one part of it replaced by something odd."""
    yield from ODD_VALUES
    if isinstance(value, list):
        yield from ([odd] for odd in spoiled(value[0]))
    if isinstance(value, dict):
        yield value | {HALF: 1}
        for name, inner in value.items():
            yield from (value | {name: odd} for odd in spoiled(inner))


async def assert_blameless(response, sent):
    assert response.status in (200, 202, 400, 404), sent
    if response.status != 202:
        streamed = response.content_type == "text/event-stream"
        reply = await (next_message(response) if streamed else response.json())
        assert reply["jsonrpc"] == "2.0", sent
        assert reply.get("error", {}).get("code") != INTERNAL_ERROR, sent


@pytest.mark.parametrize(
    ("method", "params"), REQUESTS, ids=[params.get("name", method) for method, params in REQUESTS]
)
async def test_no_odd_value_in_any_position_breaks_the_server(api, wire, method, params):
    await api.register()
    message, headers = wire.frame(method, params)
    if wire.version == MODERN:
        message["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = HELLO["clientInfo"]

    for odd in spoiled(message):
        async with wire.post(odd, headers) as response:
            await assert_blameless(response, odd)


@pytest.mark.parametrize("params", [{"name": "NEST"}, {"name": "list_agents", "arguments": "NEST"}])
async def test_no_depth_of_nesting_breaks_the_server(api, params):
    wire = Wire(api, HANDSHAKE)
    text = json.dumps(wire.frame("tools/call", params)[0])
    # A value may be just shallow enough to read, and yet too deep to quote in an error.
    for depth in range(sys.getrecursionlimit() - 150, sys.getrecursionlimit()):
        body = text.replace('"NEST"', "[" * depth + "]" * depth).encode()
        await assert_blameless(await wire.post(body), depth)


@pytest.mark.parametrize(
    "body",
    [b"{", b"\xff\xfe", b"{}{}", b"[" * 100_000, b"9" * 5000],
    ids=["cut", "binary", "two", "deep", "digits"],
)
async def test_a_body_that_cannot_be_read_is_a_parse_error(wire, body):
    assert await failure(await wire.post(body)) == (400, PARSE_ERROR)


async def test_an_id_that_cannot_be_repeated_is_refused_before_the_call(api, wire):
    params = {"name": "register_agent", "arguments": {"name": "builder"}}
    message, headers = wire.frame("tools/call", params)

    for odd in (None, True, 1.5, 2**63, HALF, [], {}):
        response = await wire.post(message | {"id": odd}, headers)
        assert await failure(response) == (400, INVALID_REQUEST), odd
        assert (await response.json())["id"] is None
    assert await api.get("/agents") == []


async def test_any_other_id_is_repeated_exactly(wire):
    message, headers = wire.frame("tools/list")

    for request_id in (0, -1, 2**63 - 1, "", "1", "内部\x00"):
        reply = await (await wire.post(message | {"id": request_id}, headers)).json()
        assert (reply["id"], "result" in reply) == (request_id, True)


@pytest.mark.parametrize("fault", [{"jsonrpc": "1.0"}, {"method": 7}, {"params": []}], ids=str)
async def test_an_invalid_request_is_refused_under_its_own_id(wire, fault):
    message, headers = wire.frame("tools/list")

    response = await wire.post(message | fault, headers)

    assert await failure(response) == (400, INVALID_REQUEST)
    assert (await response.json())["id"] == message["id"]
