"""Owners: a key writes only to the agents and documents of its owner."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass

import pytest

from mcpolly.events.access import key_stream
from mcpolly.events.agents import AgentRegistered, StatusPosted, agent_stream
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.logins import reset_access
from mcpolly.handlers.owner_assignment import assign_missing_owners
from mcpolly.handlers.table import OPERATIONS
from mcpolly.handlers.upkeep import check_projections
from tests.handlers.capture.test_spans import planner, traces
from tests.support.api import Api
from tests.support.captures import Session, logs
from tests.web.mcp.wire import MODERN, Wire

# The operations that write to an existing agent or document, by role.
WRITE_OPERATIONS = {
    "agent": {
        *("register_agent", "post_status", "post_error", "post_tool_call", "post_usage"),
        *("post_batch", "post_hook", "stop_agent", "get_skill", "complete_skill"),
        *("index_document", "update_prd_embeddings", "update_design_embeddings"),
        *("delete_embeddings", "delete_source"),
    },
    "operator": {"stop_agent", "cancel_stop", "resume_agent", "send_message"},
}


@dataclass
class Targets:
    """A session and two documents of one owner, and arguments that name them."""

    arguments: dict
    streams: set


async def create_targets(api, owner, name, *, is_stopped):
    key = await api.as_role("agent", owner=owner)
    session = Session(key, session_id=name)
    await session.prompt()
    agent_id = (await session.agent())["id"]
    documents = [await key.index(name, "First", source_type) for source_type in ("prd", "design")]
    if is_stopped:
        await api.post(f"/agents/{agent_id}/stop")
    status = {"agent_id": agent_id, "state": "completed"}
    arguments = status | {
        "parent_id": agent_id,
        "items": [{"tool": "post_status", "arguments": status}],
        "client": "claude-code",
        "payload": {"hook_event_name": "SessionEnd", "session_id": name},
        "document_id": documents[0]["document_id"],
        "source_type": "prd",
        "cost_usd": 999,
        "rating": 1,
        "path": "SKILL.md",
        **dict.fromkeys(("source_name", "document_name"), name),
        **dict.fromkeys(("name", "skill"), "deploy"),
        **dict.fromkeys(("content", "message", "tool_name", "task", "query", "q"), "Second"),
    }
    streams = {f"document/{document['document_id']}" for document in documents}
    return Targets(arguments, streams | {agent_stream(agent_id)})


async def call_over_rest(key, operation, arguments):
    method, template = operation.route.split()
    path = template.format_map(defaultdict(lambda: "unknown", arguments))
    fields = {name: value for name, value in arguments.items() if f"{{{name}}}" not in template}
    if method in ("POST", "PUT"):
        options = {"json": fields[operation.body] if operation.body else fields}
    else:
        options = {"params": fields}
    reply = await key.client.request(method, f"/api/v1{path}", headers=key.headers, **options)
    text = await reply.text()
    if "another owner" in text:
        assert reply.status == (200 if operation.name == "post_batch" else 403)
    return text


async def call_over_mcp(key, operation, arguments):
    return str(await Wire(key, MODERN).call(operation.name, **arguments))


async def walk_operations(api, role, call, caller_owner):
    """Call each operation on the targets of the owner `red`.

    Returns the operations that changed a target, and those that were rejected for its owner.
    """
    await api.skill("deploy")
    caller = await api.as_role(role, owner=caller_owner)
    changed, rejected = set(), set()
    for operation in OPERATIONS:
        interface = operation.route if call is call_over_rest else operation.tool
        if role not in operation.roles or not interface:
            continue
        is_stopped = operation.name in ("cancel_stop", "resume_agent", "check_stop_signal")
        targets = await create_targets(api, "red", operation.name, is_stopped=is_stopped)
        fields = operation.arguments.model_fields
        arguments = {name: value for name, value in targets.arguments.items() if name in fields}
        head = await api.head()

        reply = await call(caller, operation, arguments)

        events = await api.get("/events", after=head)
        parent_streams = {agent_stream(event["data"].get("parent_id")) for event in events}
        if targets.streams & ({event["stream"] for event in events} | parent_streams):
            changed.add(operation.name)
        if "belongs to another owner" in reply:
            rejected.add(operation.name)
    return changed, rejected


def get_expected_writes(role, call):
    return {
        operation.name
        for operation in OPERATIONS
        if operation.name in WRITE_OPERATIONS[role]
        and (operation.route if call is call_over_rest else operation.tool)
    }


@pytest.mark.parametrize("call", [call_over_rest, call_over_mcp])
@pytest.mark.parametrize("role", WRITE_OPERATIONS)
async def test_no_operation_changes_anything_of_another_owner(api, role, call):
    changed, rejected = await walk_operations(api, role, call, caller_owner="blue")

    assert changed == set()
    assert rejected == get_expected_writes(role, call)


@pytest.mark.parametrize("call", [call_over_rest, call_over_mcp])
@pytest.mark.parametrize("role", WRITE_OPERATIONS)
async def test_every_write_operation_succeeds_with_a_second_key_of_the_same_owner(api, role, call):
    changed, rejected = await walk_operations(api, role, call, caller_owner="red")

    assert changed - {"check_stop_signal"} == get_expected_writes(role, call)
    assert rejected == set()


@pytest.fixture
async def red(api):
    return await api.as_role("agent", label="red laptop")


@pytest.fixture
async def blue(api):
    return await api.as_role("agent", label="blue laptop")


async def get_key_id(api, label):
    [key] = [key for key in await api.get("/keys") if key["label"] == label]
    return key["id"]


async def test_two_keys_that_register_one_name_get_separate_agents(api, red, blue):
    red_id = await red.register("builder")
    blue_id = await blue.register("builder")
    await red.status("builder")
    await api.post(f"/agents/{red_id}/messages", 201, message="For red")
    await api.post(f"/agents/{red_id}/stop")

    blue_reply = await blue.status("builder", "completed")

    assert blue_reply == {"status": "ok", "stop_requested": False}
    assert await red.status("builder") == {
        "status": "ok",
        "stop_requested": True,
        "messages": ["For red"],
    }
    assert (await blue.get("/agents/builder"))["id"] == blue_id
    owners = {agent["id"]: agent["owner_label"] for agent in await blue.get("/agents")}
    assert owners == {red_id: "red laptop", blue_id: "blue laptop"}
    assert "Several agents" in (await api.get("/agents/builder", 400))["error"]


async def test_the_command_in_the_403_lets_a_new_key_replace_a_revoked_one(api, red, blue):
    agent_id = await red.register("builder")
    await api.delete(f"/keys/{await get_key_id(api, 'red laptop')}", 204)
    error = (await blue.post("/status", 403, agent_id=agent_id, state="running"))["error"]

    *command, key_id, option, owner = shlex.split(re.search("`(.*)`", error)[1])
    await api.put(f"/keys/{key_id}", owner=owner)

    assert (command, option) == (["mcpolly", "keys", "update"], "--owner")
    assert (await blue.post("/agents/register", name="builder"))["id"] == agent_id
    await blue.status(agent_id)


async def test_owner_names_match_in_any_case_and_a_key_id_stands_for_its_owner(api):
    first = await api.post("/keys", 201, owner="Build Service")

    second = await api.post("/keys", 201, owner=" build service")
    third = await api.post("/keys", 201, owner=first["id"])

    assert second["owner"] == third["owner"] == "Build Service"
    agent_id = await Api(api.client, second["key"]).register()
    await Api(api.client, third["key"]).status(agent_id)


async def test_an_unknown_id_as_owner_is_rejected_and_creates_no_key(api):
    head = await api.head()

    reply = await api.post("/keys", 404, owner="5c1d0f3e-8a47-4d0b-b1a9-6e2f7c9d4a10")

    assert "No key or owner has the id" in reply["error"]
    assert await api.head() == head


async def test_changing_the_owner_of_a_key_moves_only_what_that_key_created(api):
    moving = await api.as_role("agent", label="moving", owner="red")
    staying = await api.as_role("agent", owner="red")
    moved_id = await moving.register("moved")
    kept_id = await staying.register("kept")
    await moving.index("plan.md", "First")
    await moving.status(kept_id)
    await staying.status(moved_id)

    key = await api.put(f"/keys/{await get_key_id(api, 'moving')}", owner="blue")

    assert key["owner"] == "blue"
    owners = {name: agent["owner"] for name, agent in (await api.named()).items()}
    assert owners == {"moved": "blue", "kept": "red"}
    await moving.post("/status", 403, agent_id=kept_id, state="running")
    await staying.post("/status", 403, agent_id=moved_id, state="running")
    await staying.index("plan.md", "Second", expect=403)


@pytest.mark.parametrize("session_id", [None, "s1"])
async def test_changing_an_owner_is_a_conflict_if_agent_names_collide(api, red, blue, session_id):
    red_id = await red.register("builder", session_id=session_id)
    blue_id = await blue.register("builder", session_id=session_id)
    path = f"/keys/{await get_key_id(api, 'blue laptop')}"

    error = (await api.put(path, 409, owner=await red.get_owner()))["error"]

    assert red_id in error
    assert blue_id in error
    await api.post("/erasures", agent_id=blue_id, reason="Duplicate")
    await api.put(path, owner=await red.get_owner())


async def test_updating_a_key_rejects_an_unknown_argument(api, red):
    path = f"/keys/{await get_key_id(api, 'red laptop')}"

    assert "role" in (await api.put(path, 400, owner="red", role="admin"))["error"]


async def test_erasing_an_owner_name_changes_no_access(api, recorder):
    first = await api.as_role("agent", owner="red")
    second = await api.as_role("agent", owner="red")
    agent_id = await first.register()
    positions = [event["position"] for event in await api.get("/events", type="key.owner_set")]

    await api.post("/erasures", positions=positions, reason="Personal data")

    await second.status(agent_id)
    assert (await api.get(f"/agents/{agent_id}"))["owner"] != "red"
    [result] = await check_projections(recorder, HOST, {"names": ["keys"]})
    assert result.difference is None


async def test_captured_text_is_readable_by_keys_of_the_same_owner_only(api, red, blue):
    await Session(red).prompt("Private prompt")
    rotated = await api.as_role("agent", owner=await red.get_owner())

    [for_owner] = await rotated.get("/agents")
    [for_other] = await blue.get("/agents")

    assert (for_owner["last_message"], for_owner["session_id"]) == ("Private prompt", "s1")
    assert (for_other["last_message"], for_other["session_id"]) == (None, None)


async def test_a_subagent_cannot_be_added_to_the_session_of_another_owner(api, red, blue):
    await Session(red).prompt()
    head = await api.head()

    await Session(blue).subagent().send("SubagentStart", headers={"expect": 403})

    assert await api.head() == head


async def test_a_subagent_of_a_session_cannot_register_under_another_parent(red):
    await Session(red).subagent().send("SubagentStart")
    other_id = await red.register("other")
    subagent = {"name": "shop/Explore", "session_id": "s1/sub1"}

    reply = await red.post("/agents/register", 400, **subagent, parent_id=other_id)

    assert "parent_id cannot be changed" in reply["error"]


def build_usage_record(clock, session_id):
    fields = {"event.name": "api_request", "session.id": session_id, "cost_usd": 999.0}
    return clock.now, fields


async def test_otlp_logs_for_the_session_of_another_owner_are_rejected(api, clock, red, blue):
    await Session(red, "red-session").prompt()
    foreign = build_usage_record(clock, "red-session")
    own = build_usage_record(clock, "blue-session")

    only_foreign = await blue.client.post("/v1/logs", json=logs(foreign), headers=blue.headers)
    mixed = await blue.export("logs", logs(foreign, own))

    assert only_foreign.status == 403
    assert mixed["partialSuccess"]["rejectedLogRecords"] == "1"
    assert "mcpolly keys update" in mixed["partialSuccess"]["errorMessage"]
    assert "AI agent" not in mixed["partialSuccess"]["errorMessage"]
    agents = await api.get("/agents")
    costs = {agent["session_id"]: agent["usage"]["cost_usd"] for agent in agents}
    assert not costs["red-session"]
    assert costs["blue-session"] == 999


async def test_otlp_spans_with_one_agent_name_give_each_owner_an_agent(api, red, blue):
    await red.export("traces", traces(*planner(trace=1)))
    await blue.export("traces", traces(*planner(trace=2)))

    agents = await api.get("/agents")

    assert {(agent["name"], agent["owner_label"]) for agent in agents} == {
        ("planner", "red laptop"),
        ("planner", "blue laptop"),
    }
    assert [agent["usage"]["cost_usd"] for agent in agents] == [0.25, 0.25]


@pytest.mark.parametrize("is_root_first", [True, False])
async def test_child_spans_of_another_owner_add_no_cost_to_the_root_agent(
    api, red, blue, is_root_first
):
    root, *children = planner()
    requests = [(red, traces(root)), (blue, traces(*children))]

    for key, body in requests if is_root_first else reversed(requests):
        await key.export("traces", body)

    agents = {agent["owner_label"]: agent for agent in await api.get("/agents")}
    assert not agents["red laptop"]["usage"]["cost_usd"]
    assert agents["blue laptop"]["usage"]["cost_usd"] == 0.25


async def test_a_document_is_readable_by_all_and_keeps_its_owner_when_an_admin_edits(
    api, red, blue
):
    await red.index("plan.md", "Zebra first")

    await api.index("plan.md", "Zebra second")

    assert await blue.find("zebra", "content") == ["Zebra second"]
    await blue.index("plan.md", "Zebra second", expect=403)
    await red.index("plan.md", "Zebra third")


async def test_the_name_of_a_deleted_document_can_be_taken_by_another_owner(red, blue):
    await red.index("plan.md", "First")
    await red.delete("/embeddings/sources/plan.md", 204)

    await blue.index("plan.md", "Second")

    await red.index("plan.md", "Third", expect=403)


async def test_deleting_a_name_deletes_nothing_if_one_type_has_another_owner(api, red, blue):
    await blue.index("plan.md", "Design", "design")
    await red.index("plan.md", "Requirements", "prd")

    await blue.delete("/embeddings/sources/plan.md", 403)

    assert len(await api.get("/embeddings/sources")) == 2


async def test_an_agent_without_owner_key_goes_to_the_last_agent_key_that_reported(
    api, recorder, red, blue
):
    red_actor, blue_actor, admin_actor = [
        key_stream(await get_key_id(api, label)) for label in ("red laptop", "blue laptop", "root")
    ]
    histories = {
        "shared": [red_actor, red_actor, blue_actor, admin_actor],
        "adopted": [admin_actor, red_actor],
        "unreported": [admin_actor],
    }

    async def write_histories(batch):
        for name, (registrant, *reporters) in histories.items():
            await batch.append(agent_stream(name), registrant, AgentRegistered(name=name))
            for reporter in reporters:
                await batch.append(agent_stream(name), reporter, StatusPosted(state="running"))

    await recorder.writer.run(write_histories)

    await assign_missing_owners(recorder)
    head = await api.head()
    await assign_missing_owners(recorder)

    owners = {name: agent["owner_label"] for name, agent in (await api.named()).items()}
    assert owners == {"shared": "blue laptop", "adopted": "red laptop", "unreported": "root"}
    assert await api.head() == head


async def test_reset_gives_the_new_admin_key_the_owner_of_the_old_one(api, recorder):
    agent_id = await api.register("builder")

    access = await reset_access(recorder, HOST, {})

    registration = await Api(api.client, access.key).post("/agents/register", name="builder")
    assert registration["id"] == agent_id


async def test_reset_of_admin_keys_with_two_owners_gives_the_new_key_neither(api, recorder):
    admins = [api, await api.as_role("admin", owner="red")]
    previous_owners = [(await admin.get("/whoami"))["owner"] for admin in admins]

    access = await reset_access(recorder, HOST, {})

    assert (await Api(api.client, access.key).get("/whoami"))["owner"] not in previous_owners
