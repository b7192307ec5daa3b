"""Alerts from the real server, through kills, restarts and rebuilds."""

import signal

import pytest

from tests.support.admin import Admin
from tests.support.receiver import HANG, Receiver
from tests.support.waiting import wait_until


@pytest.fixture
def admin(home):
    made = Admin(home, MCPOLLY_LOG_LEVEL="debug")
    made.call("/agents/register", name="a")
    return made


def test_kills_lose_no_alert_and_a_rebuild_sends_none(admin, home, receiver):
    url = f"{receiver.url}/s3cret-path"
    admin.call("/alerts", name="r", condition="agent_error", webhook_url=url, silence_minutes=0)
    receiver.script.append(HANG)
    admin.call("/errors", agent_id="a", message="in flight")
    wait_until(lambda: receiver.requests)
    for number in range(3):
        # Killed as the reply arrives, which is often before the rule has seen the event.
        admin.call("/errors", agent_id="a", message=str(number))
        admin.server.stop(signal.SIGKILL)
        admin.start()
    wait_until(lambda: len(admin.history("sent")) == 4)

    history, sent = admin.call("/alerts/history"), len(receiver.requests)
    pairs = {(it.headers["webhook-id"], it.json["message"]) for it in receiver.requests}
    assert pairs == {(it["id"], it["message"]) for it in history}
    assert {it.json["message"] for it in receiver.accepted} == {"in flight", "0", "1", "2"}

    home.run("projections", "rebuild")
    admin.server.stop()
    admin.start()
    assert admin.call("/alerts/history") == history
    admin.call("/errors", agent_id="a", message="last")
    wait_until(lambda: len(admin.history("sent")) == 5)
    assert [it.json["message"] for it in receiver.requests[sent:]] == ["last"]


def test_retry_after_outlasts_a_restart_and_the_url_shows_nowhere(admin, home, receiver):
    with Receiver() as away:
        pass
    receiver.script += [(429, {"Retry-After": 3}, ""), (400, {}, f"{receiver.url}/s3cret")]
    for it in (away, receiver):
        admin.call("/alerts", name="r", condition="agent_error", webhook_url=f"{it.url}/s3cret")
    admin.call("/errors", agent_id="a", message="boom")
    wait_until(lambda: all(it["last_delivery"] for it in admin.call("/alerts")))

    assert admin.server.stop() == 0
    admin.start()

    wait_until(lambda: admin.history("failed"))
    assert receiver.requests[1].time - receiver.requests[0].time >= 3
    logs = "".join(it.log.read_text() for it in home.servers)
    assert "400 Bad Request" in logs
    assert "s3cret" not in logs + admin.replies + home.run("export").stdout


def test_the_settings_say_when_agents_are_silent_and_stops_expire(home, receiver):
    admin = Admin(home, MCPOLLY_SILENT_AFTER_SECONDS="1", STOP_TIMEOUT_SECONDS="1")
    rule = {"condition": "agent_offline", "silence_minutes": 0}
    admin.call("/alerts", name="r", webhook_url=receiver.url, **rule)
    for name in ("quiet", "deaf"):
        admin.call("/agents/register", name=name)
        admin.call("/status", agent_id=name, state="running")
    admin.call("/agents/deaf/stop", reason="enough")

    wait_until(lambda: len(receiver.accepted) == 2)

    assert {it.json["message"] for it in receiver.accepted} == {
        "quiet has gone silent",
        "deaf did not stop when asked",
    }
    assert receiver.accepted[0].json["url"].startswith(f"{admin.server.url}/agents/")


def test_receiver_gets_each_error_and_unpriced_model_once_across_a_kill(admin, home, receiver):
    admin.call("/alerts", name="errors", condition="agent_error", webhook_url=receiver.url)
    admin.call(
        "/alerts", name="budget", condition="cost_exceeded", limit_usd=1, webhook_url=receiver.url
    )

    def report_failures():
        for message in ("lint failed", "production database dropped") * 2:
            admin.call("/errors", agent_id="a", message=message)
            admin.call("/usage", agent_id="a", model="in-house-70b", input_tokens=550_000_000)

    report_failures()
    wait_until(lambda: len(admin.history("sent")) == 3)
    admin.server.stop(signal.SIGKILL)
    home.run("projections", "rebuild")
    admin.start()
    report_failures()
    admin.call("/usage", agent_id="a", cost_usd=2)
    wait_until(lambda: len(admin.history("sent")) >= 4)

    bodies = [request.json for request in receiver.requests]
    conditions = [body["condition"] for body in bodies]
    assert conditions == ["agent_error", "budget_unenforceable", "agent_error", "cost_exceeded"]
    assert "'in-house-70b'" in bodies[1]["message"]
    assert bodies[2]["message"] == "production database dropped"
