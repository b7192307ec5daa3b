"""Rules on cost, and rules that stop the agent."""

import pytest

from tests.support.captures import Session, capture

URL = "http://127.0.0.1:1/"


@pytest.fixture
async def spend(api):
    await api.register("a")
    await api.register("a-helper", parent_id="a")
    await api.register("b")
    return lambda agent_id, cost: api.post("/usage", agent_id=agent_id, cost_usd=cost)


async def test_an_agents_limit_counts_its_subagents_and_speaks_once(api, spend, reactors):
    await spend("a", 2)
    await api.rule(URL, "cost_exceeded", limit_usd=5)
    await spend("b", 4)
    await spend("a-helper", 3)
    assert await reactors.fired() == []

    await spend("a-helper", 0.5)
    await reactors.wait(600)
    await reactors.restart()
    await spend("a", 1)

    assert await reactors.fired() == ["a has cost $5.50, over the limit of $5.00"]


async def test_a_raised_limit_speaks_again(api, spend, reactors):
    rule = await api.rule(URL, "cost_exceeded", limit_usd=1)
    await spend("a", 2)
    await api.put(f"/alerts/{rule['id']}", limit_usd=3)
    await spend("a", 2)

    assert len(await reactors.fired()) == 2


async def test_a_days_limit_speaks_once_a_day_for_all_agents(api, spend, reactors, clock):
    await api.rule(URL, "cost_exceeded", limit_usd=5, period="day")
    for _ in range(2):
        await spend("a", 3)
        await spend("b", 3)
        await reactors.wait()
        await reactors.restart()
        await spend("a", 3)
        await reactors.wait()
        clock.advance(86_400)

    assert await reactors.fired() == ["b took the day's cost to $6.00, over the limit of $5.00"] * 2


async def test_a_days_limit_counts_only_the_agents_that_it_covers(api, spend, reactors):
    await spend("b", 9)
    await spend("a-helper", 4)
    await api.rule(URL, "cost_exceeded", limit_usd=5, period="day", agent_pattern="a")
    await spend("a", 1)
    await spend("b", 9)
    assert await reactors.fired() == []

    await spend("a", 1)

    assert await reactors.fired("agent_name") == ["a"]


async def test_a_days_limit_stops_every_agent_that_goes_on_spending(api, spend, reactors):
    await api.rule(None, "cost_exceeded", limit_usd=1, period="day", action="stop")
    await spend("a", 2)
    await spend("b", 1)

    assert await reactors.fired("delivery_status") == ["none", "none"]
    assert [(await api.get(f"/agents/{it}"))["stop_requested"] for it in "ab"] == [True, True]


async def test_a_backtest_counts_cost_and_stops_nobody(api, spend):
    await spend("a", 2)

    trial = {"condition": "cost_exceeded", "limit_usd": 1, "action": "stop"}
    assert (await api.post("/alerts/backtest", **trial))["fired"] == 1
    assert not (await api.get("/agents/a"))["stop_requested"]


async def test_a_budget_halts_a_session_that_telemetry_found_before_its_hooks(api, reactors):
    await api.rule(None, "cost_exceeded", limit_usd=0.11, agent_pattern="shop", action="stop")
    await api.export("logs", capture("claude-code/otlp-logs")[0])
    await reactors.wait()
    session = Session(api, capture("claude-code/hooks")[0]["session_id"])
    await session.prompt()
    await api.post("/usage", agent_id="shop", cost_usd=0.01)
    await reactors.wait()

    assert "has cost $0.1168, over the limit" in (await session.before())["stopReason"]


async def test_a_loop_is_stopped_each_time_and_edits_to_one_file_are_no_loop(api, reactors):
    await api.rule(URL, "agent_looping", threshold=3, action="stop")
    session = Session(api)
    for number in range(4):
        await session.use("Edit", file_path="a.py", new_string=str(number))
    assert await reactors.fired() == []

    for _ in range(2):
        await session.prompt()
        for _ in range(4):
            await session.use(command="make")
            await reactors.wait()
        assert (await session.before(command="make"))["continue"] is False
        await api.post("/agents/shop/resume")


@pytest.mark.parametrize(
    ("url", "given", "cause"),
    [
        (URL, {"condition": "cost_exceeded"}, "limit_usd is required"),
        (URL, {"condition": "agent_completed", "action": "stop"}, "not at work"),
        (None, {}, "webhook_url is required"),
        (URL, {"channel_type": "none", "action": "stop"}, "cannot be none"),
    ],
)
async def test_a_rule_that_could_do_nothing_is_refused(api, url, given, cause):
    assert cause in (await api.rule(url, expect=400, **given))["error"]


async def test_a_rule_that_only_stops_can_be_given_a_url_later(api):
    path = f"/alerts/{(await api.rule(None, action='stop'))['id']}"
    await api.put(path, 400, action="notify")
    await api.put(path, enabled=True)

    changed = await api.put(path, webhook_url=URL)

    assert (changed["channel_type"], bool(changed["signing_secret"])) == ("generic", True)


async def test_an_agent_that_had_finished_at_its_limit_is_stopped_when_it_goes_on(
    api, spend, reactors
):
    await api.rule(None, "cost_exceeded", limit_usd=1, action="stop")
    await api.status("b", "completed")
    await spend("b", 2)
    await reactors.wait(1)

    stops = []
    for _ in range(2):
        await api.status("b", "starting")
        await spend("b", 1)
        await reactors.wait(1)
        stops.append((await api.status("b"))["stop_requested"])
        await api.status("b", "stopped")

    assert stops == [True, False]


async def test_a_limit_reaches_down_a_family_of_any_depth(api, spend, reactors):
    await api.rule(URL, "cost_exceeded", limit_usd=1)
    for names in (range(600), range(600, 1200)):
        line = [{"name": f"n{it}", "parent_id": f"n{it - 1}" if it else "b"} for it in names]
        await api.post("/batch", items=[{"tool": "register_agent", "arguments": it} for it in line])

    await spend("n1199", 2)

    assert await reactors.fired("agent_name") == ["b"]


async def test_an_agent_that_spends_on_after_its_stop_expired_is_stopped_again(
    api, spend, reactors
):
    await api.post("/alerts", 201, name="r", condition="cost_exceeded", limit_usd=1, action="stop")
    await spend("a", 2)
    await reactors.wait(301)
    await reactors.restart()
    await reactors.wait()
    assert (await api.get("/agents/a/stop"))["status"] == "expired"

    await spend("a", 500)
    await reactors.wait()

    assert (await api.status("a"))["stop_requested"]


async def test_erasing_an_old_rule_version_does_not_repeat_its_alert_after_a_restart(
    api, spend, reactors, clock
):
    rule = await api.rule(None, "cost_exceeded", limit_usd=1, agent_pattern="a*", action="stop")
    first_version = await api.head()
    await spend("a", 2)
    await reactors.wait()
    await api.post("/agents/a/resume")
    clock.advance(60)
    await api.put(f"/alerts/{rule['id']}", name="Renamed")
    await api.post("/erasures", positions=[first_version], reason="Requested")

    await reactors.restart()
    await spend("a", 1)

    assert len(await reactors.fired()) == 1
    assert not (await api.get("/agents/a"))["stop_requested"]
