import asyncio
import gc
import gzip
import threading
import zlib
from compression import zstd
from contextlib import asynccontextmanager
from io import BytesIO

import aiohttp
import pytest
from aiohttp.compression_utils import ZLibDecompressor

from mcpolly.events import text
from mcpolly.handlers.capture import summaries
from tests.benchmarks.spans import _as_protobuf
from tests.support import payloads
from tests.support.api import Api
from tests.support.captures import Session, attributes
from tests.support.memory import trace_memory
from tests.support.payloads import GZIP, MIB, PROTOBUF, build_array, encode_json
from tests.support.waiting import async_wait_until

BODY_PATHS = ["/api/v1/status", "/mcp", "/api/v1/hooks/claude-code", "/v1/traces"]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


async def post(api, path, body, headers=None):
    data = BytesIO(body) if isinstance(body, bytes) else body
    reply = await api.client.post(path, data=data, headers=api.headers | (headers or {}))
    await reply.read()
    return reply


@pytest.fixture
def start_upload(open_request):
    """Declare a body and send none of it. Returns once the server has begun to handle it."""

    async def start(size, path="/api/v1/status", *headers):
        headers = (f"Content-Length: {size}", "Expect: 100-continue", *headers)
        reader, writer = await open_request(f"POST {path}", *headers)
        await reader.readuntil(b"100 Continue\r\n\r\n")
        return reader, writer

    return start


@asynccontextmanager
async def block_writer(recorder):
    released = asyncio.Event()
    job = asyncio.create_task(recorder.writer.run(lambda _: released.wait(), alone=True))
    try:
        yield
    finally:
        released.set()
        await job


@pytest.mark.parametrize("path", [*BODY_PATHS, "/knowledge/new"])
async def test_large_body_gets_429_while_60_uploads_are_in_flight(api, start_upload, path):
    for _ in range(60):
        await start_upload(15 * MIB)

    reply = await post(api, path, b"{}".ljust(15 * MIB))

    assert (reply.status, reply.headers.get("Retry-After")) == (429, "1")


async def test_chunked_body_is_charged_as_it_arrives(api, start_upload):
    async def generate_chunks():
        for _ in range(15):
            yield b" " * MIB

    for _ in range(3):
        await start_upload(15 * MIB)

    assert (await post(api, "/api/v1/status", generate_chunks())).status == 429


async def test_reports_and_hooks_succeed_while_stalled_uploads_hold_the_budget(api, start_upload):
    for size in (16 * MIB, 4 * MIB, MIB, 300_000, 100_000):
        for _ in range(10):
            await start_upload(size)

    await api.status(await api.register(), message="x" * 20_000)
    await Session(api).prompt("word " * 25_000)
    assert (await post(api, "/api/v1/status", b"{}".ljust(MIB))).status == 429


async def test_stalled_login_forms_leave_the_budget_to_callers_with_a_key(api, start_upload):
    for _ in range(100):
        await start_upload(64 * 1024, "/login", f"Content-Type: {FORM['Content-Type']}")
    await start_upload(16 * MIB)

    await api.register(description="word " * 3 * MIB)
    login = await api.client.post("/login", data={"api_key": api.key}, allow_redirects=False)
    assert login.status < 400


@pytest.mark.parametrize(
    ("path", "content_type"),
    [("/api/v1/status", "application/json"), ("/skills/_save", "multipart/form-data; boundary=b")],
)
async def test_stalled_upload_gets_408_and_frees_its_budget(
    start_upload, monkeypatch, path, content_type
):
    monkeypatch.setattr("mcpolly.web.budget.PROGRESS_INTERVAL_SECONDS", 0.01)
    # The budget holds only two of them at a time.
    for _ in range(3):
        reader, _ = await start_upload(15 * MIB, path, f"Content-Type: {content_type}")
        assert b" 408 " in await reader.readline()


async def test_gzip_is_charged_for_its_decompressed_size_until_it_is_written(
    api, recorder, monkeypatch
):
    body = gzip.compress(encode_json({"name": "a", "description": "word " * 3 * MIB}))
    path = "/api/v1/agents/register"
    async with block_writer(recorder):
        first_upload = asyncio.create_task(post(api, path, body, GZIP))
        await async_wait_until(lambda: recorder.writer.waiting, 60)
        with monkeypatch.context() as patch:
            patch.setattr("mcpolly.events.memory_budget.WAIT_TIMEOUT_SECONDS", 0.5)
            assert (await post(api, path, body, GZIP)).status == 429

    assert (await first_upload).status == 201
    assert (await post(api, path, body, GZIP)).status == 200


async def test_rejected_body_is_freed_without_the_garbage_collector(api):
    body = encode_json({"agent_id": "nobody", "state": "running", "message": "a " * 2 * MIB})
    gc.disable()
    try:
        with trace_memory() as get_mib:
            for _ in range(3):
                assert (await post(api, "/api/v1/status", body)).status == 404
            # A worker thread drops its last result only when it next runs.
            await async_wait_until(lambda: get_mib()[0] < 3, 5)
    finally:
        gc.enable()


@pytest.mark.parametrize("path", BODY_PATHS)
@pytest.mark.parametrize(
    ("element", "count", "message"),
    [(b"[]", 100_001, "200,000 JSON items"), (b"{}", 100_001, "100,000 JSON objects")],
)
async def test_body_with_too_many_json_items_gets_413(api, path, element, count, message):
    reply = await post(api, path, build_array(element, count))

    assert reply.status == 413
    assert message in await reply.text()


async def test_separators_inside_strings_are_not_json_items(api):
    await api.register(description='\\",[{' * 300_000)


async def test_json_inside_a_string_is_not_built_past_the_limits(api):
    nested_json = build_array(b"[]", 400_000).decode()
    hook = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "t"}

    with trace_memory() as get_mib:
        await api.post("/agents/register", 400, name="a", metadata=nested_json)
        await api.hook(hook | {"tool_input": nested_json})
        assert get_mib()[1] < 15


async def test_hook_with_over_1000_tool_calls_gets_413(api):
    hook = {"hook_event_name": "PostToolBatch", "session_id": "s", "tool_calls": [{}] * 1001}

    assert "1,001 entries" in (await api.hook(hook, expect=413))["error"]


@pytest.mark.parametrize(
    ("signal", "body", "headers"),
    [
        ("traces", payloads.build_json_traces(build_array(b"{}", 20_001)), {}),
        (
            "logs",
            encode_json({"resourceLogs": [{"scopeLogs": [{"logRecords": [{}] * 20_001}]}]}),
            {},
        ),
        ("traces", gzip.compress(payloads.build_protobuf_records(b"", 20_001)), PROTOBUF | GZIP),
        ("logs", payloads.build_protobuf_records(b"", 20_001), PROTOBUF),
        ("metrics", payloads.encode_field(1, b"") * 20_001, PROTOBUF),
    ],
    ids=["json spans", "json logs", "protobuf spans", "protobuf logs", "protobuf resources"],
)
async def test_otlp_request_with_over_20000_records_gets_413(api, signal, body, headers):
    reply = await post(api, f"/v1/{signal}", body, headers)

    assert reply.status == 413
    assert b"over 20,000" in await reply.read()


async def test_protobuf_span_with_over_a_million_attributes_gets_413(api):
    body = payloads.build_protobuf_records(payloads.encode_field(9, b"") * 1_000_000, 1)

    reply = await post(api, "/v1/traces", body, PROTOBUF)

    assert reply.status == 413
    assert b"1,000,000 protobuf items" in await reply.read()


async def test_batch_of_8192_spans_with_25_attributes_is_accepted_in_both_encodings(api):
    [span] = payloads.build_spans(1, 25)
    json_body = payloads.build_json_traces(build_array(encode_json(span), 8192))

    json_reply = await post(api, "/v1/traces", json_body)
    # Concatenated protobuf messages merge their repeated fields.
    protobuf_reply = await post(api, "/v1/traces", _as_protobuf([span] * 16) * 512, PROTOBUF)

    assert (json_reply.status, await json_reply.json()) == (200, {})
    assert (protobuf_reply.status, await protobuf_reply.read()) == (200, b"")
    assert (await api.named())["traced"]["usage"]["output_tokens"] == 20


async def test_large_text_is_redacted_off_the_event_loop(api, monkeypatch):
    def record_thread(value, redact=text.redact):
        if len(value) > 2000:
            threads.append(threading.current_thread())
        return redact(value)

    threads, stack_trace = [], "at frame\n" * 1000
    error = {"agent_id": await api.register(), "message": "failed", "stack_trace": stack_trace}
    params = {"name": "post_error", "arguments": error}
    tool_input = {"gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": "word " * 2000}
    span = payloads.build_spans(1, 5)[0] | {"attributes": attributes(tool_input)}
    monkeypatch.setattr(text, "redact", record_thread)
    monkeypatch.setattr(summaries, "redact", record_thread)

    await api.post("/errors", **error)
    await api.post("/batch", items=[{"tool": "post_error", "arguments": error}])
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    await post(api, "/mcp", encode_json(message))
    await post(api, "/v1/traces", payloads.build_json_traces(encode_json([span])))

    assert len(threads) == 4
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("path", "expected_status"), [("/api/v1/status", 401), ("/v1/traces", 401), ("/login", 400)]
)
async def test_body_is_not_decompressed_without_a_valid_key(
    client, monkeypatch, path, expected_status
):
    def record_call(self, data, max_length=0, decompress=ZLibDecompressor.decompress_sync):
        calls.append(len(data))
        return decompress(self, data, max_length)

    calls = []
    monkeypatch.setattr(ZLibDecompressor, "decompress_sync", record_call)
    headers = GZIP | FORM | {"X-API-Key": "wrong"}

    reply = await client.post(path, data=payloads.build_gzip_bomb(20), headers=headers)

    assert calls == []
    assert reply.status == expected_status


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("GZIP", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("zstd", zstd.compress),
        ("identity", bytes),
    ],
)
async def test_body_is_decompressed_by_its_content_encoding(api, encoding, compress):
    body, headers = compress(b'{"name": "a"}'), {"Content-Encoding": encoding}

    assert (await post(api, "/api/v1/agents/register", body, headers)).status == 201


async def test_overlong_url_is_logged_without_a_traceback(api, caplog):
    await api.get("/search", 400, q="x" * 8200)

    [record] = caplog.records
    assert record.exc_info is None
    assert "LineTooLong" in record.getMessage()


async def test_subscription_with_large_params_gets_413(api):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"_meta": meta, "notifications": {"toolsListChanged": True}, "padding": "x" * MIB}
    message = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}
    headers = api.headers | {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": message["method"]}

    body = BytesIO(encode_json(message))

    async with api.client.post("/mcp", data=body, headers=headers) as reply:
        assert reply.status == 413


async def test_max_body_mib_setting_raises_the_limit(home):
    key, server = home.key(), home.serve(env={"MCPOLLY_MAX_BODY_MIB": "20"})
    async with aiohttp.ClientSession(server.url) as session:
        api, path = Api(session, key), "/api/v1/agents/register"

        assert (await post(api, path, b'{"name": "a"}'.ljust(20 * MIB))).status == 201
        assert "20 MiB" in await (await post(api, path, b" " * (20 * MIB + 1))).text()
