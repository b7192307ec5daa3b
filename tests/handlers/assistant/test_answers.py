import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from mcpolly.handlers.assistant.setup import Limits, ModelChoice, Setup
from tests.support.models import KEY, TOKENS_IN, TOKENS_OUT, Call, Refuse
from tests.support.sql import stored_bytes
from tests.support.talk import Talk
from tests.support.waiting import async_wait_until


@pytest.fixture
def talk(api, model):
    return Talk(api)


@pytest.mark.parametrize(
    ("provider", "name", "path"),
    [
        ("google", "gemini-4-hydrogen", ""),
        ("openai", "gpt-4o", "/v1"),
        ("ollama", "qwen3", "/v1"),
        ("anthropic", "claude-sonnet-5-5", ""),
    ],
)
async def test_each_provider_calls_a_tool_answers_and_remembers(
    api, recorder, models, provider, name, path
):
    recorder.assistant = Setup(ModelChoice(provider, name, KEY, models.url + path))
    agent = await api.register("checkout")
    await api.error(agent, "The card was declined")
    position = await api.head()
    models.plan([Call("list_errors"), Call("list_agents")], ["It was ", "the card."], ["Yes."])

    talk = await Talk(api).answered("Why did checkout fail?")

    assert talk.turn["answers"][-1]["text"] == "It was the card."
    assert [it["status"] for it in talk.calls] == ["success", "success"]
    assert talk.calls[0]["positions"] == [position]
    await talk.answered("Sure?")
    for said in ("Why did checkout fail?", "The card was declined", "the card.", "Sure?"):
        assert said in models.last_seen


async def test_it_is_an_agent_with_calls_errors_and_cost(api, talk, model):
    model.plan([Call("list_agents"), Call("get_agent", agent_id="nobody")], ["None."])
    model.plan(Refuse(500, "It broke"))
    await talk.answered()
    agent = (await api.named())["mcpolly-assistant"]
    assert (agent["id"], agent["current_state"]) == (talk.id, "completed")
    calls = [(it["tool_name"], it["status"]) for it in await api.calls(agent)]
    assert calls == [("list_agents", "success"), ("get_agent", "error")]
    assert "nobody" in talk.calls[1]["result"]
    usage = (await api.get("/usage", agent_id=talk.id))["total"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (2 * TOKENS_IN, 2 * TOKENS_OUT)
    assert usage["cost_usd"] == pytest.approx(0.0045)

    await talk.failed()
    assert "It broke" in (await api.get("/errors"))[0]["message"]


async def test_a_change_waits_and_runs_only_if_approved(api, talk, model):
    await api.status(agent := await api.register())
    for approved, state in ((False, "running"), (True, "stopping")):
        model.plan([Call("stop_agent", agent_id=agent)], ["Done."])
        await (await talk.ask()).waiting()
        assert (await api.get(f"/agents/{agent}"))["current_state"] == "running"
        assert (await api.get(f"/agents/{talk.id}"))["current_state"] == "waiting"
        await talk.decide(approved)
        await talk.decide(not approved, expect=409)
        await talk.ended()

        assert talk.calls[0]["status"] == ("success" if approved else "denied")
        assert (await api.get(f"/agents/{agent}"))["current_state"] == state


async def test_a_call_that_nobody_decides_on_is_not_run(api, recorder, talk, model):
    recorder.assistant = replace(recorder.assistant, limits=Limits(approval_seconds=0.2))
    await api.status(agent := await api.register())
    model.plan([Call("stop_agent", agent_id=agent)], ["As you wish."])

    await (await talk.ask()).ended()

    assert "Nobody approved" in talk.turn["problem"]
    assert talk.calls[0]["status"] == "not run"
    await talk.decide(True, expect=409)
    await talk.answered()
    assert (await api.get(f"/agents/{agent}"))["current_state"] == "running"


@pytest.mark.parametrize("how", ["cancel", "stop"])
async def test_an_answer_shows_as_it_is_written_and_can_be_ended(api, talk, model, how):
    model.plan(["Half an ", never := asyncio.Event(), "answer"], ["Whole."])
    await (await talk.ask()).until(lambda turn: turn["unfinished"])
    await api.post("/conversations", 409, question="And?", conversation_id=talk.id)

    await (talk.cancel() if how == "cancel" else api.post(f"/agents/{talk.id}/stop"))
    await talk.ended()

    assert (talk.turn["outcome"], talk.turn["unfinished"]) == ("cancelled", "Half an ")
    await talk.cancel(409)
    await talk.answered()
    never.set()


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (Refuse(429, "Quota exceeded"), "is limiting requests.*Quota exceeded"),
        (Refuse(404, "No such model"), "Check MCPOLLY_ASSISTANT_MODEL"),
        ([], "gave no answer"),
        ([Call("list_agents")] * 11, "more than 10 calls at once"),
        (["x" * 100_000], "more than 90,000 characters"),
    ],
)
async def test_a_failure_is_explained_and_the_conversation_goes_on(talk, model, answer, problem):
    model.plan(answer, ["Now it works."])

    assert re.search(problem, await talk.failed("First"))

    await talk.answered("Second")
    assert "First" in model.last_seen


async def test_a_bad_key_names_its_variable(recorder, talk):
    recorder.assistant = Setup(replace(recorder.assistant.model, key="a-wrong-key"))

    assert "refused the key. Check GEMINI_API_KEY" in await talk.failed()


async def test_a_turn_is_limited_in_steps_and_time(recorder, talk, model):
    recorder.assistant = replace(recorder.assistant, limits=Limits(steps=2))
    model.plan([Call("list_agents")], [Call("no_such_tool")], [never := asyncio.Event()])
    assert "limit of 2 steps" in await talk.failed()
    assert "no tool named" in talk.calls[1]["result"]

    recorder.assistant = replace(recorder.assistant, limits=Limits(turn_seconds=0.5))
    assert "limit of 0.5 seconds" in await talk.failed()
    never.set()


async def test_only_an_admin_asks_and_nothing_leaves_before(api, talk, model):
    for role in ("agent", "viewer", "auditor"):
        other = await api.as_role(role)
        await other.post("/conversations", 403, question="Why?")
        await other.get("/conversations", 403)
    assert (await api.get("/assistant"))["problem"] is None
    assert (await api.client.get("/assistant?q=Why", headers=api.headers)).status == 200
    assert model.asked == []


async def test_without_a_model_it_says_what_to_set(api):
    refusal = await api.post("/conversations", 409, question="Why?")
    page = await api.client.get("/assistant", headers=api.headers)

    assert "GEMINI_API_KEY" in refusal["error"]
    assert "GEMINI_API_KEY" in await page.text()


async def test_an_erased_event_leaves_no_copy_in_a_result(api, talk, model, database):
    await api.error(await api.register(), "Zebra crossing 4711")
    position = await api.head()
    model.plan([Call("list_errors")], ["See the error."], ["It is gone."])
    await talk.answered()
    await api.error(await api.register("other"), "A later error")
    assert "Zebra" in await talk.result()
    assert "later" not in await talk.result()

    await api.post("/erasures", positions=[str(position)], reason="Private")

    assert "Zebra" not in await talk.result()
    assert b"Zebra" not in stored_bytes(database)
    await talk.answered()
    assert "Zebra" not in model.last_seen


@pytest.mark.parametrize("named", ["conversation_id", "agent_id"])
async def test_an_erased_conversation_leaves_no_text(api, talk, model, database, named):
    model.plan([Call("search", q="Zebra one")], ["Zebra two", never := asyncio.Event()])
    await (await talk.ask("Zebra three")).until(lambda turn: turn["unfinished"])
    assert [it["title"] for it in await api.get("/conversations")] == ["Zebra three"]
    if not isinstance(database, Path):
        await async_wait_until(lambda: b"Zebra two" in stored_bytes(database))

    await api.post("/erasures", reason="Private", **{named: talk.id})
    never.set()

    assert await api.get("/conversations") == []
    await api.get(f"/conversations/{talk.id}", 404)
    assert b"Zebra" not in stored_bytes(database)


async def test_an_answer_links_to_events_and_loads_no_image(api, talk, model):
    agent = await api.register()
    position = await api.head()
    links = f"[then](/events/{position}) [out](/logout) ![x](https://example.com/a.png) <img src=x>"
    model.plan([links])
    await talk.answered()

    page = await (await api.client.get(f"/assistant/{talk.id}", headers=api.headers)).text()
    answer = page.partition('class="prose answer"')[2].partition("</div>")[0]

    assert f'<a href="/events/{position}">then</a> <a href="#">out</a>' in answer
    assert "<img" not in answer
    for at, target in ((position, f"/agents/{agent}?at={position}"), (1, "/events?through=1")):
        assert (await api.client.get(f"/events/{at}", headers=api.headers)).url.path_qs == target
    assert (await api.client.get("/events/999", headers=api.headers)).status == 404


async def test_a_result_reads_the_same_later(api, talk, model):
    await api.error(agent := await api.register("checkout"), "Declined")
    model.plan([Call("get_agent", agent_id="checkout", at="2999-01-01T00:00:00Z")], ["Failed."])
    await talk.answered()
    then = await talk.result()

    await api.status(agent, "completed")
    await api.register("checkout", session_id="second")

    assert '"current_state":"error"' in then
    assert await talk.result() == then


async def test_a_filter_that_a_tool_lacks_is_refused(talk, model):
    model.plan([Call("list_errors", since="2027-01-01")], ["Oh."])

    [call] = (await talk.answered()).calls

    assert call["status"] == "error"
    assert "no argument 'since'. It has limit" in call["result"]


async def test_neither_its_own_work_nor_a_long_trace_hides_errors(api, talk, model):
    agent = await api.register()
    for name in "abc":
        await api.error(agent, name, stack_trace="at line\n" * 7000 + f"cause {name}")
    model.plan(Refuse(500, "Its own"), [Call("list_errors", limit=3)], ["Three."])
    await talk.failed()

    rows = json.loads(await (await talk.answered()).result())

    assert [it["stack_trace"][-7:] for it in rows] == ["cause c", "cause b", "cause a"]


async def test_only_recent_results_are_sent_again(api, talk, model):
    await api.register("zebra")
    model.plan([Call("list_agents")], *[["Yes."]] * 4)

    for is_sent in (True, True, True, False):
        await talk.answered()
        assert ("zebra" in model.last_seen) == is_sent


async def test_other_roles_neither_read_nor_steer_it(api, talk, model):
    model.plan([Call("get_agent", agent_id="Zebra")], ["None."])
    await talk.answered()
    viewer, agent = await api.as_role("viewer"), await api.as_role("agent")

    seen = str(await viewer.get("/activity"))
    assert ("get_agent" in seen, "Zebra" in seen) == (True, False)
    await agent.post(f"/agents/{talk.id}/stop", 403)
    await agent.status("mcpolly-assistant", expect=403)
    await api.post(f"/agents/{talk.id}/messages", 409, message="Hello")


@pytest.mark.parametrize(("words", "limit"), [(1, None), (50, 200)])
async def test_a_list_is_cut_between_rows_and_says_where_it_goes_on(api, talk, model, words, limit):
    agent = await api.register()
    for number in range(60):
        await api.error(agent, f"{number} " + "word " * words)
    model.plan([Call("list_errors", limit=limit)], ["More."])
    first = json.loads(await (await talk.answered()).result())
    offset = len(first["rows"])
    assert f"offset={offset}" in first["note"]
    assert talk.calls[0]["positions"] == [it["position"] for it in first["rows"]]

    model.plan([Call("list_errors", offset=offset)], ["All."])
    rest = json.loads(await (await talk.answered()).result())

    assert [int(it["message"].split()[0]) for it in first["rows"] + rest] == [*range(60)][::-1]


async def test_an_approval_names_its_subject_and_ends_if_it_is_erased(api, talk, model):
    await api.error(agent := await api.register("checkout"), "Declined")
    [group] = await api.get("/errors/groups")
    model.plan(
        [Call("stop_agent", agent_id=agent), Call("resolve_error_group", group_id=group["id"])]
    )
    await (await talk.ask()).waiting()

    page = await (await api.client.get(f"/assistant/{talk.id}", headers=api.headers)).text()
    assert re.findall("That is <strong>(.*)</strong>", page) == ["checkout", "Declined"]

    await api.post("/erasures", positions=[str(talk.turn["answers"][0]["position"])], reason="No")
    assert (await talk.ended()).turn["problem"] == "The call was erased."
