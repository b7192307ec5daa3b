from contextlib import suppress

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from mcpolly.events.times import rfc3339, to_datetime
from mcpolly.events.usage import UsagePosted
from mcpolly.handlers.prices import estimate


@pytest.fixture
async def use(api):
    await api.register("builder")
    return lambda agent_id="builder", **more: api.post("/usage", agent_id=agent_id, **more)


@pytest.mark.parametrize(
    ("given", "cost", "basis"),
    [
        ({"model": "gpt-4o", "cost_usd": "$0.50"}, 0.5, "reported"),
        ({"model": "llama3", "cost_usd": 0}, 0, "reported"),
        ({"model": "gpt-4o"}, 0.0025, "estimated"),
        ({"model": "openai/gpt-4o", "cache_read_tokens": 1000}, 0.00375, "estimated"),
        ({"model": "home-made"}, None, "unknown"),
        ({}, None, "unknown"),
    ],
)
async def test_a_cost_is_reported_estimated_or_unknown(api, use, given, cost, basis):
    reply = await use(input_tokens=1000, **given)

    for found in (reply, (await api.get("/agents/builder"))["usage"]):
        assert (found["cost_usd"], found["cost_basis"]) == (cost, basis)


async def test_a_sum_says_what_it_leaves_out(api, use):
    await use(cost_usd=1)
    await use(output_tokens=5, model="home-made")

    total = (await api.get("/usage"))["total"]
    assert (total["cost_usd"], total["cost_basis"], total["unpriced_requests"]) == (1, "partial", 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [("cost_usd", None), ("cost_usd", -1), ("cost_usd", "nan"), ("input_tokens", 1e30)],
)
async def test_nonsense_is_refused(use, name, value):
    assert name in (await use(expect=400, **{name: value}))["error"]


async def test_a_retry_counts_once(api, use):
    for _ in range(2):
        await use(cost_usd=1, model="m", idempotency_key="a")

    assert (await api.get("/usage"))["total"]["cost_usd"] == 1


def costs(shares):
    return [(it["name"], it["usage"]["cost_usd"]) for it in shares]


async def test_cost_by_day_model_and_agent(api, use, clock):
    await api.register("helper", parent_id="builder")
    await api.register("other")
    yesterday = rfc3339(clock.now)[:10]
    await use(cost_usd=1, model="small")
    clock.advance(86_400)
    await use("helper", cost_usd=2, model="large")
    await use("other", cost_usd=4, model="small")

    report = await api.get("/usage")
    assert costs(report["days"]) == [(yesterday, 1), (rfc3339(clock.now)[:10], 6)]
    assert costs(report["models"]) == [("small", 5), ("large", 2)]
    assert costs(report["agents"]) == [("other", 4), ("helper", 2), ("builder", 1)]
    assert (await api.get("/usage", days=1))["total"]["cost_usd"] == 6
    assert (await api.get("/usage", agent_id="builder"))["total"]["cost_usd"] == 3
    assert (await api.get("/agents/builder"))["usage"]["cost_usd"] == 1


async def test_cost_at_a_past_moment(api, use, clock):
    await use(cost_usd=1)
    position = await api.head()
    clock.advance(10)
    time = rfc3339(clock.now - 1)
    await use(cost_usd=2)

    for at in (position, time):
        assert (await api.get("/agents/builder", at=at))["usage"]["cost_usd"] == 1
        assert (await api.get("/usage", at=at))["total"]["cost_usd"] == 1


async def test_cost_by_run_on_any_page_of_runs(api, use):
    for cost in (1, 2, 4):
        await api.status("builder", "starting")
        await use(cost_usd=cost)
        if cost < 4:
            await api.status("builder", "completed")

    async def run_costs(**paging):
        return [it["usage"]["cost_usd"] for it in await api.get("/agents/builder/runs", **paging)]

    assert await run_costs() == [4, 2, 1]
    assert [await run_costs(limit=1, offset=it) for it in range(4)] == [[4], [2], [1], []]


@pytest.mark.parametrize("fresh", [900, 300_000])
def test_an_estimate_is_the_librarys_own_for_every_model_in_its_list(clock, fresh):
    compared, cached = 0, {"cache_read_tokens": 5000, "cache_write_tokens": 300}
    for seller, model in (
        (it.id, model.id) for it in get_snapshot().providers for model in it.models
    ):
        used = UsagePosted(input_tokens=fresh, output_tokens=70, **cached)
        estimate(used, model, seller, clock.now)
        with suppress(LookupError):
            expected = calc_price(
                Usage(input_tokens=fresh + 5300, output_tokens=70, **cached),
                model,
                provider_id=seller,
                genai_request_timestamp=to_datetime(clock.now),
            ).total_price
            assert (used.cost_micros or 0) == pytest.approx(float(expected) * 1e6, abs=1), model
            compared += 1
    assert compared > 500
