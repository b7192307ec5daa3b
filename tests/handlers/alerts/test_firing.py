"""What fires, and what a pause holds back. No outbox runs here, so nothing is sent."""

import random
from typing import get_args

import pytest

from mcpolly.events.agents import State
from mcpolly.events.alerts import Condition
from mcpolly.handlers.alerts import firing
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import rebuild_projections
from tests.support.reactors import Reactors

URL = "http://127.0.0.1:1/"
STATES = get_args(State)


@pytest.fixture(params=["checkpoint lags", "checkpoint keeps up"])
def either_checkpoint(request, monkeypatch):
    if request.param == "checkpoint keeps up":
        monkeypatch.setattr(firing, "_CHECKPOINT_EVERY", 1)
        monkeypatch.setattr(firing, "_MOST_AGENTS", 0)


@pytest.mark.parametrize(
    ("condition", "states"),
    [
        ("any_status", STATES),
        ("agent_error", ("error", "errored")),
        ("agent_errored", ("error", "errored")),
        ("agent_silent", ("offline",)),
        *((f"agent_{it}", (it,)) for it in STATES if "error" not in it),
    ],
)
async def test_a_condition_is_met_by_its_states(api, reactors, condition, states):
    agent = await api.register()
    await api.rule(URL, condition, silence_minutes=0)
    for state in STATES:
        await api.status(agent, state, message=state)

    assert await reactors.fired() == list(states)


async def test_a_rule_sees_only_events_while_it_is_enabled(api, reactors):
    agent = await api.register()
    await api.error(agent, "before")
    path = f"/alerts/{(await api.rule(URL, silence_minutes=0))['id']}"
    await api.error(agent, "on")
    await api.put(path, enabled=False)
    await api.error(agent, "off")
    await api.put(path, enabled=True)
    await api.error(agent, "on again")
    await api.delete(path, 204)
    await api.error(agent, "after")

    assert await reactors.fired() == ["on", "on again"]


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        ({}, ["Build-1", "build-22", "[ci] lint"]),
        ({"agent_id": "build-22"}, ["build-22"]),
        ({"agent_pattern": "BUILD-*"}, ["Build-1", "build-22"]),
        ({"agent_pattern": "build-?"}, ["Build-1"]),
        ({"agent_pattern": "[ci] *"}, ["[ci] lint"]),
    ],
)
async def test_a_rule_covers_all_agents_one_or_a_pattern(api, reactors, scope, covered):
    agents = [await api.register(name) for name in ("Build-1", "build-22", "[ci] lint")]
    await api.rule(URL, **scope)
    for agent in agents:
        await api.error(agent)

    assert await reactors.fired("agent_name") == covered


@pytest.mark.parametrize(("least", "count"), [(None, 3), ("error", 2), ("critical", 1)])
async def test_every_error_counts_unless_it_is_below_the_least_severity(
    api, reactors, least, count
):
    agent = await api.register()
    await api.rule(URL, min_severity=least, silence_minutes=0)
    for severity in ("critical", "error", "warning"):
        await api.error(agent, severity=severity)

    assert await reactors.fired("severity") == ["critical", "error", "warning"][:count]


@pytest.mark.usefixtures("either_checkpoint")
async def test_an_error_rate_counts_one_agent_within_the_window_across_restarts(api, reactors):
    agent, other = await api.register("a"), await api.register("b")
    await api.rule(URL, "error_rate", threshold=3, window_minutes=1, silence_minutes=0)
    await api.error(other)
    for number, seconds in enumerate((40, 40, 10, 1, 1, 1, 1)):
        await api.error(agent, str(number))
        await reactors.wait(seconds)
        await reactors.restart()

    assert await reactors.fired() == ["3", "6"]


async def test_a_new_or_returning_error_group_fires(api, reactors):
    agent = await api.register()
    await api.error(agent, "known 1")
    await api.rule(URL, "new_error_group", silence_minutes=0)
    for message in ("known 2", "novel 1", "novel 2"):
        await api.error(agent, message)
    await api.post(f"/errors/groups/{(await api.get('/errors/groups'))[0]['id']}/resolve", 204)
    for message in ("novel 3", "novel 4"):
        await api.error(agent, message)

    assert await reactors.fired() == ["novel 1", "novel 3"]
    assert "was resolved" in (await reactors.fired("summary"))[1]


@pytest.mark.parametrize(
    ("inputs", "loops"), [("xxyxx", 0), ("xxx", 1), ("xxxxxxx", 1), ("xxxyyy", 2), ("    ", 0)]
)
@pytest.mark.parametrize("together", [True, False])
async def test_a_loop_is_the_same_call_running(api, reactors, inputs, loops, together):
    agent = await api.register()
    await api.rule(URL, "agent_looping", threshold=3, silence_minutes=0)
    calls = [{"agent_id": agent, "tool_name": "grep", "input_summary": it} for it in inputs]
    items = [{"tool": "post_tool_call", "arguments": it} for it in calls]
    for batch in [items] if together else [[it] for it in items]:
        await api.post("/batch", items=batch)

    assert len(await reactors.fired()) == loops


@pytest.mark.usefixtures("either_checkpoint")
async def test_a_pause_is_per_agent_counts_what_it_holds_and_the_next_alert_says_so(api, reactors):
    agent, other = await api.register("a"), await api.register("b")
    await api.rule(URL)
    for number in range(4):
        await api.error(agent, str(number))
        await reactors.wait(number % 2 * 2)
        await reactors.restart()
    await api.error(other, "other")
    await reactors.wait(300)
    await api.error(agent, "later")

    history = await reactors.history()
    assert [(it["message"], it["delivery_status"], it["held_back"]) for it in history] == [
        ("0", "pending", 0),
        ("3", "suppressed", 3),
        ("other", "pending", 0),
        ("later", "pending", 3),
    ]


async def test_a_pause_never_hides_a_worse_severity(api, reactors):
    agent = await api.register()
    await api.rule(URL)
    for severity in ("warning", "warning", "error", "warning", "error", "critical", "critical"):
        await api.error(agent, severity=severity)

    assert await reactors.fired("severity") == ["warning", "error", "critical"]


async def test_a_pause_never_hides_a_change_to_a_failed_or_finished_state(api, reactors):
    agent = await api.register()
    await api.rule(URL, "any_status")
    for state in ("starting", "running", "error", "error", "running", "error", "completed"):
        await api.status(agent, state)
    await api.status(agent, "completed")

    assert await reactors.fired("state") == ["starting", "error", "error", "completed"]


async def test_a_snooze_holds_everything_until_it_ends(api, reactors):
    agent, rule = await api.register(), await api.rule(URL, silence_minutes=0)
    await api.post(f"/alerts/{rule['id']}/snooze", minutes=1)
    await api.error(agent, "asleep", severity="critical")
    await reactors.wait(61)
    await api.error(agent, "awake")

    assert (await reactors.fired(), await reactors.fired("held_back")) == (["awake"], [1])
    assert (await api.get("/alerts"))[0]["snoozed_until"] is None


@pytest.mark.usefixtures("either_checkpoint")
async def test_silence_fires_once_after_the_rule_s_wait_and_recovers_once(api, reactors):
    agent = await api.register(heartbeat_seconds=30)
    rule = await api.rule(URL, "agent_offline", silence_minutes=2)
    await api.status(agent)
    await reactors.wait(100)
    await api.status(agent)
    await reactors.wait(110)
    assert await reactors.fired() == []

    await api.put(f"/alerts/{rule['id']}", name="renamed")
    await reactors.wait(20)
    assert await reactors.fired() == ["builder has gone silent"]
    await reactors.restart()
    await api.post(f"/agents/{agent}/stop")
    await reactors.wait(600)
    await api.post("/tool-calls", agent_id=agent, tool_name="grep")
    await api.status(agent, "completed")

    assert await reactors.fired("condition") == ["agent_offline", "agent_recovered"]


@pytest.mark.usefixtures("either_checkpoint")
async def test_a_wait_survives_downtime_but_does_not_count_it(api, reactors, clock):
    agent = await api.register(heartbeat_seconds=10)
    await api.rule(URL, "agent_offline", silence_minutes=2)
    await api.status(agent)
    await reactors.wait(30)

    clock.advance(3600)
    await reactors.restart()
    await reactors.wait(100)
    assert await reactors.fired() == []
    await reactors.wait(30)
    assert await reactors.fired("condition") == ["agent_offline"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("silence stop restart cancel", ["agent_offline"]),
        ("offline call restart", []),
        ("silence disable enable stop cancel restart", []),
        ("silence wait disable status enable silence", ["agent_offline"] * 2),
        ("silence retarget", []),
        ("snooze silence wait", []),
        ("snooze silence wait wake", ["agent_offline"]),
    ],
)
@pytest.mark.usefixtures("either_checkpoint")
async def test_stops_edits_and_restarts_neither_lose_nor_invent_a_silence(
    api, reactors, steps, expected
):
    agent = await api.register(heartbeat_seconds=10)
    path = f"/alerts/{(await api.rule(URL, 'agent_offline', silence_minutes=1))['id']}"
    await api.status(agent)
    actions = {
        "silence": lambda: reactors.wait(20),
        "wait": lambda: reactors.wait(70),
        "restart": reactors.restart,
        "stop": lambda: api.post(f"/agents/{agent}/stop"),
        "cancel": lambda: api.delete(f"/agents/{agent}/stop"),
        "status": lambda: api.status(agent),
        "offline": lambda: api.status(agent, "offline"),
        "call": lambda: api.post("/tool-calls", agent_id=agent, tool_name="grep"),
        "disable": lambda: api.put(path, enabled=False),
        "enable": lambda: api.put(path, enabled=True),
        "snooze": lambda: api.post(f"{path}/snooze", minutes=60),
        "wake": lambda: api.post(f"{path}/snooze", minutes=0),
        "retarget": lambda: api.put(path, agent_pattern="someone-else"),
    }
    for step in (*steps.split(), "wait"):
        await actions[step]()
        await reactors.wait()

    assert await reactors.fired("condition") == expected


async def test_an_edit_loses_no_count_and_a_clock_set_back_ends_a_pause(api, reactors, clock):
    agent, rule = await api.register(), await api.rule(URL)
    for _ in range(4):
        await api.error(agent)
    await api.put(f"/alerts/{rule['id']}", name="renamed")
    clock.advance(-3600)
    await api.error(agent)

    assert await reactors.fired("held_back") == [0, 3]


async def test_two_servers_on_one_database_fire_once(api, reactors, recorder, clock):
    agent, rival = await api.register(), Reactors(recorder, clock)
    await rival.restart()
    await api.rule(URL, silence_minutes=0)
    for message in ("first", "second"):
        await api.error(agent, message)
        await reactors.wait()
        await rival.wait()

    assert await reactors.fired() == ["first", "second"]


async def test_an_error_and_then_quiet_is_one_incident(api, reactors):
    agent = await api.register(heartbeat_seconds=10)
    for condition in ("agent_error", "agent_offline"):
        await api.rule(URL, condition, silence_minutes=0)
    await api.status(agent)
    await api.error(agent)
    await reactors.wait(60)

    assert await reactors.fired("condition") == ["agent_error"]


async def test_an_alert_is_on_the_timeline_and_changes_nothing_in_the_agent(api, reactors):
    agent = await api.register()
    await api.rule(URL, name="Failures")
    await api.error(agent)
    before, head = await api.get(f"/agents/{agent}"), await api.head()
    await reactors.wait(1)

    latest = (await api.get(f"/agents/{agent}/activity"))[0]
    assert (latest["event_type"], latest["message"]) == ("alert", "Failures: agent_error")
    assert len(await api.get(f"/agents/{agent}/activity", at=head)) == 1
    assert await api.get(f"/agents/{agent}") == before


async def live_an_hour(api, reactors, chance, restarts):
    agents = [await api.register(f"agent-{n}", heartbeat_seconds=45) for n in range(3)]
    for _ in range(250):
        agent, roll = chance.choice(agents), chance.random()
        if roll < 0.4:
            await api.status(agent, chance.choice((*STATES, *["running"] * 8)))
        elif roll < 0.6:
            severity = chance.choice(("warning", "error", "critical"))
            await api.error(agent, chance.choice(("red", "green", "blue")), severity=severity)
        elif roll < 0.7:
            method = chance.choice(("POST", "DELETE"))
            await api.client.request(method, f"/api/v1/agents/{agent}/stop", headers=api.headers)
        elif roll < 0.75:
            await api.post("/usage", agent_id=agent, cost_usd=1)
        else:
            call = {"tool_name": "grep", "input_summary": chance.choice("xxy")}
            await api.post("/tool-calls", agent_id=agent, **call)
        await reactors.wait(chance.choice((0, 0, 1, 10, 60)))
        if chance.random() < restarts:
            await reactors.restart()
    await reactors.wait(5)


@pytest.mark.parametrize("restarts", [0, 0.1])
@pytest.mark.usefixtures("either_checkpoint")
async def test_a_backtest_equals_the_live_rule_and_a_rebuild_changes_nothing(
    api, reactors, recorder, restarts
):
    settings = [
        {"condition": it, "silence_minutes": pause, "threshold": 2, "window_minutes": 3}
        | {"limit_usd": 3}
        for it in get_args(Condition)
        for pause in (0, 2)
        # A restart lengthens the wait of an offline rule, which a backtest cannot know.
        if not (restarts and pause and it in ("agent_offline", "agent_silent"))
    ]
    rules = [await api.rule(URL, **it) for it in settings]
    await live_an_hour(api, reactors, random.Random(4), restarts)
    histories = [await reactors.history(alert_rule_id=it["id"]) for it in rules]

    for given, history in zip(settings, histories, strict=True):
        trial = await api.post("/alerts/backtest", limit=1000, **given)
        fired = [it for it in history if it["delivery_status"] != "suppressed"]
        assert 0 < trial["fired"] == len(fired), given
        assert trial["alerts"][::-1] == [{k: it[k] for k in trial["alerts"][0]} for it in fired]
        assert trial["held_back"] == sum(it["held_back"] for it in history if it not in fired)

    await rebuild_projections(recorder, HOST, {})
    await reactors.restart()
    assert [await reactors.history(alert_rule_id=it["id"]) for it in rules] == histories


async def test_a_backtest_keeps_to_its_days_and_stores_nothing(api, clock):
    agent = await api.register()
    for message in ("old", "first", "second"):
        await api.error(agent, message)
        clock.advance(3 * 86400)
    head = await api.head()

    trial = await api.post("/alerts/backtest", condition="agent_error", limit=1)

    assert (trial["fired"], [it["message"] for it in trial["alerts"]]) == (2, ["second"])
    assert await api.head() == head
    other = await api.post("/alerts/backtest", condition="agent_error", agent_pattern="bulder")
    assert (trial["agents"], other["agents"]) == (1, 0)


async def test_by_default_every_new_error_group_fires(api, reactors):
    await api.rule(URL, "new_error_group")
    agent = await api.register()
    for message in ("The disk is full", "A table was dropped"):
        await api.error(agent, message)

    assert await reactors.fired() == ["The disk is full", "A table was dropped"]


@pytest.mark.parametrize(("then", "fired"), [("waiting", ["one", "three"]), ("running", ["one"])])
async def test_a_wait_that_began_during_a_pause_is_told_if_it_outlasts_it(
    api, reactors, then, fired
):
    await api.rule(URL, "agent_waiting")
    agent = await api.register()
    for state, message in (
        ("waiting", "one"),
        ("running", ""),
        ("waiting", "two"),
        (then, "three"),
    ):
        await api.status(agent, state, message=message)
    assert await reactors.fired() == ["one"]

    await reactors.restart()
    await reactors.wait(301)

    assert await reactors.fired() == fired


async def test_a_wait_is_still_told_after_a_stop_that_was_cancelled(api, reactors):
    await api.rule(URL, "agent_waiting")
    agent = await api.register()
    for state in ("waiting", "running", "waiting"):
        await api.status(agent, state)
    await api.post(f"/agents/{agent}/stop")
    await api.delete(f"/agents/{agent}/stop")

    await reactors.wait(301)

    assert len(await reactors.fired()) == 2
