"""The official Python client, in both eras."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.subscriptions import ToolsListChanged

from mcpolly.web.mcp import resources
from mcpolly.web.site import SITE
from tests.web.mcp.wire import HANDSHAKE, MODERN

MODES = {HANDSHAKE: "legacy", MODERN: "auto"}


@asynccontextmanager
async def connect(api, version, **options):
    url = str(api.client.make_url("/mcp"))
    async with (
        httpx2.AsyncClient(headers=api.headers, trust_env=False, timeout=60) as http,
        Client(
            streamable_http_client(url, http_client=http), mode=MODES[version], **options
        ) as sdk,
    ):
        assert sdk.protocol_version == version
        yield sdk


async def call(sdk, tool, /, **arguments):
    result = await sdk.call_tool(tool, arguments)
    assert not result.is_error, result
    return json.loads(result.content[0].text)


@pytest.mark.parametrize("version", MODES)
async def test_an_agent_reports_and_reads_its_reports_back(api, version):
    async with connect(await api.as_role("agent"), version) as sdk:
        me = (await call(sdk, "register_agent", name="builder"))["id"]
        await call(sdk, "post_status", agent_id=me, state="running", message="Compiling")
        await call(sdk, "post_tool_call", agent_id=me, tool_name="make", status="timeout")
        await call(sdk, "post_error", agent_id=me, message="The linker failed")
        [agent] = await call(sdk, "list_agents")
        activity = await call(sdk, "get_agent_activity", agent_id=me)

    assert (agent["current_state"], agent["last_error_message"]) == ("error", "The linker failed")
    assert [(it["event_type"], it["severity"], it["message"]) for it in activity] == [
        ("error", "error", "The linker failed"),
        ("tool_call", "timeout", "make"),
        ("status", "running", "Compiling"),
    ]
    assert agent == await api.get(f"/agents/{me}")


@pytest.mark.parametrize("version", MODES)
async def test_an_agent_learns_of_a_stop_and_obeys(api, version):
    me = await api.register()
    await api.status(me)
    async with connect(await api.as_role("agent", owner=await api.get_owner()), version) as sdk:
        assert await call(sdk, "check_stop_signal", agent_id=me) == {"stop_requested": False}
        await call(sdk, "stop_agent", agent_id=me, reason="Over budget")
        assert (await call(sdk, "check_stop_signal", agent_id=me))["reason"] == "Over budget"
        assert (await call(sdk, "post_status", agent_id=me, state="running"))["stop_requested"]
        await call(sdk, "post_status", agent_id=me, state="stopped")
        assert await call(sdk, "check_stop_signal", agent_id=me) == {"stop_requested": False}


@pytest.mark.parametrize("version", MODES)
async def test_the_client_carries_on_after_a_failure(api, version):
    async with connect(api, version) as sdk:
        assert (await sdk.call_tool("post_status", {})).is_error
        with pytest.raises(MCPError, match="no tool named 'post_statu'"):
            await sdk.call_tool("post_statu", {})
        assert await call(sdk, "list_agents") == []


async def test_a_modern_client_hears_that_the_tools_changed(api, change_tools):
    async with connect(api, MODERN) as sdk, sdk.listen(tools_list_changed=True) as changes:
        await change_tools()
        assert await anext(changes) == ToolsListChanged()


async def test_a_handshake_client_hears_that_the_tools_changed(api, change_tools):
    heard = asyncio.Queue()
    async with connect(api, HANDSHAKE, message_handler=heard.put):
        # The client opens its stream in the background, and does not say when it has.
        async with asyncio.timeout(20):
            while not api.client.app[SITE].streams:
                await asyncio.sleep(0.01)
        await change_tools()
        assert (await heard.get()).method == "notifications/tools/list_changed"


@pytest.mark.parametrize("version", MODES)
async def test_an_agent_indexes_searches_reads_and_deletes_documents(api, version, monkeypatch):
    monkeypatch.setattr(resources, "PAGE", 1)
    text = "".join(f"## Basket {n}\nThe basket is kept.\n" for n in range(6))
    async with connect(await api.as_role("agent"), version) as sdk:
        for tool in ("update_prd_embeddings", "update_design_embeddings"):
            indexed = await call(sdk, tool, document_name="shop/basket.md", content=text)
        hits = await call(sdk, "search_embeddings", query="basket", source_type="design")
        first = await sdk.list_resources()
        second = await sdk.list_resources(cursor=first.next_cursor)
        read = await sdk.read_resource(second.resources[0].uri)
        deletions = [
            await call(sdk, "delete_embeddings", source_name="shop/basket.md") for _ in "12"
        ]
        with pytest.raises(MCPError, match="deleted"):
            await sdk.read_resource(second.resources[0].uri)

    assert (indexed["chunks_indexed"], [it["source_type"] for it in hits]) == (6, ["design"] * 5)
    assert (first.resources[0].name, second.next_cursor) == ("shop/basket.md", None)
    assert read.contents[0].text == text
    assert deletions == [{"deleted": True}, {"deleted": False}]


@pytest.mark.parametrize(
    ("role", "types"), [("manager", ["notes"] * 5), ("designer", ["prd"] * 3 + ["design"] * 3)]
)
@pytest.mark.parametrize(
    ("task", "slug"),
    [
        ("Redesign the  Basket page, for phones", "redesign-the-basket-page"),
        (f"basket {'x' * 32} y", f"basket-{'x' * 32}"),
    ],
)
async def test_a_spawned_agent_is_starting_and_has_its_context(api, role, types, task, slug):
    for source_type, words in (("prd", "and more"), ("design", "and more"), ("notes", "basket")):
        await api.index("a", "".join(f"# {n}\nbasket {words}\n" for n in range(6)), source_type)
    async with connect(await api.as_role("agent"), MODERN) as sdk:
        spawned = await call(sdk, f"spawn_product_{role}", task=task)

    agent = await api.get(f"/agents/{spawned['agent_id']}")
    assert (agent["name"], agent["current_state"]) == (f"product-{role}-{slug}", "starting")
    assert [it["source_type"] for it in spawned["context_chunks"]] == types
