"""A rule that cannot work has a `problem`, which an edit repairs."""

import pytest

from mcpolly.events.alerts import RuleCreated, rule_stream
from mcpolly.events.erasure import TextErased
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.handlers.alerts.channels import services
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.merging import merge

URL = "http://127.0.0.1:1/"


async def get_problem_kind(api, rule):
    problem = (await api.get(f"/alerts/{rule['id']}"))["problem"]
    return problem and problem["kind"]


async def erase_last_event(api, recorder):
    """Erase without the operation's checks, as an earlier release did."""
    position = await api.head()
    erasure = TextErased(ranges=[[position, position]], reason="test")
    record = await Context(recorder, HOST).change(lambda change: change.append(LOG_STREAM, erasure))
    await recorder.eraser.finish(record.position)


async def test_rule_with_an_erased_pattern_is_broken_until_it_gets_a_pattern(
    api, reactors, recorder
):
    agent_id = await api.register()
    rule = await api.rule(URL, agent_pattern="build*")
    path = f"/alerts/{rule['id']}"
    await erase_last_event(api, recorder)
    await reactors.restart()
    await api.error(agent_id, "while broken")
    assert await get_problem_kind(api, rule) == "pattern_erased"

    unchanged_rule = await api.put(path, **await api.get(path) | {"name": "Builds"})
    assert unchanged_rule["problem"]["kind"] == "pattern_erased"

    assert (await api.put(path, agent_pattern="build*"))["problem"] is None
    await api.error(agent_id, "after the repair")
    assert await reactors.fired() == ["after the repair"]


async def test_rule_that_lost_only_its_name_works_and_has_no_problem(api, reactors, recorder):
    rule = await api.rule(URL)
    await erase_last_event(api, recorder)
    await reactors.restart()
    await api.error(await api.register())

    assert await reactors.fired() == ["boom"]
    assert await get_problem_kind(api, rule) is None


async def test_rule_for_a_merged_agent_is_broken_until_it_is_saved_again(api, reactors, recorder):
    agent_id = await api.register("first")
    target_id = await api.register("second")
    rule = await api.rule(URL, agent_id=agent_id)
    path = f"/alerts/{rule['id']}"

    async def merge_agents(change):
        await merge(change, await find_agent(change, agent_id), await find_agent(change, target_id))

    await Context(recorder, HOST).change(merge_agents)
    await api.error(agent_id, "while broken")
    assert await get_problem_kind(api, rule) == "agent_merged"

    repaired_rule = await api.put(path, **await api.get(path))
    await api.error(agent_id, "after the repair")

    assert (repaired_rule["agent_id"], repaired_rule["problem"]) == (target_id, None)
    assert await reactors.fired() == ["after the repair"]


async def test_rule_for_an_erased_agent_is_broken_until_it_gets_another(api):
    rule = await api.rule(URL, agent_id=await api.register())
    await api.post("/erasures", agent_id="builder", reason="test")
    assert await get_problem_kind(api, rule) == "agent_erased"

    await api.put(f"/alerts/{rule['id']}", agent_id=await api.register())

    assert await get_problem_kind(api, rule) is None


async def test_budget_is_broken_if_it_matches_only_subagents(api, reactors):
    await api.register("a")
    await api.register("a-child", parent_id="a")
    scopes = [
        {"agent_id": "a-child"},
        *({"agent_pattern": text} for text in ("*-child", "a*", "z")),
    ]
    rules = [await api.rule(URL, "cost_exceeded", limit_usd=1, **scope) for scope in scopes]
    await api.post("/usage", agent_id="a-child", cost_usd=2)

    assert await reactors.fired("alert_rule_id") == [rules[2]["id"]]
    kinds = [await get_problem_kind(api, rule) for rule in rules]
    assert kinds == ["subagent_budget", "subagent_budget", None, None]


async def test_rule_without_its_url_is_broken_until_it_gets_one(api, recorder):
    rule = {"id": "0b6f6a52-6f0e-4f6b-9d57-3f1f3c1a7e21"}
    event = RuleCreated(
        name="Restored",
        condition="agent_error",
        channel_type="slack",
        enabled=False,
        silence_minutes=5,
    )
    await Context(recorder, HOST).change(
        lambda change: change.append(rule_stream(rule["id"]), event)
    )
    assert await get_problem_kind(api, rule) == "url_missing"

    await api.put(f"/alerts/{rule['id']}", webhook_url=URL, enabled=True)

    assert await get_problem_kind(api, rule) is None


async def test_rule_is_broken_after_410_until_it_gets_a_new_url(api, sending, receiver):
    receiver.script.append(410)
    rule = await api.rule(receiver.url)
    await api.error(await api.register())
    await sending()
    assert await get_problem_kind(api, rule) == "url_gone"

    await api.put(f"/alerts/{rule['id']}", webhook_url=f"{receiver.url}/new")

    assert await get_problem_kind(api, rule) is None


async def test_apprise_rule_is_broken_while_apprise_is_not_installed(api, monkeypatch):
    pytest.importorskip("apprise")
    rule = await api.rule("ntfy://127.0.0.1:1/topic?mode=private")
    assert rule["problem"] is None

    monkeypatch.setattr(services, "find_spec", lambda name: None)

    assert await get_problem_kind(api, rule) == "apprise_missing"
