import asyncio
import gzip
import json
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcpolly.handlers.table import OPERATIONS

MIB = 1024 * 1024


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.encode("utf-8-sig")])
async def test_json_is_read_whatever_its_declared_type(api, encode):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = encode('{"name": "a", "description": "two\nlines"}')

    await api.request("POST", "/agents/register", 201, headers, data=body)


async def test_text_cut_in_the_middle_of_a_character_is_kept(api):
    body = b'{"name": "a", "description": "cut \xe5\x86"}'
    await api.request("POST", "/agents/register", 201, data=body)

    assert (await api.get("/agents/a"))["description"] == "cut \ufffd"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{'name': 'a'}", "not valid JSON"),
        (b'{"name": "a"', "not valid JSON"),
        (b'{"name": ' + b"9" * 5000 + b"}", "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[1]", "must be a JSON object"),
        (b"", "name is required"),
    ],
    ids=range(6),
)
async def test_a_bad_body_names_its_fault(api, body, cause):
    assert cause in (await api.request("POST", "/agents/register", 400, data=body))["error"]


async def test_the_size_limit_applies_after_decompression(api):
    async def register(size, expect):
        body = gzip.compress(json.dumps({"name": "a", "description": "x " * (size // 2)}).encode())
        headers = {"Content-Encoding": "gzip"}
        return await api.request("POST", "/agents/register", expect, headers, data=body)

    await register(15 * MIB, 201)
    assert "16 MiB" in (await register(17 * MIB, 413))["error"]


async def test_a_body_declared_too_large_is_refused_unread(api, client):
    reader, writer = await asyncio.open_connection(client.host, client.port)
    head = f"POST /api/v1/status HTTP/1.1\r\nHost: x\r\nX-API-Key: {api.key}\r\n"
    writer.write(f"{head}Content-Length: {17 * MIB}\r\n\r\n".encode())

    assert b" 413 " in await reader.readline()
    writer.close()


async def test_an_overlong_url_or_header_is_refused(api):
    await api.get("/search", 400, q="x" * 8200)
    await api.request("GET", "/agents", 400, {"X-Note": "x" * 8200})


async def test_a_body_that_is_not_what_its_encoding_says_is_refused(api):
    headers = api.headers | {"Content-Encoding": "gzip"}

    assert (await api.client.post("/api/v1/status", data=b"plain", headers=headers)).status == 400


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"api_key=" + b"x" * 70_000, "application/x-www-form-urlencoded"),
        (b"api_key=\xff", "application/x-www-form-urlencoded"),
        (b"api_key=x", "application/x-www-form-urlencoded; charset=unheard-of"),
        (b"junk", "multipart/form-data"),
    ],
    ids=range(4),
)
async def test_a_bad_login_form_is_refused(client, body, kind):
    assert (
        400 <= (await client.post("/login", data=body, headers={"Content-Type": kind})).status < 500
    )


async def test_wrong_paths_and_methods_get_json(api):
    assert "openapi.json" in (await api.get("/nothing", 404))["error"]
    assert (await api.get("/status", 405))["error"] == "Use POST here."


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=12)
    | st.sampled_from(["a", "running", "\ud83d", "0001-01-01T00:00+23:00", "²", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "operation",
    [it for it in OPERATIONS if it.route and it.name != "follow_events"],
    ids=lambda it: it.name,
)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
async def test_no_argument_causes_a_server_error(api, operation, data):
    await api.client.post("/api/v1/agents/register", json={"name": "a"}, headers=api.headers)
    sound = {"agent_id": "a", "name": "a", "state": "running", "message": "m", "tool_name": "t"}
    rule = {"name": "a", "condition": "error_rate", "webhook_url": "http://127.0.0.1:1/"}
    sound |= rule | {"minutes": 1, "source_type": "t", "source_name": "n", "content": "c", "q": "c"}
    await api.index("n", "c")
    ids = defaultdict(lambda: "a")
    if "{rule_id}" in operation.route:
        ids["rule_id"] = (await api.post("/alerts", 201, **rule))["id"]
    known = operation.arguments.model_fields
    given = {name: value for name, value in sound.items() if name in known}
    given |= data.draw(st.dictionaries(st.sampled_from([*known, "unknown"]), values, max_size=2))
    method, path = operation.route.format_map(ids).split()
    query = {name: str(value).encode(errors="replace").decode() for name, value in given.items()}
    options = {"params": query} if method in ("GET", "DELETE") else {"json": given}

    reply = await api.client.request(method, f"/api/v1{path}", headers=api.headers, **options)

    assert reply.status < 500, await reply.text()
    await reply.read()
