import json

import pytest

from mcpolly.events.times import rfc3339
from tests.support.captures import Session, logs

REGISTER = "mcp__mcpolly__register_agent"


async def register(api, call_id=None, name="checkout-fixer", **more):
    params = {"name": "register_agent", "arguments": {"name": name, **more}}
    params["_meta"] = {"claudecode/toolUseId": call_id} if call_id else {}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with api.client.post("/mcp", json=call, headers=api.headers) as reply:
        return (await reply.json())["result"]["structuredContent"]["id"]


async def messages(api, agent_id):
    return [it["message"] for it in await api.get(f"/agents/{agent_id}/activity")]


async def test_each_session_that_registers_one_name_gets_its_own_agent(api):
    await api.register("checkout-fixer")
    sessions = Session(api, "s1"), Session(api, "s2")
    for number, session in enumerate(sessions):
        await session.before(REGISTER, f"call{number}", name="checkout-fixer")

    ids = [await register(api, f"call{number}") for number in (0, 1)]

    assert ids == [(await it.agent())["id"] for it in sessions]


async def test_a_session_is_found_by_the_name_that_its_model_gave(api):
    await Session(api).before(REGISTER, "call1", name="checkout-fixer")

    assert await register(api, "call1") == (await api.get("/agents/checkout-fixer"))["id"]


async def test_a_client_that_sends_no_call_id_is_known_by_the_call_that_is_open(api):
    hook = {"session_id": "s1", "cwd": "/shop", "tool_name": "mcp_mcpolly_register_agent"}
    hook["tool_input"] = {"name": "checkout-fixer"}
    await api.hook(hook | {"hook_event_name": "BeforeTool"}, "gemini")

    during = await register(api)
    await api.hook(hook | {"hook_event_name": "AfterTool"}, "gemini")

    assert during == (await api.named())["shop"]["id"] != await register(api)


async def by_hook(api, first, clock):
    await Session(api).before(REGISTER, "call1", name="checkout-fixer")


async def by_result(api, first, clock):
    session = Session(api)
    await session.before(REGISTER, "unknown", name="checkout-fixer")
    await session.after(json.dumps({"id": first}))


async def by_argument(api, first, clock):
    await Session(api).before("mcp__mcpolly__post_status", agent_id=first)


async def by_telemetry(api, first, clock):
    result = {"event.name": "tool_result", "tool_name": "mcp_tool", "tool_use_id": "call1"}
    await api.export("logs", logs((clock.now, result | {"session.id": "s1"})))


@pytest.mark.parametrize("link", [by_hook, by_result, by_argument, by_telemetry])
async def test_a_later_link_merges_and_both_ids_go_on_working(api, clock, link):
    first = await register(api, "call1")
    await api.status(first, message="before")
    await api.post("/usage", agent_id=first, cost_usd=1)
    helper = await api.register("helper", parent_id=first)

    await link(api, first, clock)
    await api.status(first, "paused", message="after")

    session = await Session(api).agent()
    assert {it["id"] for it in await api.get("/agents")} == {session["id"], helper}
    assert (session["current_state"], session["usage"]["cost_usd"]) == ("paused", 1)
    assert await api.get(f"/agents/{first}") == await api.get("/agents/checkout-fixer") == session
    assert {"before", "after"} <= set(await messages(api, session["id"]))
    assert (await api.get(f"/agents/{helper}"))["parent_id"] == session["id"]
    assert len(await api.get("/agents", at=rfc3339(clock.now + 1000))) == 2
    assert await register(api, "call2") not in (first, session["id"])


async def test_a_pending_stop_goes_over_to_the_session(api, clock):
    first = await register(api, "call1")
    await api.status(first)
    await api.post(f"/agents/{first}/stop")

    await by_hook(api, first, clock)

    assert (await Session(api).before())["continue"] is False


async def test_erasing_the_session_erases_what_was_merged_into_it(api, clock):
    first = await register(api, "call1", description="private")
    await api.status(first, message="private")
    await by_hook(api, first, clock)

    await api.post("/erasures", agent_id="shop", reason="asked")

    assert "private" not in str(await api.get("/events"))


async def test_an_older_agent_or_another_keys_is_not_merged(api, clock):
    older = await api.register("older")
    clock.advance(3600)
    foreign = await (await api.as_role("agent")).register("foreign")

    for agent_id in (older, foreign):
        await by_argument(api, agent_id, clock)

    assert (await api.named()).keys() == {"older", "foreign", "shop"}


async def test_a_session_can_register_a_helper_below_itself(api):
    session = Session(api)
    await session.before(REGISTER, "call1", name="helper")

    helper = await register(api, "call1", "helper", parent_id="shop")
    await session.after(json.dumps({"id": helper}))

    assert (await api.named())["helper"]["parent_id"] == (await session.agent())["id"]


async def test_a_call_that_the_model_also_reports_counts_once(api):
    session = Session(api)
    await session.use("Bash")

    reply = await api.post("/tool-calls", agent_id="shop", tool_name="bash")

    assert [it["id"] for it in await api.calls(await session.agent())] == [reply["id"]]


async def test_the_hook_of_a_report_does_not_undo_it(api):
    session = Session(api)
    await session.before("mcp__mcpolly__post_status", state="completed")
    await api.status("shop", "completed")
    await session.after()
    assert await session.state() == "completed"

    await session.send("Stop")

    assert await session.state() == "waiting"


async def test_a_name_means_the_session_that_is_still_at_work(api):
    for session in (Session(api, "s1"), Session(api, "s2")):
        await session.before(REGISTER, session.common["session_id"], name="checkout-fixer")
        registered = await register(api, session.common["session_id"])

        assert (await api.get("/agents/checkout-fixer"))["id"] == registered
        await session.send("SessionEnd")
