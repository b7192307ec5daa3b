"""A cooldown suppresses repeats of an error, and never a different error."""

import random
from itertools import product
from string import ascii_lowercase

import pytest

from mcpolly.handlers.alerts import firing
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import rebuild_projections

URL = "http://127.0.0.1:1/"
LINT = "lint failed"
DATABASE = "production database dropped"


@pytest.fixture(params=["post_error", "error", "errored"])
def report_failure(request, api):
    if request.param == "post_error":
        return api.error
    return lambda agent_id, message: api.status(agent_id, request.param, message=message)


@pytest.mark.parametrize("condition", ["agent_error", "any_status"])
async def test_alternating_errors_fire_once_each(api, reactors, report_failure, condition):
    agent_id = await api.register()
    await api.rule(URL, condition)
    for message in (LINT, LINT, LINT, DATABASE, LINT, DATABASE, LINT):
        await report_failure(agent_id, message)

    assert await reactors.fired() == [LINT, DATABASE]


async def test_messages_that_differ_only_in_values_share_a_cooldown(api, reactors, report_failure):
    agent_id = await api.register()
    await api.rule(URL)
    for message in ("job 17 timed out", "job 18 timed out", DATABASE):
        await report_failure(agent_id, message)

    assert await reactors.fired() == ["job 17 timed out", DATABASE]


async def test_error_and_status_with_one_message_fire_once_in_either_order(api, reactors):
    agent_id = await api.register()
    await api.rule(URL)
    await api.error(agent_id, LINT)
    await api.status(agent_id, "errored", message=LINT)
    await api.status(agent_id, "errored", message=DATABASE)
    await reactors.wait()
    await api.error(agent_id, DATABASE)
    await api.status(agent_id, "errored")

    assert await reactors.fired() == [LINT, DATABASE]


@pytest.mark.parametrize("condition", ["agent_error", "any_status"])
async def test_alternating_errors_of_different_severities_fire_once_each(api, reactors, condition):
    agent_id = await api.register()
    await api.rule(URL, condition)
    for _ in range(3):
        await api.error(agent_id, DATABASE, severity="critical")
        await api.error(agent_id, LINT, severity="warning")
    await api.error(agent_id, LINT, severity="error")

    assert await reactors.fired("severity") == ["critical", "warning", "error"]


async def test_warning_of_another_group_passes_an_agent_warning_cooldown(api, reactors):
    agent_id = await api.register()
    await api.rule(URL, "agent_warning")
    for message in (LINT, DATABASE, LINT):
        await api.error(agent_id, message, severity="warning")

    assert await reactors.fired() == [LINT, DATABASE]


async def test_each_error_cooldown_ends_at_its_own_time(api, reactors):
    agent_id = await api.register()
    await api.rule(URL)
    await api.error(agent_id, LINT)
    await reactors.wait(200)
    await api.error(agent_id, DATABASE)
    await reactors.wait(110)
    for message in (DATABASE, LINT, DATABASE):
        await api.error(agent_id, message)

    assert await reactors.fired() == [LINT, DATABASE, LINT]


@pytest.mark.parametrize("checkpoint_interval", [1, 5000])
async def test_error_cooldowns_survive_restart_rebuild_eviction_and_edit(
    api, reactors, recorder, report_failure, monkeypatch, checkpoint_interval
):
    monkeypatch.setattr(firing, "_CHECKPOINT_EVERY", checkpoint_interval)
    monkeypatch.setattr(firing, "_MOST_AGENTS", 0)
    agent_id = await api.register()
    path = f"/alerts/{(await api.rule(URL))['id']}"
    for interrupt in (
        reactors.restart,
        lambda: rebuild_projections(recorder, HOST, {}),
        reactors.restart,
        lambda: api.put(path, enabled=False),
        lambda: api.put(path, enabled=True),
        reactors.restart,
    ):
        for message in (LINT, DATABASE):
            await report_failure(agent_id, message)
        await reactors.wait(2)
        await interrupt()
    for message in (LINT, "disk full", DATABASE):
        await report_failure(agent_id, message)

    assert await reactors.fired() == [LINT, DATABASE, "disk full"]


async def test_erased_errors_of_different_groups_fire_once_each(api, reactors):
    agent_id = await api.register()
    await api.rule(URL)
    first_position = await api.head() + 1
    for message in (LINT, DATABASE, LINT, DATABASE):
        await api.error(agent_id, message)
    await api.post("/erasures", positions=f"{first_position}-{await api.head()}", reason="test")

    assert await reactors.fired("cause") == [first_position, first_position + 1]


async def test_snooze_suppresses_a_different_error_only_until_it_ends(api, reactors):
    agent_id = await api.register()
    rule = await api.rule(URL)
    await api.error(agent_id, LINT)
    await api.post(f"/alerts/{rule['id']}/snooze", minutes=1)
    await api.error(agent_id, DATABASE)
    assert await reactors.fired() == [LINT]

    await reactors.wait(61)
    for message in (LINT, DATABASE):
        await api.error(agent_id, message)

    assert await reactors.fired() == [LINT, DATABASE]


async def test_cooldown_state_is_bounded_by_count_and_by_age(api, reactors):
    agent_id = await api.register()
    await api.rule(URL)
    words = ["".join(letters) for letters in product(ascii_lowercase[10:21], repeat=3)][:1100]
    items = [
        {"tool": "post_error", "arguments": {"agent_id": agent_id, "message": f"{word} broke"}}
        for word in words
    ]
    for batch in (items[:550], items[550:]):
        await api.post("/batch", items=batch)
    await reactors.wait()
    assert await api.get("/alerts/history", delivery_status="suppressed") == []
    [agent_state] = reactors.firing._matcher.agents.values()
    [pair] = agent_state.pairs.values()
    assert len(pair.error_alerts) == 1000

    await reactors.wait(301)
    await api.error(agent_id, LINT)
    await reactors.wait()

    assert len(pair.error_alerts) == 1


async def test_live_rule_and_backtest_equal_a_reference_model(api, reactors, clock, monkeypatch):
    monkeypatch.setattr(firing, "_CHECKPOINT_EVERY", 7)
    generator = random.Random(1)
    agent_ids = [await api.register(name) for name in ("a", "b")]
    await api.rule(URL, silence_minutes=1)
    cooldown_ends = {}
    expected = []
    elapsed_seconds = 0
    for _ in range(200):
        key = agent_id, message = generator.choice(agent_ids), generator.choice("uvwxyz")
        if generator.random() < 0.5:
            await api.error(agent_id, message)
        else:
            await api.status(agent_id, "errored", message=message)
        if elapsed_seconds >= cooldown_ends.get(key, 0):
            cooldown_ends[key] = elapsed_seconds + 60
            expected.append(key)
        # No multiple of 7 is 60, so no report falls on the end of a cooldown.
        if generator.random() < 0.3:
            elapsed_seconds += 7
            await reactors.wait(7)
        if generator.random() < 0.1:
            await reactors.restart()

    backtest = await api.post(
        "/alerts/backtest", condition="agent_error", silence_minutes=1, limit=1000
    )
    live = zip(await reactors.fired("agent_id"), await reactors.fired(), strict=True)
    assert list(live) == expected
    assert [(alert["agent_id"], alert["message"]) for alert in backtest["alerts"][::-1]] == expected
    assert backtest["held_back"] == 200 - len(expected)


@pytest.mark.parametrize("is_edited", [True, False])
async def test_new_error_group_rule_with_a_cooldown_loses_no_group(api, reactors, is_edited):
    agent_id = await api.register()
    if is_edited:
        await api.put(f"/alerts/{(await api.rule(URL))['id']}", condition="new_error_group")
    else:
        await api.rule(URL, "new_error_group", silence_minutes=60)
    for message in (LINT, DATABASE, LINT, "disk full"):
        await api.error(agent_id, message)
    latest_group = (await api.get("/errors/groups"))[0]
    await api.post(f"/errors/groups/{latest_group['id']}/resolve", 204)
    await api.error(agent_id, "disk full")

    assert await reactors.fired() == [LINT, DATABASE, "disk full", "disk full"]
