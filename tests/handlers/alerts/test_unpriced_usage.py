"""A budget reports the usage that it cannot count."""

import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import rebuild_projections
from tests.support.reactors import Reactors

URL = "http://127.0.0.1:1/"


@pytest.fixture
async def post_unpriced_usage(api):
    await api.register("a")
    await api.register("a-child", parent_id="a")
    await api.register("b")

    def post(agent_id="a", model="in-house-70b"):
        return api.post("/usage", agent_id=agent_id, model=model, input_tokens=110_000_000)

    return post


@pytest.mark.parametrize("period", ["agent", "day"])
async def test_unpriced_model_alerts_once_and_a_later_overrun_still_fires(
    api, reactors, recorder, post_unpriced_usage, period
):
    await api.rule(URL, "cost_exceeded", limit_usd=1, period=period)
    for agent_id in ("a-child", "a", "b"):
        await post_unpriced_usage(agent_id)
        await post_unpriced_usage(agent_id)
        await reactors.wait()
        await rebuild_projections(recorder, HOST, {"names": ["alerts"]})
        await reactors.restart()
    await api.post("/usage", agent_id="a", cost_usd=2)

    assert await reactors.fired("condition") == ["budget_unenforceable", "cost_exceeded"]
    history = await reactors.history()
    assert history[0]["summary"] == (
        "a used 'in-house-70b', which has no price, so the budget of $1.00 cannot be enforced"
    )
    backtest = await api.post(
        "/alerts/backtest", condition="cost_exceeded", limit_usd=1, period=period
    )
    for field in ("summary", "message", "cause"):
        assert [alert[field] for alert in backtest["alerts"][::-1]] == await reactors.fired(field)


async def test_stop_only_budget_records_unpriced_usage_and_stops_only_an_overrun(
    api, reactors, post_unpriced_usage
):
    rule = await api.rule(None, "cost_exceeded", limit_usd=1, action="stop")
    await post_unpriced_usage()

    assert await reactors.fired("delivery_status") == ["none"]
    assert "'in-house-70b'" in (await api.get(f"/alerts/{rule['id']}"))["problem"]["cause"]
    assert not (await api.get("/agents/a"))["stop_requested"]

    await api.post("/usage", agent_id="a", cost_usd=2)
    await reactors.wait()
    assert (await api.get("/agents/a"))["stop_requested"]


async def test_each_unpriced_model_alerts_again_only_after_the_limit_changes(
    api, reactors, post_unpriced_usage
):
    path = f"/alerts/{(await api.rule(URL, 'cost_exceeded', limit_usd=1))['id']}"
    alert_counts = []
    for edit in ({}, {"name": "renamed"}, {"limit_usd": 2}):
        await api.put(path, **edit)
        for model in ("in-house-70b", None) * 2:
            await post_unpriced_usage(model=model)
        alert_counts.append(len(await reactors.fired()))

    assert alert_counts == [2, 2, 4]
    assert "an unnamed model" in (await reactors.fired())[1]


async def test_free_and_unmatched_usage_is_not_reported_as_unpriced(
    api, reactors, post_unpriced_usage
):
    rule = await api.rule(URL, "cost_exceeded", limit_usd=1, agent_pattern="a")
    await post_unpriced_usage("b")
    await api.post("/usage", agent_id="a", model="in-house-70b", input_tokens=5, cost_usd=0)

    assert await reactors.fired() == []
    assert (await api.get(f"/alerts/{rule['id']}"))["problem"] is None


async def test_snoozed_budget_alerts_at_the_first_unpriced_usage_after_the_snooze(
    api, reactors, post_unpriced_usage
):
    rule = await api.rule(URL, "cost_exceeded", limit_usd=1)
    await api.post(f"/alerts/{rule['id']}/snooze", minutes=1)
    await post_unpriced_usage()
    assert await reactors.fired() == []

    await reactors.wait(61)
    await post_unpriced_usage()

    assert await reactors.fired("condition") == ["budget_unenforceable"]


async def test_two_servers_record_one_unpriced_alert(
    api, reactors, recorder, clock, post_unpriced_usage
):
    second_server = Reactors(recorder, clock)
    await second_server.restart()
    await api.rule(URL, "cost_exceeded", limit_usd=1)
    for model in ("in-house-70b", "in-house-8b"):
        await post_unpriced_usage(model=model)
        await reactors.wait()
        await second_server.wait()

    assert len(await reactors.fired()) == 2


async def test_unpriced_problem_lists_models_and_ends_when_their_usage_does(
    api, clock, post_unpriced_usage
):
    rule = await api.rule(URL, "cost_exceeded", limit_usd=1, agent_id="a")
    for index in range(5):
        await post_unpriced_usage("a-child", f"in-house-{index}")
    problem = (await api.get(f"/alerts/{rule['id']}"))["problem"]
    assert problem["kind"] == "unpriced_usage"
    assert "'in-house-2' and 2 more" in problem["cause"]

    clock.advance(2 * 86_400)

    assert (await api.get(f"/alerts/{rule['id']}"))["problem"] is None
