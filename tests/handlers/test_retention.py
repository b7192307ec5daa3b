import pytest
from structlog.testing import capture_logs

from mcpolly.events.times import DAY, rfc3339
from mcpolly.events.verify import verify_log
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import ITSELF
from mcpolly.handlers.retention_reactor import RetentionReactor, run_erasure_loop
from tests.support.waiting import async_wait_until

HOUR_SECONDS, DAY_SECONDS, YEAR_SECONDS = 3600, 86_400, 365 * 86_400


class Server:
    """Runs the retention reactor one check at a time, on the tests' clock."""

    def __init__(self, api, recorder, clock):
        self.api, self.clock, self.context = api, clock, Context(recorder, ITSELF)

    async def start(self, days=90):
        self.reactor = RetentionReactor(self.context, days)
        await self.reactor.run_check()

    async def run_for(self, hours):
        for _ in range(hours):
            await self.jump_clock(HOUR_SECONDS)

    async def jump_clock(self, seconds):
        self.clock.advance(seconds)
        await self.reactor.run_check()

    async def confirm_pass(self):
        await self.api.post("/retention/confirm")
        await self.reactor.run_check()

    async def skip_days(self, day_count):
        await self.jump_clock(day_count * DAY_SECONDS)
        if await self.get_pending():
            await self.confirm_pass()

    async def post_statuses(self, message, count=1, clock_offset_seconds=0):
        self.clock.advance(clock_offset_seconds)
        arguments = {"agent_id": "builder", "state": "running", "message": message}
        await self.api.post(
            "/batch", items=[{"tool": "post_status", "arguments": arguments}] * count
        )
        self.clock.advance(-clock_offset_seconds)

    async def list_messages(self):
        events = await self.api.get("/events", type="agent.status_posted", limit=1000)
        return [event["text"]["message"] for event in events if event["text"]]

    async def get_pending(self):
        return (await self.api.get("/retention"))["pending"]


@pytest.fixture
async def server(api, recorder, clock):
    await api.register("builder")
    return Server(api, recorder, clock)


@pytest.fixture
async def running_server(server):
    """It has run with a period of 90 days for 30 days, and has an old and a new status."""
    await server.start()
    await server.post_statuses("30 days old")
    await server.skip_days(30)
    await server.post_statuses("new")
    return server


async def test_retention_that_was_never_on_writes_nothing(api, server):
    await server.start(None)

    assert await api.head() == 2
    assert await api.get("/retention") == {"days": None, "pending": None}


async def test_steady_clock_expires_text_every_hour_and_logs_it_without_announcing(api, server):
    await server.start(1)
    await server.post_statuses("text", 3)
    await server.run_for(23)
    assert len(await server.list_messages()) == 3

    with capture_logs() as lines:
        await server.run_for(2)

    assert await server.list_messages() == []
    assert [(line["event"], line["event_count"]) for line in lines] == [
        ("retention erased text", 3)
    ]
    assert await api.get("/events", type="retention.pass_announced") == []


async def test_events_under_a_slow_clock_erase_nothing_and_expire_with_their_neighbours(server):
    await server.start()
    await server.post_statuses("before", 100)
    await server.post_statuses("slow", 20, -YEAR_SECONDS)
    await server.post_statuses("after", 100)

    await server.start()
    assert (len(await server.list_messages()), await server.get_pending()) == (220, None)
    await server.skip_days(89)
    assert len(await server.list_messages()) == 220
    await server.skip_days(2)
    assert await server.list_messages() == []


@pytest.mark.parametrize("offsets_in_days", [[-365], [-20_000, -200], [-100, -365]])
async def test_event_under_a_slow_clock_outlives_the_older_event_before_it(
    server, offsets_in_days, monkeypatch
):
    monkeypatch.setattr("mcpolly.events.expiry._WINDOW_SIZE", 2)
    await server.post_statuses("old")
    server.clock.advance(89 * DAY_SECONDS)
    for offset in offsets_in_days:
        await server.post_statuses("slow", 1, offset * DAY_SECONDS)
    await server.start()

    await server.skip_days(2)
    assert await server.list_messages() == ["slow"] * len(offsets_in_days)
    await server.skip_days(87)
    assert await server.list_messages() == ["slow"] * len(offsets_in_days)
    await server.skip_days(2)
    assert await server.list_messages() == []


async def test_events_under_a_fast_clock_do_not_delay_the_events_after_them(server):
    await server.post_statuses("fast", 20, YEAR_SECONDS)
    await server.post_statuses("correct")
    await server.start()
    await server.skip_days(60)
    await server.post_statuses("recent")

    await server.skip_days(31)

    assert await server.list_messages() == ["recent"]


async def test_observed_jump_shorter_than_the_period_does_not_delay_later_events(server):
    await server.start(10)
    await server.jump_clock(5 * DAY_SECONDS)
    await server.post_statuses("fast")
    await server.jump_clock(-5 * DAY_SECONDS)
    await server.post_statuses("correct")
    await server.run_for(1)

    await server.run_for(11 * 24)

    assert await server.list_messages() == []


@pytest.mark.parametrize("is_restarted", [True, False])
async def test_clock_jump_is_announced_and_waits_a_day(api, running_server, clock, is_restarted):
    server = running_server
    clock.advance(YEAR_SECONDS)

    with capture_logs() as lines:
        await (server.start() if is_restarted else server.jump_clock(0))

    assert len(await server.list_messages()) == 2
    pending = await server.get_pending()
    assert (pending["cause"], pending["event_count"]) == ("clock_jump", 2)
    assert pending["cutoff"][:19] == rfc3339(clock.now - 90 * DAY)[:19]
    assert pending["runs_at"][:19] == rfc3339(clock.now + DAY)[:19]
    assert [(line["log_level"], line["event_count"]) for line in lines] == [("warning", 2)]
    assert (await api.get("/server/info"))["retention"] == {"days": 90, "pending": pending}
    await server.run_for(23)
    assert len(await server.list_messages()) == 2
    await server.run_for(2)
    assert (await server.list_messages(), await server.get_pending()) == ([], None)
    await verify_log(server.context.log)


async def test_wait_survives_restarts_and_further_jumps_do_not_shorten_it(api, running_server):
    server = running_server
    await server.jump_clock(YEAR_SECONDS)
    await server.run_for(12)

    for seconds in (25 * HOUR_SECONDS, YEAR_SECONDS):
        server.clock.advance(seconds)
        await server.start()
    await server.run_for(11)

    assert len(await server.list_messages()) == 2
    await server.run_for(2)
    assert await server.list_messages() == []
    assert len(await api.get("/events", type="retention.pass_announced")) == 1


@pytest.mark.parametrize("days", [1, 90])
async def test_wait_ends_after_a_day_on_a_server_that_is_off_every_night(server, days):
    await server.start(days)
    await server.post_statuses("text")
    await server.jump_clock(100 * DAY_SECONDS)
    await server.run_for(8)
    assert await server.list_messages() == ["text"]

    server.clock.advance(17 * HOUR_SECONDS)
    await server.start(days)

    assert await server.list_messages() == []


async def test_nightly_downtime_during_a_wait_does_not_cause_another_wait(api, server):
    await server.start(10)
    for _ in range(3):
        await server.post_statuses("text")
        await server.jump_clock(20 * HOUR_SECONDS)
    await server.jump_clock(8 * DAY_SECONDS)

    for _ in range(4):
        await server.run_for(8)
        await server.jump_clock(16 * HOUR_SECONDS)

    assert await server.list_messages() == []
    assert len(await api.get("/events", type="retention.pass_announced")) == 1


async def test_jump_during_a_wait_is_not_approved_with_the_announced_pass(server):
    await server.start(1)
    await server.post_statuses("old")
    await server.jump_clock(2 * DAY_SECONDS)
    await server.post_statuses("new")
    await server.run_for(2)

    await server.jump_clock(23 * HOUR_SECONDS)

    assert await server.list_messages() == ["new"]
    assert (await server.get_pending())["cause"] == "clock_jump"


async def test_clock_corrected_while_retention_was_off_expires_nothing(running_server):
    server = running_server
    await server.jump_clock(-YEAR_SECONDS)
    await server.start(None)
    server.clock.advance(YEAR_SECONDS)

    await server.start()
    await server.run_for(25)

    assert await server.list_messages() == ["30 days old", "new"]


@pytest.mark.parametrize("is_confirmed", [True, False])
async def test_correcting_the_clock_cancels_the_pass(api, running_server, is_confirmed):
    server = running_server
    await server.jump_clock(YEAR_SECONDS)
    if is_confirmed:
        await api.post("/retention/confirm")

    server.clock.advance(-YEAR_SECONDS)
    await server.start()
    await server.run_for(25)

    assert (len(await server.list_messages()), await server.get_pending()) == (2, None)
    [closed] = await api.get("/events", type="retention.pass_closed")
    assert closed["data"]["outcome"] == "cancelled"


@pytest.mark.parametrize("corrected_days", [90, None])
async def test_shorter_period_is_announced_and_correcting_it_cancels_the_pass(
    api, running_server, corrected_days
):
    server = running_server
    await server.start(9)
    assert len(await server.list_messages()) == 2
    pending = await server.get_pending()
    assert (pending["cause"], pending["event_count"]) == ("shorter_period", 1)

    await server.start(corrected_days)
    await server.run_for(25)

    assert await api.get("/retention") == {"days": corrected_days, "pending": None}
    assert len(await server.list_messages()) == 2


async def test_shorter_period_with_nothing_expired_yet_announces_its_first_pass(server):
    await server.start()
    await server.post_statuses("text")
    await server.start(1)
    assert await server.get_pending() is None

    await server.run_for(26)

    assert (await server.get_pending())["cause"] == "shorter_period"
    assert await server.list_messages() == ["text"]


async def test_turning_retention_off_and_on_announces_the_first_pass(running_server):
    await running_server.start(None)
    running_server.clock.advance(70 * DAY_SECONDS)

    await running_server.start()

    assert (await running_server.get_pending())["cause"] == "first_pass"


async def test_confirmation_does_not_cover_a_later_jump(api, running_server):
    server = running_server
    await server.jump_clock(70 * DAY_SECONDS)
    first = await server.get_pending()
    await server.jump_clock(YEAR_SECONDS)

    await server.confirm_pass()

    assert await server.list_messages() == ["new"]
    second = await server.get_pending()
    assert (first["event_count"], second["event_count"]) == (1, 1)
    refusal = await api.post("/retention/confirm", 409, cutoff=first["cutoff"])
    assert second["cutoff"] in refusal["error"]
    await api.post("/retention/confirm", cutoff=second["cutoff"])


async def test_confirmation_does_not_cover_an_even_shorter_period(api, running_server):
    await running_server.start(20)
    await api.post("/retention/confirm")

    await running_server.start(2)

    assert len(await running_server.list_messages()) == 2
    assert (await running_server.get_pending())["cause"] == "shorter_period"


async def test_confirmation_wakes_the_reactor(api, recorder, server, clock, monkeypatch):
    monkeypatch.setattr("mcpolly.handlers.retention_reactor.POLL_INTERVAL_SECONDS", 3600)
    await server.post_statuses("text")
    clock.advance(YEAR_SECONDS)
    recorder.start(run_erasure_loop(server.context, 90))
    await async_wait_until(server.get_pending)

    assert (await api.post("/retention/confirm"))["event_count"] == 1

    await async_wait_until(lambda: api.get("/events", type="log.erasure_finished"))
    assert await server.list_messages() == []


async def test_retention_operations_reject_invalid_requests(api):
    assert "No retention pass" in (await api.post("/retention/confirm", 409))["error"]
    await api.post("/retention/confirm", 400, days=9)
    await api.get("/retention", 400, days=9)
    auditor = await api.as_role("auditor")
    await auditor.get("/retention", 403)
    await auditor.post("/retention/confirm", 403)
