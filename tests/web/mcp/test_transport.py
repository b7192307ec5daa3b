"""The HTTP rules of the endpoint."""

import pytest
from mcp_types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PROTOCOL_VERSION_META_KEY,
    UNSUPPORTED_PROTOCOL_VERSION,
)

from tests.web.mcp.wire import BATCHING, HANDSHAKE, HELLO, MODERN, VERSIONS, Wire, failure

REGISTER = {"name": "register_agent", "arguments": {"name": "builder"}}
NOTIFICATION = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
async def test_it_answers_with_or_without_a_closing_slash(wire, path):
    response = await wire.post(*wire.frame("tools/list"), path)

    assert (response.status, response.history) == (200, ())


async def test_a_session_id_from_before_a_restart_works(wire):
    result = await wire.ask("tools/call", REGISTER, {"Mcp-Session-Id": "15f34f6d44f5"})

    assert result["structuredContent"]["created"]


async def test_each_handshake_gets_a_session_id_of_its_own(api):
    wire = Wire(api, HANDSHAKE)
    hello, _ = wire.frame("initialize", HELLO | {"protocolVersion": HANDSHAKE})

    first, second = [(await wire.post(hello)).headers["Mcp-Session-Id"] for _ in range(2)]

    assert first != second


async def test_a_handshake_in_an_unknown_version_is_offered_the_latest(api):
    hello = HELLO | {"protocolVersion": "2025-12-31"}

    result = await Wire(api, HANDSHAKE).ask("initialize", hello, {"MCP-Protocol-Version": None})

    assert result["protocolVersion"] == HANDSHAKE


@pytest.mark.parametrize("message", [NOTIFICATION, {"jsonrpc": "2.0", "id": 1, "result": {}}])
async def test_a_message_that_needs_no_answer_is_accepted(wire, message):
    response = await wire.post(message)

    assert (response.status, await response.read()) == (202, b"")


async def test_there_is_no_session_to_delete(wire):
    response = await wire.client.delete("/mcp", headers=wire.headers | {"Mcp-Session-Id": "1"})

    assert response.status == 405
    assert "POST" in response.headers["Allow"]


@pytest.mark.parametrize(("version", "accept"), [(MODERN, "text/event-stream"), (HANDSHAKE, "*/*")])
async def test_only_a_handshake_client_that_asks_for_events_may_get(api, version, accept):
    headers = Wire(api, version).headers | {"Accept": accept}

    assert (await api.client.get("/mcp", headers=headers)).status == 405


async def test_an_unknown_method_is_a_404_only_in_the_modern_era(wire):
    response = await wire.post(*wire.frame("agents/list"))

    assert await failure(response) == (404 if wire.version == MODERN else 200, METHOD_NOT_FOUND)


@pytest.mark.parametrize("stated", [BATCHING, None])
async def test_a_batch_is_answered_message_by_message(api, stated):
    wire = Wire(api, BATCHING)
    register, _ = wire.frame("tools/call", REGISTER)
    batch = [register, NOTIFICATION, 7, {"jsonrpc": "2.0", "id": 2, "method": "ping"}]

    response = await wire.post(batch, {"MCP-Protocol-Version": stated})

    registered, refused, pinged = await response.json()
    assert registered["result"]["structuredContent"]["created"]
    assert refused["error"]["code"] == INVALID_REQUEST
    assert pinged == {"jsonrpc": "2.0", "id": 2, "result": {}}


async def test_a_batch_of_notifications_is_accepted(api):
    assert (await Wire(api, BATCHING).post([NOTIFICATION] * 1000)).status == 202


@pytest.mark.parametrize("size", [0, 1001])
async def test_an_empty_or_oversized_batch_is_refused(api, size):
    response = await Wire(api, BATCHING).post([NOTIFICATION] * size)

    assert await failure(response) == (400, INVALID_REQUEST)


@pytest.mark.parametrize("version", [it for it in VERSIONS if it != BATCHING])
async def test_other_versions_have_no_batches(api, version):
    wire = Wire(api, version)
    register, headers = wire.frame("tools/call", REGISTER)

    assert await failure(await wire.post([register], headers)) == (400, INVALID_REQUEST)
    assert await api.get("/agents") == []


@pytest.mark.parametrize("origin", ["http://rebound.example", "null", "http://["])
async def test_a_foreign_origin_is_refused_even_when_the_host_matches(api, wire, origin):
    register, headers = wire.frame("tools/call", REGISTER)

    response = await wire.post(register, headers | {"Origin": origin, "Host": "rebound.example"})

    assert response.status == 403
    assert await api.get("/agents") == []


async def test_a_local_origin_is_allowed(wire):
    await wire.ask("tools/list", headers={"Origin": "http://localhost:6274"})


@pytest.mark.parametrize("authorization", [None, "Bearer mcp_unknown"])
async def test_a_401_says_how_to_get_a_key(wire, authorization):
    message, headers = wire.frame("tools/list")

    response = await wire.post(message, headers | {"Authorization": authorization})

    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "mcpolly keys create" in (await response.json())["error"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": None},
        {"Mcp-Name": "list_agents"},
        {"Mcp-Name": "=?base64?!?="},
        {"Mcp-Name": None},
        {"MCP-Protocol-Version": HANDSHAKE},
        {"MCP-Protocol-Version": "２０２６"},
        {"MCP-Protocol-Version": None},
    ],
    ids=str,
)
async def test_headers_that_disagree_with_the_body_are_refused(api, wrong):
    wire = Wire(api, MODERN)
    register, headers = wire.frame("tools/call", REGISTER)

    assert await failure(await wire.post(register, headers | wrong)) == (400, HEADER_MISMATCH)
    assert await api.get("/agents") == []


async def test_a_routing_header_sent_twice_is_refused(api):
    wire = Wire(api, MODERN)
    register, headers = wire.frame("tools/call", REGISTER)
    twice = [*(wire.headers | headers).items(), ("Mcp-Name", "list_agents")]

    response = await api.client.session.post(
        api.client.make_url("/mcp"), json=register, headers=twice
    )

    assert await failure(response) == (400, HEADER_MISMATCH)


async def test_a_modern_request_needs_its_envelope(api):
    wire = Wire(api, MODERN)
    message, headers = wire.frame("tools/list")

    response = await wire.post(message | {"params": {}}, headers)

    assert await failure(response) == (400, INVALID_PARAMS)


async def test_a_future_version_is_told_which_are_supported(api):
    wire, future = Wire(api, MODERN), "2099-01-01"
    message, headers = wire.frame("tools/list")
    message["params"]["_meta"][PROTOCOL_VERSION_META_KEY] = future

    response = await wire.post(message, headers | {"MCP-Protocol-Version": future})

    assert await failure(response) == (400, UNSUPPORTED_PROTOCOL_VERSION)
    assert MODERN in (await response.json())["error"]["data"]["supported"]
