import asyncio
import json
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from aiohttp import web
from mcp import Client, StdioServerParameters
from mcp.server.subscriptions import ToolsListChanged

from mcpolly.web.app import MCP
from mcpolly.web.limits import Limits
from mcpolly.web.site import SITE
from mcpolly.web.streams import end_all_streams
from tests.support.processes import BIN
from tests.support.waiting import async_wait_until

COMMAND = str(BIN / "mcpolly_mcp")
KEY = "a-made-up-key"
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
TAG = {"io.modelcontextprotocol/subscriptionId": "sub"}
CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def call(tool, request_id=1, /, **arguments):
    return request("tools/call", request_id, name=tool, arguments=arguments)


def cancel(request_id):
    params = {"requestId": request_id}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def initialize(version="2025-11-25"):
    about = {"name": "test", "version": "1"}
    return request("initialize", protocolVersion=version, capabilities={}, clientInfo=about)


LISTEN = request(
    "subscriptions/listen", "sub", notifications={"toolsListChanged": True}, _meta=MODERN
)


def document(reply):
    return json.loads(reply["result"]["content"][0]["text"])


def tool_error(reply):
    assert reply["result"]["isError"]
    return document(reply)["error"]


def sdk_client(url, key, **options):
    env = {"MCPOLLY_URL": str(url), "MCPOLLY_API_KEY": key}
    return Client(StdioServerParameters(command=COMMAND, env=env), **options)


class Lines:
    """The command, spoken to in raw lines."""

    def __init__(self, process):
        self.process = process

    def send(self, *messages):
        for message in messages:
            line = message if isinstance(message, bytes) else json.dumps(message).encode()
            self.process.stdin.write(line + b"\n")

    async def read(self):
        return json.loads(await asyncio.wait_for(self.process.stdout.readline(), 20))

    async def ask(self, message):
        self.send(message)
        return await self.read()

    async def finish(self):
        """Close stdin, and return whatever was still to be read."""
        self.process.stdin.close()
        stdout, stderr = await asyncio.wait_for(self.process.communicate(), 20)
        assert self.process.returncode == 0
        assert all(line.startswith(b"mcpolly_mcp: ") for line in stderr.splitlines()), stderr
        assert KEY.encode() not in stdout + stderr
        return [json.loads(line) for line in stdout.splitlines()]


@pytest.fixture
async def bridge(home):
    started = []

    async def start(url, key=KEY, *arguments):
        env = home.env | {"MCPOLLY_URL": str(url), "MCPOLLY_API_KEY": key}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            await asyncio.create_subprocess_exec(COMMAND, *arguments, env=env, limit=2**20, **pipes)
        )
        return Lines(started[-1])

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


@pytest.fixture
async def lines(bridge, client, api):
    return await bridge(client.make_url(""), api.key)


@pytest.fixture
def mock(aiohttp_server):
    """Start a server that answers everything with one handler, and return its address."""

    async def start(handler):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handler)
        return f"http://127.0.0.1:{(await aiohttp_server(app)).port}"

    return start


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_an_agent_reports_through_the_sdk(client, api, mode, version):
    async with sdk_client(client.make_url(""), api.key, mode=mode) as sdk:
        assert sdk.protocol_version == version
        assert "post_status" in [tool.name for tool in (await sdk.list_tools()).tools]
        agent = (await sdk.call_tool("register_agent", {"name": "büilder"})).structured_content
        await sdk.call_tool("post_status", {"agent_id": agent["id"], "state": "running"})
        await sdk.call_tool("post_error", {"agent_id": agent["id"], "message": "It broke"})
        [listed] = json.loads((await sdk.call_tool("list_agents", {})).content[0].text)
    assert (listed["name"], listed["last_error_message"]) == ("büilder", "It broke")


async def test_piped_reports_are_stored_in_order_and_all_answered_before_exit(lines, api):
    agent = await api.register()
    steps = range(50)
    lines.send(initialize(), INITIALIZED)
    lines.send(
        *(call("post_status", n, agent_id=agent, state="running", message=str(n)) for n in steps)
    )
    lines.send(call("get_agent_activity", "last", agent_id=agent))
    _, *replies, activity = await lines.finish()
    assert [reply["id"] for reply in replies] == list(steps)
    assert [int(it["message"]) for it in document(activity)] == list(reversed(steps))


async def test_reports_are_delivered_though_nobody_reads_the_replies(home, client, api):
    env = home.env | {"MCPOLLY_URL": str(client.make_url("")), "MCPOLLY_API_KEY": api.key}
    with subprocess.Popen(COMMAND, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.close()
        run.stdin.writelines(
            f"{json.dumps(call('register_agent', name=name))}\n".encode() for name in "abc"
        )
        run.stdin.close()
        await async_wait_until(lambda: run.poll() is not None)
    assert run.returncode == 0
    assert "c" in [agent["name"] for agent in await api.get("/agents")]


async def test_a_batch_passes_through(lines):
    await lines.ask(initialize("2025-03-26"))
    replies = await lines.ask([request("ping", "a"), INITIALIZED, call("list_agents", "b")])
    assert [(it["id"], "result" in it) for it in replies] == [("a", True), ("b", True)]


async def test_bad_lines_are_refused_and_the_next_one_works(lines):
    lines.send(b"", b"  \r")
    for garbage in (b"not json", b"\xff\xfe", b"[" * 100_000):
        assert (await lines.ask(garbage))["error"]["code"] == -32700
    assert (await lines.ask(b"42"))["error"]["code"] == -32600
    malformed = await lines.ask(request("ping", 7) | {"params": []})
    assert (malformed["id"], malformed["error"]["code"]) == (7, -32600)
    odd_name = await lines.ask(request("tools/call", name="nö\r\nsuch", _meta=MODERN))
    assert "There is no tool named" in odd_name["error"]["message"]
    assert "error" in await lines.ask(request("a\nb\ud83d", _meta=MODERN))
    assert (await lines.ask(request("ping")))["result"] == {}
    assert await lines.finish() == []


async def test_half_a_surrogate_pair_reaches_the_server_to_be_mended(lines):
    reply = await lines.ask(call("register_agent", name="cut \ud83d"))
    assert document(reply)["name"] == "cut \ufffd"


async def test_a_line_may_be_as_long_as_the_server_allows(lines):
    start = json.dumps(call("list_agents")).encode()[:-1]
    assert document(await lines.ask(start.ljust(Limits().max_body_bytes - 1) + b"}")) == []
    error = tool_error(await lines.ask(start.ljust(Limits().max_body_bytes) + b"}"))
    assert "HTTP 413: The request body is over the limit" in error


async def test_a_wrong_key_gets_the_servers_explanation(bridge, client):
    async with client.post("/mcp", headers={"X-API-Key": KEY}) as refusal:
        explanation = (await refusal.json())["error"]
    lines = await bridge(client.make_url(""))
    for message in (initialize(), LISTEN):
        reply = await lines.ask(message)
        assert reply["id"] == message["id"]
        assert f"HTTP 401: {explanation}" in reply["error"]["message"]
    assert explanation in tool_error(await lines.ask(call("list_agents")))
    assert await lines.finish() == []


async def test_the_handshake_era_is_told_of_changes(lines, client):
    await lines.ask(initialize())
    lines.send(INITIALIZED, INITIALIZED)
    await async_wait_until(lambda: client.app[SITE].streams)
    await lines.ask(request("ping"))
    await client.app[MCP].changes.publish(ToolsListChanged())
    assert await lines.read() == CHANGED
    assert await lines.finish() == []


async def test_a_listener_is_told_of_changes_until_it_cancels(lines, client):
    assert (await lines.ask(LISTEN))["method"] == "notifications/subscriptions/acknowledged"
    await client.app[MCP].changes.publish(ToolsListChanged())
    assert await lines.read() == CHANGED | {"params": {"_meta": TAG}}
    lines.send(cancel("sub"))
    await async_wait_until(lambda: not client.app[SITE].streams)
    assert await lines.finish() == []


async def test_a_reopened_stream_goes_on_relaying(lines, client):
    await lines.ask(LISTEN)
    end_all_streams(client.app[SITE])
    client.app[SITE].closing = False
    assert await lines.read() == CHANGED | {"params": {"_meta": TAG}}
    await client.app[MCP].changes.publish(ToolsListChanged())
    assert await lines.read() == CHANGED | {"params": {"_meta": TAG}}
    assert await lines.finish() == []


async def test_a_listen_request_that_the_server_rejects_ends(lines):
    reply = await lines.ask(request("subscriptions/listen", 3, _meta=MODERN))
    assert (reply["id"], reply["error"]["code"]) == (3, -32602)


async def test_both_eras_outlive_a_crash(home, bridge):
    server = home.serve()
    key = home.key()
    old, new = await bridge(server.url, key), await bridge(server.url, key)
    await old.ask(initialize())
    old.send(INITIALIZED)
    await old.ask(request("tools/list"))
    await new.ask(LISTEN)

    server.stop(signal.SIGKILL)
    error = tool_error(await old.ask(call("register_agent", name="lost")))
    assert f"{server.url}/mcp is unreachable" in error
    assert "was not stored" in error
    assert "unreachable" in (await old.ask(request("tools/list")))["error"]["message"]
    batch = await old.ask([request("ping", "a"), INITIALIZED, call("list_agents", "b")])
    assert [reply["id"] for reply in batch] == ["a", "b"]
    listing = request("tools/call", name="list_agents", _meta=MODERN)
    assert (await new.ask(listing))["result"]["resultType"] == "complete"

    home.serve(server.port)
    for name in ("tools", "prompts", "resources"):
        assert (await old.read())["method"] == f"notifications/{name}/list_changed"
    assert await new.read() == CHANGED | {"params": {"_meta": TAG}}
    assert document(await old.ask(call("list_agents"))) == []
    assert document(await new.ask(listing)) == []
    assert await old.finish() == await new.finish() == []


async def test_a_client_that_starts_before_the_server_gets_its_tools_later(home, bridge):
    server = home.serve()
    key = home.key()
    server.stop()
    listener = await bridge(server.url, key)
    listener.send(LISTEN)
    heard = []

    async def hear(message):
        heard.append(message.method)

    async with sdk_client(server.url, key, message_handler=hear) as sdk:
        assert (await sdk.list_tools()).tools == []
        assert (await sdk.call_tool("list_agents", {})).is_error
        home.serve(server.port)
        await async_wait_until(lambda: CHANGED["method"] in heard)
        assert "register_agent" in [tool.name for tool in (await sdk.list_tools()).tools]
        assert not (await sdk.call_tool("register_agent", {"name": "early"})).is_error
    assert (await listener.read())["method"] == "notifications/subscriptions/acknowledged"


@pytest.fixture
async def hanging(mock):
    """A server that answers only pings."""
    released = asyncio.Event()

    async def answer(request):
        message = await request.json()
        if message["method"] != "ping":
            await released.wait()
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": {}})

    yield await mock(answer)
    released.set()


async def test_a_call_that_hangs_times_out_and_may_have_been_stored(bridge, hanging):
    lines = await bridge(hanging, KEY, "--timeout", "0.3")
    lines.send(call("post_status"))
    [reply] = await lines.finish()
    assert "timed out" in tool_error(reply)
    assert "may have been stored" in tool_error(reply)


async def test_a_slow_call_lets_others_pass_and_can_be_cancelled(bridge, hanging):
    lines = await bridge(hanging)
    lines.send(call("post_status", "slow"), request("ping", "quick"), cancel("slow"))
    assert [reply["id"] for reply in await lines.finish()] == ["quick"]


async def test_what_a_proxy_answers_is_explained_and_never_followed(bridge, mock):
    answers = [
        web.Response(status=502, text=f"<h1>Bad\nGateway</h1> {KEY}", content_type="text/html"),
        web.Response(status=307, headers={"Location": "/elsewhere"}),
        web.Response(text="<p>Sign in</p>", content_type="text/html"),
    ]

    async def answer(request):
        if not answers:
            request.transport.abort()
        return answers.pop(0) if answers else web.Response()

    url = await mock(answer)
    lines = await bridge(url.replace("//", "//user:secret@") + "?token=secret")
    lines.send(*[call("post_status")] * 4)
    gateway, redirect, page, dropped = errors = [tool_error(it) for it in await lines.finish()]
    assert "HTTP 502: Bad Gateway [key]" in gateway
    assert "a redirect to /elsewhere, which is not followed" in redirect
    assert "not MCP" in page
    assert "may have been stored" in dropped
    assert all(f"{url}/mcp " in error and "secret" not in error for error in errors)


@pytest.mark.parametrize(
    ("given", "path"),
    [("/", "/mcp"), ("/mcp/", "/mcp"), ("/a%20b/mcp", "/a%20b/mcp"), ("/a/?t=1", "/a/mcp?t=1")],
)
async def test_requests_go_to_the_endpoint_with_the_negotiated_version(bridge, mock, given, path):
    seen = []

    async def answer(request):
        seen.append((request.raw_path, request.headers.get("MCP-Protocol-Version")))
        reply = {"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": "2025-06-18"}}
        return web.json_response(text=json.dumps(reply, indent=2))

    lines = await bridge(await mock(answer) + given)
    lines.send(initialize(), request("ping"))
    assert len(await lines.finish()) == 2
    assert seen == [(path, None), (path, "2025-06-18")]


def run(home, *arguments, **env):
    return subprocess.run(
        [COMMAND, *arguments], env=home.env | env, input="", capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({}, "MCPOLLY_API_KEY is not set"),
        ({"MCPOLLY_API_KEY": f"{KEY}\nmore"}, "MCPOLLY_API_KEY has characters"),
        ({"MCPOLLY_URL": KEY}, "MCPOLLY_URL is not"),
        ({"MCPOLLY_URL": "http://localhost:port"}, "MCPOLLY_URL is not"),
    ],
)
def test_a_bad_setting_is_explained_on_stderr(home, env, complaint):
    result = run(home, **env)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"mcpolly_mcp: {complaint}")
    assert KEY not in result.stderr


def test_help_names_the_settings(home):
    text = run(home, "--help").stdout
    assert "MCPOLLY_URL" in text
    assert "MCPOLLY_API_KEY" in text


def test_it_loads_neither_the_sdk_nor_the_server():
    code = "import sys, mcpolly.bridge; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    ours = {name.split(".")[1] for name in loaded if name.startswith("mcpolly.")}
    assert (ours, "mcp" in loaded) == ({"bridge"}, False)
