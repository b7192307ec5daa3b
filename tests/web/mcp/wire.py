"""MCP over plain HTTP, in any version. Every result is checked against that version's types."""

import json

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.methods import validate_server_result
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

MODERN, HANDSHAKE, BATCHING = "2026-07-28", "2025-11-25", "2025-03-26"
ERAS = (HANDSHAKE, MODERN)
VERSIONS = (*HANDSHAKE_PROTOCOL_VERSIONS, MODERN)
HELLO = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Wire:
    def __init__(self, api, version, path="/mcp"):
        self.path = path
        self.client = api.client
        self.version = version
        self.headers = api.headers | {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": version,
        }

    def frame(self, method, params=None):
        """A request, and the headers that go with it."""
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": dict(params or {})}
        if self.version != MODERN:
            return message, {}
        envelope = {PROTOCOL_VERSION_META_KEY: MODERN, CLIENT_CAPABILITIES_META_KEY: {}}
        message["params"]["_meta"] = envelope
        field = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}.get(method)
        name = {"Mcp-Name": params[field]} if field else {}
        return message, {"Mcp-Method": method} | name

    def post(self, message, headers=None, path=None):
        """Bytes are sent as they are, and a header set to None is left out."""
        body = message if isinstance(message, bytes) else json.dumps(message)
        headers = {k: v for k, v in (self.headers | (headers or {})).items() if v is not None}
        return self.client.post(path or self.path, data=body, headers=headers)

    async def ask(self, method, params=None, headers=None, path=None):
        message, routing = self.frame(method, params)
        response = await self.post(message, routing | (headers or {}), path)
        reply = await response.json()
        assert (response.status, reply.keys()) == (200, {"jsonrpc", "id", "result"}), reply
        validate_server_result(method, self.version, reply["result"])
        return reply["result"]

    def greet(self):
        if self.version == MODERN:
            return self.ask("server/discover")
        return self.ask("initialize", HELLO | {"protocolVersion": self.version})

    async def tools(self):
        return {tool["name"]: tool for tool in (await self.ask("tools/list"))["tools"]}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})

    async def listen(self):
        """The open stream of changes to the tool list."""
        if self.version != MODERN:
            return await self.client.get("/mcp", headers=self.headers)
        wanted = {"notifications": {"toolsListChanged": True}}
        stream = await self.post(*self.frame("subscriptions/listen", wanted))
        assert (await next_message(stream))["method"] == "notifications/subscriptions/acknowledged"
        return stream


async def next_message(stream):
    """The next message of an event stream, or None once it has ended."""
    assert (stream.status, stream.content_type) == (200, "text/event-stream")
    async for line in stream.content:
        if line.startswith(b"data:"):
            return json.loads(line.removeprefix(b"data:"))
    return None


async def failure(response):
    """The HTTP status and the JSON-RPC error code."""
    return response.status, (await response.json())["error"]["code"]


def document(result):
    return json.loads(result["content"][0]["text"])
