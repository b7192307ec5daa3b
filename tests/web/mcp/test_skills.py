"""Skills as tools, prompts and resources, within collections, and the record of their use."""

import asyncio

import pytest
from mcp_types import INVALID_PARAMS

from mcpolly.handlers.skills.catalog import SkillPolicy
from tests.support.api import Api
from tests.support.captures import Session
from tests.web.mcp.wire import HANDSHAKE, HELLO, MODERN, Wire, document, failure, next_message

CHANGED = "notifications/tools/list_changed"


async def skills_listed(wire):
    return {it for it in await wire.tools() if "_" not in it}


async def test_a_skill_is_a_tool_that_returns_its_whole_file(api, wire):
    published = await api.skill(files={"notes.txt": "Read me"})

    result = await wire.call("deploy")

    assert (await wire.tools())["deploy"]["description"] == "About deploy"
    assert result["content"][0]["text"] == published["skill_md"]
    assert "notes.txt" in result["content"][1]["text"]
    assert (await wire.call("deploy", file="notes.txt"))["content"][0]["text"] == "Read me"
    assert (await api.get("/skills/deploy"))["uses"] == 1


async def test_a_skill_is_a_prompt_and_a_resource_and_each_counts_as_a_use(api, wire):
    text = (await api.skill())["skill_md"]

    [prompt] = (await wire.ask("prompts/list"))["prompts"]
    [resource] = (await wire.ask("resources/list"))["resources"]

    messages = (await wire.ask("prompts/get", {"name": prompt["name"]}))["messages"]
    [contents] = (await wire.ask("resources/read", {"uri": resource["uri"]}))["contents"]
    assert messages[0]["content"]["text"] == contents["text"] == text
    assert (await api.get("/skills/deploy"))["uses"] == 2


async def test_a_number_that_is_too_long_for_json_is_listed_as_text(api, wire):
    number = "123456789012345678901"
    published = await api.skill(content=f"---\nname: deploy\nid: {number}\n---\n")

    reply = await wire.post(*wire.frame("skills/list"))

    assert f'"id":"{number}"' in await reply.text()
    assert "does not fit JSON" in published["notices"][0]


@pytest.mark.parametrize(
    ("server", "key", "query", "seen"),
    [
        (None, None, None, {"a", "ab", "c", "none"}),
        ("a,b", None, None, {"a", "ab"}),
        (None, ["b", "c"], None, {"ab", "c"}),
        (None, None, "C, b", {"ab", "c"}),
        ("a,b", ["b", "c"], None, {"ab"}),
        (None, ["a"], "a,c", {"a", "ab"}),
        (None, ["a"], "c", set()),
        (None, ["c"], ",", {"c"}),
    ],
)
async def test_collections_only_ever_narrow(api, recorder, server, key, query, seen):
    for name in ("a", "ab", "c", "none"):
        await api.skill(name, collections=[] if name == "none" else list(name))
    recorder.skills.policy = SkillPolicy(server and frozenset(server.split(",")))
    agent = Api(api.client, (await api.post("/keys", 201, collections=key))["key"])
    wire = Wire(agent, HANDSHAKE, f"/mcp?collections={query or ''}")

    assert await skills_listed(wire) == seen
    assert {it["name"] for it in document(await wire.call("find_skill", query="about"))} == seen
    for method, field in (("prompts/list", "prompts"), ("resources/list", "resources")):
        assert {it["name"] for it in (await wire.ask(method))[field]} == seen
    if query is None:
        assert {it["name"] for it in await agent.get("/skills")} == seen
    for name in {"a", "ab", "c", "none"} - seen:
        assert (await wire.call("get_skill", skill=name))["isError"]
        assert (await wire.call("complete_skill", skill=name, rating=5))["isError"]
        uri = {"uri": f"skill://{name}/SKILL.md"}
        for method in ("tools/call", "prompts/get", "resources/read", "skills/get"):
            reply = await wire.post(*wire.frame(method, {"name": name} | uri))
            assert await failure(reply) == (200, INVALID_PARAMS)
    assert len(await api.get("/skills")) == 4


async def test_a_key_does_not_read_a_version_from_outside_its_collections(api):
    await api.skill(content="private", collections=["secret"])
    await api.put("/skills/deploy", content="public", collections=["open"])
    agent = Api(api.client, (await api.post("/keys", 201, collections="open"))["key"])

    for path in ("?version=1", "/diff", "/files/SKILL.md?version=1"):
        await agent.request("GET", f"/skills/deploy{path}", 404)


async def test_past_forty_skills_two_tools_take_the_place_of_one_each(api, wire):
    for number in range(40):
        await api.skill(f"s{number}")
    assert len(await skills_listed(wire)) == 40
    assert "find_skill" not in await wire.tools()

    await api.skill("refunds", description="Give a customer their money back")

    assert await skills_listed(wire) == set()
    assert {"find_skill", "get_skill"} <= (await wire.tools()).keys()
    [match] = document(await wire.call("find_skill", query="customers money"))
    assert "money back" in (await wire.call("get_skill", skill=match["name"]))["content"][0]["text"]


async def test_a_rating_goes_to_the_version_that_the_agent_followed(api, wire):
    agent = await api.register()
    await api.skill()
    await wire.call("deploy", agent_id=agent)
    await api.put("/skills/deploy", content="Two")
    await wire.call("deploy", agent_id="nobody")

    await wire.call("complete_skill", skill="deploy", rating="2", outcome="Misled", agent_id=agent)
    await wire.call("complete_skill", skill="deploy", rating=5)

    versions = await api.get("/skills/deploy/versions")
    assert [(it["uses"], it["rating"]) for it in versions] == [(1, 5), (1, 2)]
    assert [it["message"] for it in await api.get(f"/agents/{agent}/activity")] == [
        "deploy: version 1, rated 2. Misled",
        "deploy: version 1",
    ]
    assert len(await api.get("/activity")) == 3
    assert (await wire.call("complete_skill", skill="deploy", rating=6))["isError"]


async def test_a_use_names_its_key_its_client_and_its_hooked_session(api):
    await api.skill()
    await Session(api).before("mcp__mcpolly__deploy", "call1")
    wire = Wire(api, HANDSHAKE)
    greeting = await wire.post(*wire.frame("initialize", HELLO | {"protocolVersion": HANDSHAKE}))

    call = {"name": "deploy", "_meta": {"claudecode/toolUseId": "call1"}}
    await wire.ask("tools/call", call, {"Mcp-Session-Id": greeting.headers["Mcp-Session-Id"]})

    [use] = await api.get("/skills/deploy/uses")
    assert (use["key_label"], use["client"], use["agent_name"]) == ("root", "test", "shop")


async def heard_until_quiet(stream, seconds=1):
    methods = []
    while True:
        try:
            methods.append((await asyncio.wait_for(next_message(stream), seconds))["method"])
        except TimeoutError:
            return methods.count(CHANGED)


async def test_each_kind_of_change_is_announced_and_a_use_is_not(api, wire):
    stream = await wire.listen()
    changes = (
        api.skill,
        lambda: api.put("/skills/deploy", content="Two"),
        lambda: api.delete("/skills/deploy", 204),
        lambda: api.post("/skills/deploy/restore", version=1),
    )
    for change in changes:
        await change()
        while (await next_message(stream))["method"] != CHANGED:
            pass

    await wire.call("deploy")
    await api.index("a.md", "A document")

    assert await heard_until_quiet(stream) == 0


async def test_a_burst_of_changes_is_announced_twice(api, monkeypatch):
    monkeypatch.setattr("mcpolly.web.mcp.changes.QUIET_SECONDS", 0.7)
    stream = await Wire(api, MODERN).listen()

    for number in range(30):
        await api.skill(f"s{number}")

    assert await heard_until_quiet(stream, 2.5) == 2


async def test_so_is_a_slow_burst(api):
    stream = await Wire(api, MODERN).listen()

    for number in range(8):
        await api.skill(f"s{number}")
        await asyncio.sleep(0.3)

    assert await heard_until_quiet(stream, 2) == 2


async def test_a_listening_client_is_listed_until_it_goes(api, wire):
    stream = await wire.listen()
    [listed] = await api.get("/clients")
    assert (listed["key_label"], listed["protocol_version"]) == ("root", wire.version)

    stream.close()

    async with asyncio.timeout(5):
        while await api.get("/clients"):
            await asyncio.sleep(0.01)
