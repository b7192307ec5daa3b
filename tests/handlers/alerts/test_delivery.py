import asyncio
import json
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from tenacity import wait_fixed

from mcpolly.events.refusals import Busy
from mcpolly.handlers import persistence
from mcpolly.handlers.alerts import lane
from mcpolly.handlers.alerts.channels import http
from mcpolly.handlers.alerts.firing import Firing
from mcpolly.handlers.context import Context
from tests.support.receiver import HANG, Receiver
from tests.support.waiting import async_wait_until


async def causes(api, alert):
    return [it["cause"] for it in await api.get(f"/alerts/history/{alert['id']}/attempts")][::-1]


async def test_a_generic_alert_is_signed_and_links_to_its_moment(api, sending, receiver):
    agent, rule = await api.register(), await api.rule(receiver.url)
    await api.error(agent, "磁盘已满")

    [alert] = await sending()

    [request] = receiver.requests
    body = Webhook(rule["signing_secret"]).verify(request.body, request.headers)
    [error] = await api.get(f"/agents/{agent}/errors")
    expected = {
        "event": "mcpolly_alert",
        "condition": "agent_error",
        "agent_name": "builder",
        "message": "磁盘已满",
        "timestamp": error["created_at"],
        "url": f"https://polly.example/at/agents/{agent}?at={error['created_at']}",
    }
    assert expected.items() <= body.items()
    assert (alert["delivery_status"], alert["id"]) == ("sent", request.headers["webhook-id"])
    with pytest.raises(WebhookVerificationError):
        Webhook(rule["signing_secret"]).verify(request.body + b" ", request.headers)


@pytest.mark.parametrize("channel", ["generic", "discord", "slack"])
@pytest.mark.parametrize(
    ("answer", "cause"), [(500, "500 Internal"), (429, "429 Too Many"), (HANG, "in time")]
)
async def test_a_passing_failure_ends_in_delivery(
    api, sending, receiver, monkeypatch, channel, answer, cause
):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.5)
    receiver.script += [answer, answer]
    await api.rule(f"{receiver.url}/{channel}", channel_type=channel)
    await api.error(await api.register())

    [alert] = await sending()

    assert (alert["delivery_status"], len(receiver.accepted)) == ("sent", 1)
    assert [cause in (it or "") for it in await causes(api, alert)] == [True, True, False]
    assert len({(it.body, it.headers.get("webhook-id")) for it in receiver.requests}) == 1


async def test_a_refused_connection_ends_in_delivery_and_shows_on_the_rule_meanwhile(api, sending):
    with Receiver() as away:
        path = f"/alerts/{(await api.rule(away.url))['id']}"
    await api.error(await api.register())
    async with asyncio.timeout(20):
        while not (last := (await api.get(path))["last_delivery"]):
            await asyncio.sleep(0.01)
    assert (last["outcome"], "refused" in last["cause"]) == ("retrying", True)

    with Receiver(away.port) as back:
        await sending()

    assert len(back.accepted) == 1
    assert (await api.get(path))["last_delivery"]["cause"] is None


@pytest.mark.parametrize(
    ("channel", "answer"),
    [
        ("generic", (503, {"Retry-After": "1"}, "")),
        ("discord", (429, {}, '{"retry_after": 1.0}')),
        ("discord", (200, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset-After": 1.0}, "{}")),
    ],
)
async def test_a_wait_that_the_receiver_asks_for_is_obeyed_whatever_arrives(
    api, sending, receiver, monkeypatch, channel, answer
):
    monkeypatch.setattr(lane, "PACE", 0)
    receiver.script.append(answer)
    agent = await api.register()
    await api.rule(f"{receiver.url}/{channel}", channel_type=channel, silence_minutes=0)
    await api.error(agent)
    await async_wait_until(lambda: receiver.requests)
    await api.error(agent)

    await sending(2)

    assert receiver.requests[1].time - receiver.requests[0].time >= 1


@pytest.mark.parametrize(
    ("value", "wait"),
    [("2.5", 2.5), ("Fri, 31 Dec 2100 23:59:59 GMT", 86400), ("-1", 0), ("nan", 0), (None, 0)],
)
def test_a_wait_is_a_number_or_a_date_and_at_most_a_day(value, wait):
    assert http.seconds(value) == wait


@pytest.mark.parametrize(("status", "cause"), [(400, "400 Bad"), (302, "Redirects are not")])
async def test_a_permanent_failure_ends_at_once_and_can_be_redelivered(
    api, sending, receiver, status, cause
):
    receiver.script.append((status, {"Location": f"{receiver.url}/elsewhere"}, ""))
    await api.rule(receiver.url)
    await api.error(await api.register())

    [alert] = await sending()
    assert (alert["delivery_status"], len(receiver.requests)) == ("failed", 1)
    assert cause in (await api.get("/alerts"))[0]["last_delivery"]["cause"]

    await api.post(f"/alerts/history/{alert['id']}/redeliver")
    assert (await sending())[0]["delivery_status"] == "sent"
    assert [it.headers["webhook-id"] for it in receiver.requests] == [alert["id"]] * 2


async def test_a_url_that_is_gone_is_not_used_again_until_a_person_tests_it(api, sending, receiver):
    receiver.script.append(410)
    agent, rule = await api.register(), await api.rule(receiver.url, silence_minutes=0)
    for count in (1, 2, 3):
        await api.error(agent)
        assert (await sending(count))[-1]["delivery_status"] == "failed"
    assert len(receiver.requests) == 1

    await api.post(f"/alerts/{rule['id']}/test")
    await api.error(agent)

    await sending(5)
    assert [it.json["condition"] for it in receiver.accepted] == ["test", "agent_error"]


async def test_after_a_day_all_that_waited_so_long_is_given_up(api, sending, receiver, clock):
    receiver.script += [500] * 10_000
    agent = await api.register()
    await api.rule(receiver.url, silence_minutes=0)
    for _ in range(20):
        await api.error(agent)
    clock.advance(86_000)
    await async_wait_until(lambda: len(receiver.requests) > 5)
    assert await api.get("/alerts/history", delivery_status="failed") == []

    clock.advance(90_000)

    assert {it["failure"][:20] for it in await sending(20)} == {"Given up after a day"}


async def test_an_alert_that_the_receiver_chokes_on_holds_up_only_its_agent(api, sending, receiver):
    receiver._answer = lambda request: 500 if b"poison" in request.body else 200
    agent, other = await api.register("a"), await api.register("b")
    await api.rule(receiver.url, silence_minutes=0)
    for who, message in ((agent, "poison"), (agent, "after"), (other, "1"), (other, "2")):
        await api.error(who, message)

    await sending(2)
    receiver._answer = lambda request: 200
    await sending(4)

    assert [it.json["message"] for it in receiver.accepted] == ["1", "2", "poison", "after"]


async def test_a_late_answer_from_an_old_url_says_nothing_of_the_new_one(api, sending, receiver):
    edited = threading.Event()
    with Receiver() as old:
        old._answer = lambda request: asked.append(request) or (edited.wait(20) and 410)
        asked, agent = [], await api.register()
        rule = await api.rule(old.url, silence_minutes=0)
        await api.error(agent)
        await async_wait_until(lambda: asked)
        await api.put(f"/alerts/{rule['id']}", webhook_url=receiver.url)
        await sending()
        edited.set()
        await async_wait_until(lambda: old.requests)
        await api.error(agent)

        assert [it["delivery_status"] for it in await sending(2)] == ["sent", "sent"]


async def test_a_new_url_is_tried_after_the_old_one_was_gone(api, sending, receiver):
    receiver.script.append(410)
    agent, rule = await api.register(), await api.rule(receiver.url, silence_minutes=0)
    await api.error(agent)
    await sending()

    await api.put(f"/alerts/{rule['id']}", webhook_url=f"{receiver.url}/new")
    await api.error(agent)

    assert [it["delivery_status"] for it in await sending(2)] == ["failed", "sent"]


async def test_alerts_for_others_do_not_cut_a_back_off_short(api, sending, receiver, monkeypatch):
    monkeypatch.setattr(lane, "BACK_OFF", wait_fixed(60))
    monkeypatch.setattr(lane, "SHORTEST_BACK_OFF", 0)
    agent = await api.register()
    await api.rule("http://127.0.0.1:1/", "agent_waiting")
    await api.rule(receiver.url, silence_minutes=0)
    await api.status(agent, "waiting")
    for count in range(1, 6):
        await api.error(agent)
        history = await sending(count)

    assert history[0]["attempts"] == 1


async def test_faults_in_the_server_neither_stop_nor_double_deliveries(
    api, sending, receiver, monkeypatch
):
    def failing_once(owner, name, error, when=lambda *_: True):
        sound, errors = getattr(owner, name), [error]

        async def faulty(*arguments):
            if errors and when(*arguments):
                raise errors.pop()
            return await sound(*arguments)

        monkeypatch.setattr(owner, name, faulty)
        return errors

    monkeypatch.setattr(persistence, "RESTART_SECONDS", 0)
    await api.rule(receiver.url)
    faults = [
        failing_once(Firing, "step", KeyError()),
        failing_once(lane.Lane, "_compose", KeyError()),
        failing_once(Context, "change", Busy("full"), lambda *_: receiver.requests),
    ]
    await api.error(await api.register())

    assert (await sending())[0]["delivery_status"] == "sent"
    assert (len(receiver.requests), faults) == (1, [[], [], []])


async def test_hanging_endpoints_delay_no_other(api, sending, receiver):
    with Receiver() as hanging:
        hanging.script += [HANG] * 3
        for url in (*(f"{hanging.url}/{n}" for n in range(3)), receiver.url):
            await api.rule(url, silence_minutes=0)
        agent = await api.register()
        await api.error(agent)
        await async_wait_until(lambda: len(hanging.requests) == 3)
        await api.error(agent)

        history = await sending(2)

    assert len(receiver.accepted) == 2
    assert sum(it["attempts"] for it in history) == 2


async def test_a_new_url_takes_what_was_waiting_and_deleting_a_rule_ends_it(api, sending, receiver):
    moved, deleted = [await api.rule(f"http://127.0.0.1:1/{n}") for n in range(2)]
    await api.error(await api.register())

    await api.put(f"/alerts/{moved['id']}", webhook_url=receiver.url)
    await api.delete(f"/alerts/{deleted['id']}", 204)

    outcomes = {it["alert_rule_id"]: it for it in await sending(2)}
    assert outcomes[moved["id"]]["delivery_status"] == "sent"
    assert outcomes[deleted["id"]]["failure"] == "The rule was deleted."
    await api.post(f"/alerts/history/{outcomes[deleted['id']]['id']}/redeliver", 409)


async def test_addresses_are_checked_after_the_name_is_resolved(
    api, sending, receiver, monkeypatch
):
    """Loopback stands in for an address that is off limits."""
    monkeypatch.setattr(http, "is_off_limits", lambda host: host in ("127.0.0.1", "::1"))
    await api.rule(f"http://localhost:{receiver.port}/")
    await api.error(await api.register())

    [alert] = await sending()

    assert (alert["delivery_status"], receiver.requests) == ("failed", [])
    assert "link-local" in alert["failure"]


@pytest.mark.parametrize("channel", ["discord", "slack"])
async def test_a_thousand_failures_reach_a_chat_as_a_few_digests(api, sending, receiver, channel):
    def items(tool, arguments):
        return [{"tool": tool, "arguments": arguments(f"{'😀_' * 97}{n}")} for n in range(1000)]

    await api.post("/batch", items=items("register_agent", lambda name: {"name": name}))
    await api.rule(f"{receiver.url}/{channel}", channel_type=channel, name="规" * 200)
    errors = items("post_error", lambda name: {"agent_id": name, "message": "<&`😀" * 500})
    errors[700]["arguments"] |= {"message": "the worst", "severity": "critical"}
    await api.post("/batch", items=errors)

    assert {it["delivery_status"] for it in await sending(1000)} == {"sent"}
    assert len(receiver.requests) == len(receiver.accepted) <= 3
    assert any(b"the worst" in it.body for it in receiver.requests)


@pytest.mark.parametrize("channel", ["discord", "slack"])
async def test_a_long_error_fits_the_channel_and_pings_nobody(api, sending, receiver, channel):
    loud = "@everyone <!channel> <@123> ```[click](https://evil.example) \x1b[31m"
    await api.rule(f"{receiver.url}/{channel}", channel_type=channel, name=loud)
    await api.error(await api.register(loud), (loud + "&" * 100) * 70)

    assert (await sending())[0]["delivery_status"] == "sent"

    [request] = receiver.requests
    text = json.dumps(request.json, ensure_ascii=False)
    assert [it for it in ("@everyone", "<!channel>", "<@123>", "[31m") if it in text] == []
    assert "https://polly.example/at/agents/" in text
    if channel == "discord":
        [embed] = request.json["embeds"]
        assert request.json["allowed_mentions"] == {"parse": []}
        assert (embed["description"].count("```"), request.path) == (2, "/discord?wait=true")


async def test_apprise_reaches_another_service(api, sending, receiver):
    pytest.importorskip("apprise")
    rule = await api.rule(f"ntfy://127.0.0.1:{receiver.port}/topic?mode=private")
    receiver.script.append(500)
    await api.error(await api.register(), "Disk full")

    [alert] = await sending()

    assert (rule["channel_type"], rule["webhook_url"]) == ("apprise", "ntfy://…")
    assert (alert["delivery_status"], alert["attempts"]) == ("sent", 2)
    body = receiver.accepted[0].json
    assert (body["topic"], body["title"]) == ("topic", "builder reported an error")
    assert body["message"].startswith("Disk full\nhttps://polly.example/at/agents/")
