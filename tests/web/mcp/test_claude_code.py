"""Requests that Claude Code really sent, replayed."""

import json
from pathlib import Path

from mcp_types import INVALID_PARAMS
from mcp_types.methods import validate_server_result

from tests.web.mcp.wire import HANDSHAKE, MODERN, failure, next_message

FIXTURES = Path(__file__).parents[3] / "fixtures" / "claude-code"


def recorded(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def replay(api, request):
    headers, body = request["headers"] | api.headers, request["body"] or None
    return api.client.request(request["method"], request["path"], headers=headers, json=body)


async def result_of(api, request, version):
    reply = await (await replay(api, request)).json()
    assert reply["id"] == request["body"]["id"]
    validate_server_result(request["body"]["method"], version, reply["result"])
    return reply["result"]


async def test_it_discovers_the_tools_and_hears_when_they_change(api, change_tools):
    discover, list_tools, _, listen, list_again = recorded("mcp-2026.jsonl")

    assert MODERN in (await result_of(api, discover, MODERN))["supportedVersions"]
    tools = await result_of(api, list_tools, MODERN)
    stream = await replay(api, listen)
    acknowledged = await next_message(stream)
    await change_tools()
    changed = await next_message(stream)

    assert acknowledged["params"]["notifications"] == {"toolsListChanged": True}
    assert changed["method"] == "notifications/tools/list_changed"
    assert changed["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == "listen:0"
    assert await result_of(api, list_again, MODERN) == tools


async def test_its_form_of_call_reaches_a_tool(api):
    call = recorded("mcp-2026.jsonl")[2]
    assert await failure(await replay(api, call)) == (200, INVALID_PARAMS)

    call["headers"]["mcp-name"] = "register_agent"
    call["body"]["params"] |= {"name": "register_agent", "arguments": {"name": "claude"}}
    result = await result_of(api, call, MODERN)

    assert [it["id"] for it in await api.get("/agents")] == [result["structuredContent"]["id"]]


async def test_its_fallback_handshake_works(api, change_tools):
    discover, initialize, initialized, listen, list_tools = recorded("mcp-2025.jsonl")

    await result_of(api, discover, MODERN)
    assert (await result_of(api, initialize, HANDSHAKE))["protocolVersion"] == HANDSHAKE
    assert (await replay(api, initialized)).status == 202
    stream = await replay(api, listen)
    assert (await result_of(api, list_tools, HANDSHAKE))["tools"]
    await change_tools()
    assert (await next_message(stream))["method"] == "notifications/tools/list_changed"
