"""What a call returns."""

import pytest
from mcp_types import INVALID_PARAMS

from tests.web.mcp.wire import MODERN, VERSIONS, Wire, document


@pytest.mark.parametrize("version", VERSIONS)
async def test_every_tool_answers_in_the_form_of_each_version(api, version):
    wire, me = Wire(api, version), {"agent_id": "builder"}
    calls = {
        "register_agent": {"name": "builder"},
        "post_status": me | {"state": "running"},
        "post_error": me | {"message": "It broke"},
        "post_tool_call": me | {"tool_name": "make"},
        "post_usage": me | {"output_tokens": 1},
        "complete_skill": {"skill": "deploy", "rating": 5},
        "stop_agent": me,
        "check_stop_signal": me,
        "list_agents": {},
        "get_agent_activity": me,
        "update_prd_embeddings": {"document_name": "a", "content": "words"},
        "update_design_embeddings": {"document_name": "a", "content": "words"},
        "search_embeddings": {"query": "words"},
        "list_embedding_sources": {},
        "spawn_product_manager": {"task": "words"},
        "spawn_product_designer": {"task": "words"},
        "delete_embeddings": {"source_name": "a"},
    }
    assert calls.keys() == (await wire.tools()).keys()
    await api.skill()

    for tool, arguments in calls.items():
        result = await wire.call(tool, **arguments)
        assert result["isError"] is False
        # With no embedder, a search adds that it was by keyword only.
        assert len(result["content"]) == (2 if tool == "search_embeddings" else 1)
        assert result.get("resultType") == ("complete" if version == MODERN else None)


async def test_an_object_is_also_structured_content_and_a_list_is_not(wire):
    registered = await wire.call("register_agent", name="builder")
    listed = await wire.call("list_agents")

    assert registered["structuredContent"] == document(registered)
    assert "structuredContent" not in listed


async def test_a_failure_says_how_to_correct_the_call_and_stores_nothing(api, wire):
    me, head = await api.register(), await api.head()

    result = await wire.call("post_status", agent_id=me, state="done")

    assert result["isError"] is True
    assert document(result).keys() == {"error"}
    assert "completed" in document(result)["error"]
    assert await api.head() == head


async def test_a_tool_outside_the_keys_role_is_refused(api, wire):
    viewer = Wire(await api.as_role("viewer"), wire.version)

    result = await viewer.call("register_agent", name="builder")

    assert result["isError"] is True
    assert "has the role viewer" in document(result)["error"]
    assert await api.get("/agents") == []


async def test_an_unknown_tool_is_answered_with_those_the_key_may_call(api, wire):
    viewer = Wire(await api.as_role("viewer"), wire.version)

    response = await viewer.post(*viewer.frame("tools/call", {"name": "list_agent"}))

    error = (await response.json())["error"]
    assert error["code"] == INVALID_PARAMS
    assert "list_agents" in error["message"]
    assert "post_status" not in error["message"]


async def test_a_second_block_says_when_more_agents_exist(api, wire):
    for name in "abc":
        await api.register(name)

    cut, whole = [await wire.call("list_agents", limit=limit) for limit in (2, 3)]

    assert len(document(cut)) == 2
    assert cut["content"][1]["text"].startswith("More exist than these 2.")
    assert len(whole["content"]) == 1


async def test_a_hundred_agents_are_listed_unless_a_limit_is_given(api):
    wire = Wire(api, MODERN)
    for number in range(101):
        await api.register(f"agent-{number}")

    for unused in ({}, {"limit": None}, {"limit": ""}, {"limit": " "}):
        assert len(document(await wire.call("list_agents", **unused))) == 100, unused
    assert len(document(await wire.call("list_agents", limit="101"))) == 101


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("cut mid-emoji \ud83d", "cut mid-emoji \ufffd"),
        ("before\x00after", "before\x00after"),
        ('{"a":1}', '{"a":1}'),
    ],
)
async def test_awkward_text_is_kept(api, wire, sent, kept):
    me = await api.register()

    await wire.call("post_status", agent_id=me, state=" Running ", message=sent, unknown=1)

    assert document(await wire.call("list_agents"))[0]["last_message"] == kept
