"""A backtest selects its events correctly although some were recorded under a wrong clock."""

import pytest

DAY_SECONDS = 86_400


@pytest.mark.parametrize("offset_days", [-365, 365])
@pytest.mark.parametrize("is_inside_period", [True, False])
async def test_events_under_a_wrong_clock_do_not_change_the_start_of_a_backtest(
    api, clock, offset_days, is_inside_period
):
    async def post_under_wrong_clock():
        clock.advance(offset_days * DAY_SECONDS)
        for _ in range(20):
            await api.post("/status", agent_id="builder", state="running", message="wrong clock")
        clock.advance(-offset_days * DAY_SECONDS)

    await api.register("builder")
    if not is_inside_period:
        await post_under_wrong_clock()
    await api.post("/errors", agent_id="builder", message="old failure")
    clock.advance(30 * DAY_SECONDS)
    await api.post("/errors", agent_id="builder", message="recent failure")
    if is_inside_period:
        await post_under_wrong_clock()

    backtest = await api.post("/alerts/backtest", condition="agent_error", days=7)

    assert [alert["message"] for alert in backtest["alerts"]] == ["recent failure"]
