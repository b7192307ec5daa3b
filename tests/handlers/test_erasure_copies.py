"""An erasure by position also takes the copies that the server made of the text."""

import pytest

from mcpolly.events.erasure import TextErased
from mcpolly.handlers import erasure
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST
from tests.support.captures import Session, capture, logs
from tests.support.models import Call, Refuse
from tests.support.sql import stored_bytes
from tests.support.talk import Talk
from tests.support.waiting import async_wait_until

# The full-text indexes may store a word without its first letters.
SECRET, SECRET_BYTES = "zqxjplanted", b"qxjplant"
COMMAND = f"deploy {SECRET}"


async def find_positions(api, text=SECRET):
    events = await api.get("/events", limit=1000)
    return [event["position"] for event in events if text in str(event["text"])]


async def erase(api, *positions):
    return await api.post("/erasures", positions=positions, reason="Requested")


async def request_permission(session, command):
    await session.before(command=command)
    await session.send("PermissionRequest", tool_name="Bash", tool_input={"command": command})


async def run_approved_call(session, command):
    await request_permission(session, command)
    await session.after()


@pytest.fixture
async def session(api):
    session = Session(api)
    await session.prompt()
    return session


@pytest.mark.parametrize("index", range(5))
async def test_erasing_any_event_of_a_call_leaves_no_byte_of_its_command(
    api, session, clock, database, caught_up, index
):
    await run_approved_call(session, "make before")
    await request_permission(session, COMMAND)
    result = {"event.name": "tool_result", "tool_name": "Bash", "success": "false"}
    result |= {"session.id": "s1", "tool_use_id": session.call["tool_use_id"]}
    await api.export("logs", logs((clock.now, result)))
    await session.after()
    await run_approved_call(session, "make after")
    await caught_up()
    positions = await find_positions(api)
    assert len(positions) == 5

    result = await erase(api, positions[index])

    assert SECRET_BYTES not in stored_bytes(database)
    assert result["events"] == 5
    assert len(await find_positions(api, "make")) == 8
    assert "Related events" in result["notes"][0]


@pytest.mark.parametrize(
    "recording",
    ["claude-code/hooks", "claude-code/hooks-permission-prompt", "codex/hooks", "gemini/hooks"],
)
async def test_no_status_quotes_a_call_after_the_calls_of_a_recorded_session_are_erased(
    api, recording
):
    for payload in capture(recording):
        await api.hook(payload, recording.partition("/")[0])
    calls = await api.get("/events", type="agent.tool_called")
    tool_names = tuple(call["text"]["tool_name"] for call in calls)

    await erase(api, *(call["position"] for call in calls))

    statuses = await api.get("/events", type="agent.status_posted")
    messages = [status["text"].get("message", "") for status in statuses if status["text"]]
    assert any(messages)
    assert [text for text in messages if text.startswith(("Needs permission", *tool_names))] == []


async def test_parallel_call_and_later_identical_call_keep_their_text(api, session):
    await request_permission(session, COMMAND)
    first_call = session.call
    await run_approved_call(session, "make")
    session.call = first_call
    await session.after()
    first_positions = await find_positions(api)
    await run_approved_call(session, COMMAND)

    preview = await api.post("/erasures/preview", positions=first_positions[:1])

    assert [event["position"] for event in preview["events"]] == first_positions


async def test_statuses_of_a_call_that_an_earlier_version_erased_are_found(
    api, recorder, session, database
):
    await run_approved_call(session, COMMAND)
    start, _, end, _ = await find_positions(api)
    partial_erasure = TextErased(ranges=[[start, start], [end, end]])
    context = Context(recorder, HOST)
    await recorder.eraser.finish(
        await context.change(lambda change: erasure.begin(change, partial_erasure))
    )

    await erase(api, end)

    assert SECRET_BYTES not in stored_bytes(database)


async def test_input_edited_during_approval_is_erased_with_its_call(api, database):
    hook = {"session_id": "s1", "tool_name": "run_shell_command"}
    for name, command in (("BeforeTool", "make"), ("Notification", ""), ("AfterTool", COMMAND)):
        await api.hook(
            hook | {"hook_event_name": name, "tool_input": {"command": command}}, "gemini"
        )
    assert await find_positions(api)

    await erase(api, (await find_positions(api, "make"))[0])

    assert SECRET_BYTES not in stored_bytes(database)


async def test_long_range_takes_the_calls_across_its_ends(api, session, database, monkeypatch):
    monkeypatch.setattr("mcpolly.handlers.erasure_call_copies._MAX_STATUS_DISTANCE", 2)
    for number in range(6):
        await run_approved_call(session, f"{COMMAND} {number}")
    positions = await find_positions(api)

    await erase(api, f"{positions[3]}-{positions[-4]}")

    assert SECRET_BYTES not in stored_bytes(database)


@pytest.mark.parametrize("index", range(2))
async def test_stop_reason_is_erased_with_its_copy_from_a_merge(api, session, database, index):
    agent = await api.register("fixer")
    await api.status(agent)
    await api.post(f"/agents/{agent}/stop", reason=SECRET)
    await session.before("mcp__mcpolly__post_status", agent_id=agent)
    positions = await find_positions(api)
    assert len(positions) == 2

    await erase(api, positions[index])

    assert SECRET_BYTES not in stored_bytes(database)


@pytest.mark.parametrize("index", range(2))
async def test_fatal_error_is_erased_with_its_status(api, session, clock, database, index):
    await session.send("SessionEnd")
    error = {"event.name": "api_error", "session.id": "s1", "error": SECRET}
    await api.export("logs", logs((clock.now, error)))
    positions = await find_positions(api)
    assert len(positions) == 2

    await erase(api, positions[index])

    assert SECRET_BYTES not in stored_bytes(database)


async def test_words_that_an_agent_sent_twice_stay_in_the_other_event(api):
    agent = await api.register()
    await api.error(agent, SECRET)
    await api.status(agent, "errored", message=SECRET)
    error, status = await find_positions(api)

    await erase(api, error)

    assert await find_positions(api) == [status]


async def test_assistant_failure_is_erased_with_the_error_and_status_of_its_agent(
    api, model, database
):
    model.plan(Refuse(400, SECRET))
    await Talk(api).failed()
    positions = await find_positions(api)
    assert len(positions) == 3

    await erase(api, positions[0])

    assert SECRET_BYTES not in stored_bytes(database)


async def test_assistant_answer_is_erased_with_the_calls_of_its_agent(api, model):
    model.plan([Call("list_agents")], [Call("list_errors")], ["Done."])
    await Talk(api).answered()

    await erase(api, (await find_positions(api, "list_agents"))[0])

    assert await find_positions(api, "list_agents") == []
    assert len(await find_positions(api, "list_errors")) == 2


async def test_former_rule_name_is_erased_from_every_version_that_repeats_it(api, database):
    rule = await api.rule("http://127.0.0.1:1/", name=SECRET)
    await api.put(f"/alerts/{rule['id']}", silence_minutes=1)
    await api.put(f"/alerts/{rule['id']}", name="renamed")

    await erase(api, (await find_positions(api))[0])

    assert SECRET_BYTES not in stored_bytes(database)
    assert (await api.get("/alerts"))[0]["name"] == "renamed"


async def test_owner_name_is_erased_from_each_of_its_keys(api, database):
    key = await api.post("/keys", 201, owner=SECRET)
    await api.post("/keys", 201, owner=key["id"])

    await erase(api, (await find_positions(api))[0])

    assert SECRET_BYTES not in stored_bytes(database)


async def test_erasure_fails_while_a_node_holds_the_ended_answer(api, recorder, model, monkeypatch):
    monkeypatch.setattr(
        "mcpolly.handlers.assistant.presence.DROP_TIMEOUT_SECONDS", 0, raising=False
    )
    model.plan(["Done."])
    talk = await Talk(api).answered()
    [question] = await api.get("/events", type="conversation.asked")
    await async_wait_until(lambda: not recorder.node.writing)
    recorder.node.writing[question["position"]] = SECRET

    refusal = await api.post("/erasures", 503, conversation_id=talk.id, reason="Requested")

    assert "node still holds" in refusal["error"]
    assert await find_positions(api, "Done.") == []
    await api.post("/erasures", agent_id=await api.register(), reason="Unrelated")
    recorder.node.writing.clear()
    monkeypatch.undo()
    await api.post("/erasures", conversation_id=talk.id, reason="Requested")


async def test_erasing_a_skill_includes_its_ratings_on_agent_timelines(api, database, caught_up):
    await api.register("builder")
    await api.skill(content=SECRET, files={"notes": SECRET})
    await api.post("/skills", 201, name="review", description="Other", content="unrelated")
    await api.post("/skills/deploy/ratings", rating=1, outcome=SECRET, agent_id="builder")
    await api.post("/skills/review/ratings", rating=5, outcome="unrelated", agent_id="builder")
    await api.post("/status", agent_id="builder", state="running", message="unrelated")
    await api.post("/skills/deploy/ratings", rating=2, outcome=SECRET)
    unrelated_positions = await find_positions(api, "unrelated")
    await caught_up()

    preview = await api.post("/erasures/preview", skill="deploy")
    result = await api.post("/erasures", skill="deploy", reason="Requested")

    assert SECRET_BYTES not in stored_bytes(database)
    assert await find_positions(api, "unrelated") == unrelated_positions
    assert preview["event_count"] == result["events"] == 5
    assert "sha256" not in str(preview["events"])
    assert [skill["name"] for skill in await api.get("/skills")] == ["review"]
