"""What clients really send is read alike by the API, by MCP and in a batch."""

import json
import time

import pytest

from tests.web.mcp.wire import MODERN, Wire, document

ROUTES = {"post_status": "/status", "post_tool_call": "/tool-calls"}


@pytest.fixture(params=["api", "mcp", "batch"])
async def report(request, api):
    """Reports as the agent named 42, and returns the reply, which may be an error."""
    await api.register(42)

    async def send(tool, **given):
        given = {"agent_id": 42} | given
        if request.param == "mcp":
            return document(await Wire(api, MODERN).call(tool, **given))
        if request.param == "batch":
            items = [{"tool": tool, "arguments": given}]
            return (await api.post("/batch", items=items))["results"][0]
        reply = await api.client.post(f"/api/v1{ROUTES[tool]}", json=given, headers=api.headers)
        return await reply.json()

    return send


async def test_values_of_the_wrong_type_are_read_as_meant(api, report):
    await report("post_tool_call", tool_name=7, duration_ms="890", status="", parent_span_id=None)
    await report("post_tool_call", tool_name="grep", duration_ms=12.6, unknown=1)
    await report("post_status", state=" Running ", message='{"a":1}', metadata='{"a":1}')

    calls = [(it["tool_name"], it["duration_ms"]) for it in await api.calls({"id": 42})]
    [status] = await api.get("/events", type="agent.status_posted")
    assert calls == [("7", 890), ("grep", 13)]
    assert (status["data"]["state"], status["text"]["message"]) == ("running", '{"a":1}')
    assert json.loads(status["text"]["metadata"]) == {"a": 1}


async def test_a_refusal_says_what_would_work(report):
    assert "running, " in (await report("post_status", state="done"))["error"]
    assert "register_agent" in (await report("post_status", agent_id="x", state="running"))["error"]


async def test_text_after_a_nul_a_colour_or_half_an_emoji_is_on_the_pages(api, caught_up):
    agent = await api.register()
    await api.error(agent, "before\x00after \x1b[31mred\x1b[0m cut \ud83d")
    await caught_up()

    for path in ("/", f"/agents/{agent}", "/errors", "/search?q=after"):
        reply = await api.client.get(path, headers=api.headers)
        assert "before after red cut \ufffd" in await reply.text(), path


@pytest.fixture
def host_in_beijing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


async def test_a_time_without_a_zone_is_utc_wherever_the_server_is(api, clock, host_in_beijing):
    agent = await api.register()
    await api.status(agent, "running")
    clock.advance(3600)
    await api.status(agent, "completed")

    then = await api.get(f"/agents/{agent}", at="2027-01-02T03:30")
    [latest] = await api.get("/events", since="2027-01-02T03:30")
    assert (then["current_state"], latest["time"]) == ("running", "2027-01-02T04:00:00.000000Z")
