"""The inputs of `tests.benchmarks.limits`. A scenario's docstring is its row's label."""

import asyncio
import gzip
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched

import aiohttp

from tests.benchmarks.spans import _as_protobuf
from tests.support import payloads
from tests.support.payloads import GZIP, MIB, PROTOBUF, build_array, encode_json

SCENARIOS = {}
_ALMOST_MAX_BYTES = int(15.9 * MIB)
_CHUNK_BYTES = 256 * 1024
_STALL_SECONDS = 5
_SLOW_TO_REDACT = 'curl "' * 43_000 + " -u a:b"


@dataclass
class Client:
    session: aiohttp.ClientSession
    port: int
    key: str
    statuses: Counter
    # A context manager around the part of a scenario that is measured.
    measure: Callable

    async def send(self, path, body=None, headers=None, is_chunked=False):
        """Send one request, and count its status. A body is sent in chunks, to share its memory."""

        async def generate_chunks():
            for start in range(0, len(body), _CHUNK_BYTES):
                yield body[start : start + _CHUNK_BYTES]

        headers = {"X-API-Key": self.key} | (headers or {})
        if body and not is_chunked:
            headers["Content-Length"] = str(len(body))
        method, data = ("POST", generate_chunks()) if body else ("GET", None)
        try:
            async with self.session.request(method, path, data=data, headers=headers) as reply:
                async for _ in reply.content.iter_any():
                    pass
                self.statuses[reply.status] += 1
        except aiohttp.ClientError:
            self.statuses["disconnected"] += 1

    async def measure_requests(self, count, *request, **options):
        with self.measure():
            await asyncio.gather(*(self.send(*request, **options) for _ in range(count)))

    async def prepare(self, tool, argument_sets, batch_size):
        for batch in batched(argument_sets, batch_size, strict=False):
            items = [{"tool": tool, "arguments": arguments} for arguments in batch]
            await self.send("/api/v1/batch", encode_json({"items": items}))
        assert set(self.statuses) == {200}, self.statuses
        self.statuses.clear()

    async def register_agents(self, count, metadata_size=0):
        metadata = {"notes": "word " * (metadata_size // 5)} if metadata_size else None
        agents = ({"name": f"agent-{index}", "metadata": metadata} for index in range(count))
        await self.prepare("register_agent", agents, 50 if metadata else 1000)

    async def post_large_errors(self):
        await self.register_agents(1)
        error = {"agent_id": "agent-0", "message": "failed", "stack_trace": "line\n" * 50_000}
        await self.prepare("post_error", [error] * 120, 10)

    async def measure_stalled_readers(self, count, path):
        head = f"GET {path} HTTP/1.1\r\nHost: x\r\nX-API-Key: {self.key}\r\n\r\n".encode()
        with self.measure(), ExitStack() as connections:
            for _ in range(count):
                connection = socket.create_connection(("127.0.0.1", self.port))
                connections.enter_context(connection).sendall(head)
            await asyncio.sleep(_STALL_SECONDS)
            await self.send("/api/v1/agents")


def register_scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def _build_registration(description):
    return encode_json({"name": "uploader", "description": description})


def _build_tool_call(name, /, **arguments):
    params = {"name": name, "arguments": arguments}
    return encode_json({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


@register_scenario
async def send_uploads(client):
    """60 uploads of 15 MiB"""
    body = _build_registration("word " * 3 * MIB)
    await client.measure_requests(60, "/api/v1/agents/register", body)


@register_scenario
async def send_many_uploads(client):
    """500 chunked uploads of 2 MiB, for an unknown agent"""
    body = encode_json({"agent_id": "nobody", "state": "running", "message": "a " * MIB})
    await client.measure_requests(500, "/api/v1/status", body, is_chunked=True)


@register_scenario
async def send_compressed_uploads(client):
    """60 gzips of 15 MiB with an emoji, over MCP"""
    body = _build_tool_call("register_agent", name="a", description="🙂" + "word " * 3 * MIB)
    await client.measure_requests(60, "/mcp", gzip.compress(body), GZIP)


@register_scenario
async def send_forms(client):
    """20 page uploads of 15 MiB"""
    body = b"source_type=prd&source_name=a&content=" + b"%E5%86%85" * (15 * MIB // 9)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    await client.measure_requests(20, "/knowledge/new", body, headers)


@register_scenario
async def send_empty_json_spans(client):
    """15.9 MiB of empty OTLP/JSON spans"""
    body = payloads.build_json_traces(build_array(b"{}", _ALMOST_MAX_BYTES // 3))
    await client.measure_requests(1, "/v1/traces", body)


@register_scenario
async def send_empty_protobuf_spans(client):
    """A million empty protobuf spans, gzipped"""
    body = gzip.compress(payloads.build_protobuf_records(b"", 1_000_000))
    await client.measure_requests(1, "/v1/traces", body, PROTOBUF | GZIP)


@register_scenario
async def send_json_spans(client):
    """4 batches of 8,192 spans with 25 attributes, in JSON"""
    body = payloads.build_json_traces(encode_json(payloads.build_spans(8192, 25)))
    await client.measure_requests(4, "/v1/traces", gzip.compress(body), GZIP)


@register_scenario
async def send_protobuf_spans(client):
    """The same with 50 attributes, in protobuf"""
    body = gzip.compress(_as_protobuf(payloads.build_spans(8192, 50)))
    await client.measure_requests(4, "/v1/traces", body, PROTOBUF | GZIP)


@register_scenario
async def send_empty_arrays(client):
    """15.9 MiB of `[]`"""
    body = build_array(b"[]", _ALMOST_MAX_BYTES // 3)
    await client.measure_requests(1, "/api/v1/status", body)


@register_scenario
async def send_most_json_items(client):
    """20 objects of 199,000 members, with an emoji"""
    body = encode_json({f"🙂{index}": f"{index:>60}" for index in range(199_000)})
    await client.measure_requests(20, "/api/v1/status", body)


@register_scenario
async def send_nested_json(client):
    """15.9 MiB of `[]` inside a string: as metadata, and as a hook's tool input"""
    text = build_array(b"[]", _ALMOST_MAX_BYTES // 3).decode()
    hook = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "t"}
    with client.measure():
        await client.send("/api/v1/agents/register", encode_json({"name": "a", "metadata": text}))
        await client.send("/api/v1/hooks/claude-code", encode_json(hook | {"tool_input": text}))


@register_scenario
async def send_stack_trace(client):
    """A 256 KB stack trace of `curl "`"""
    await client.register_agents(1)
    error = {"agent_id": "agent-0", "message": "failed", "stack_trace": _SLOW_TO_REDACT}
    await client.measure_requests(1, "/api/v1/errors", encode_json(error))


@register_scenario
async def send_large_batches(client):
    """4 batches of 1,000 errors of 15 KB"""
    await client.register_agents(1)
    error = {"agent_id": "agent-0", "message": "failed at step 12 of /srv/a.py, " * 480}
    body = encode_json({"items": [{"tool": "post_error", "arguments": error}] * 1000})
    await client.measure_requests(4, "/api/v1/batch", body)


@register_scenario
async def send_gzip_bomb(client):
    """A gzip of 500 MiB: with a wrong key, to the login form, and with a key"""
    body = payloads.build_gzip_bomb(500)
    with client.measure():
        await client.send("/api/v1/status", body, GZIP | {"X-API-Key": "wrong"})
        await client.send("/login", body, GZIP)
        await client.send("/api/v1/status", body, GZIP)
        # What is left of a rejected body is read after the reply.
        await asyncio.sleep(2)


@register_scenario
async def list_large_agents(client):
    """`GET /agents` 8 times at once, with 2,000 agents of 60 KB"""
    await client.register_agents(2000, 60_000)
    await client.measure_requests(8, "/api/v1/agents")


@register_scenario
async def read_large_pages(client):
    """`/fleet`, `/events` and MCP `list_agents`, 4 times each, with 1,000 agents of 60 KB"""
    await client.register_agents(1000, 60_000)
    requests = [
        ("/api/v1/fleet?limit=1000",),
        ("/api/v1/fleet?limit=250",),
        ("/api/v1/events?limit=250",),
        ("/mcp", _build_tool_call("list_agents", limit=1000)),
    ]
    with client.measure():
        await asyncio.gather(*(client.send(*request) for request in requests * 4))


@register_scenario
async def list_many_agents(client):
    """`GET /agents`, the same with `at`, and `/fleet`, 4 times each, with 30,000 agents"""
    await client.register_agents(30_000)
    statuses = ({"agent_id": f"agent-{index}", "state": "running"} for index in range(30_000))
    await client.prepare("post_status", statuses, 1000)
    paths = ["/api/v1/agents", "/api/v1/agents?at=45000", "/api/v1/fleet"]
    with client.measure():
        await asyncio.gather(*map(client.send, paths * 4))


@register_scenario
async def stall_event_streams(client):
    """50 stalled event streams under 36 MB of events"""
    await client.post_large_errors()
    await client.measure_stalled_readers(50, "/api/v1/events/stream?after=0")


@register_scenario
async def stall_exports(client):
    """50 stalled exports of the same"""
    await client.post_large_errors()
    await client.measure_stalled_readers(50, "/api/v1/export")


@register_scenario
async def stall_pages(client):
    """50 stalled readers of a 15 MB page of errors"""
    await client.post_large_errors()
    await client.measure_stalled_readers(50, "/api/v1/events?limit=50")
