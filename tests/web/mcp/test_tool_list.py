"""What a model is told about MCPolly and its tools."""

import pytest

from tests.web.mcp.wire import MODERN, VERSIONS, Wire

CORE = {"register_agent", "post_status", "post_error"}
DESTROYS = {"stop_agent", "delete_embeddings"}
WRITES = {
    *(*CORE, *DESTROYS, "post_tool_call", "update_prd_embeddings", "update_design_embeddings"),
    *("post_usage", "complete_skill", "spawn_product_manager", "spawn_product_designer"),
}
READS = {"list_agents", "get_agent_activity", "check_stop_signal"}
READS |= {"search_embeddings", "list_embedding_sources"}


def schemas_in(schema):
    yield schema
    for inner in schema.get("properties", {}).values():
        yield from schemas_in(inner)
    if "items" in schema:
        yield from schemas_in(schema["items"])


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_greeting_says_how_to_report_and_that_tools_may_change(api, version):
    greeting = await Wire(api, version).greet()

    assert version in greeting.get("supportedVersions", [greeting.get("protocolVersion")])
    assert all(word in greeting["instructions"] for word in (*CORE, "stop_requested"))
    assert greeting["capabilities"]["tools"] == {"listChanged": True}


async def test_only_the_core_tools_are_always_loaded(wire):
    tools = await wire.tools()

    marked = {name: tool["_meta"] for name, tool in tools.items() if "_meta" in tool}
    assert marked == {name: {"anthropic/alwaysLoad": True} for name in CORE}


async def test_annotations_say_which_tools_read_and_which_destroy(wire):
    tools = await wire.tools()

    for name in READS | WRITES:
        assert tools[name]["annotations"] == {
            "readOnlyHint": name in READS,
            "destructiveHint": name in DESTROYS,
            "openWorldHint": False,
        }


async def test_schemas_are_flat_and_typed(wire):
    for tool in (await wire.tools()).values():
        assert tool["description"]
        for schema in schemas_in(tool["inputSchema"]):
            assert isinstance(schema["type"], str)
            assert not schema.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf"}


async def test_a_schema_shows_the_tools_own_default_and_hides_rare_arguments(wire):
    properties = (await wire.tools())["list_agents"]["inputSchema"]["properties"]

    assert properties["limit"]["default"] == 100
    assert "at" not in properties


async def test_the_list_takes_little_of_a_models_context(wire):
    response = await wire.post(*wire.frame("tools/list"))

    assert response.status == 200
    assert len(await response.read()) < 12_000


@pytest.mark.parametrize(
    ("role", "expected"),
    [("agent", READS | WRITES), ("admin", READS | WRITES), ("viewer", READS), ("auditor", READS)],
)
async def test_a_key_is_shown_the_tools_of_its_role(api, wire, role, expected):
    tools = await Wire(await api.as_role(role), wire.version).tools()

    assert tools.keys() == expected


async def test_a_shared_cache_may_not_keep_the_list(api):
    assert (await Wire(api, MODERN).ask("tools/list"))["cacheScope"] == "private"
