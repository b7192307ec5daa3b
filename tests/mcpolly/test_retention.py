"""Retention and the erasure preview, with the real server and commands."""

import asyncio
import json
from pathlib import Path

from mcpolly.events.times import DAY, system_clock
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.reports import post_status, register_agent
from tests.support.sql import run_sql, stored_bytes
from tests.support.waiting import wait_until


async def record_statuses(database, ages_in_days):
    for message, age in ages_in_days.items():
        time = system_clock() - age * DAY
        async with open_recorder(database, create=True, clock=lambda time=time: time) as recorder:
            await register_agent(recorder, HOST, {"name": "builder"})
            arguments = {"agent_id": "builder", "state": "running", "message": message}
            await post_status(recorder, HOST, arguments)


def list_event_types(database):
    return {event_type for (event_type,) in run_sql(database, "SELECT type FROM events")}


def test_first_pass_over_an_existing_log_waits_for_confirmation(home, database):
    ages_in_days = {"zqx-expired": 100, "zqx-before": 0, "zqx-slow": 365, "zqx-after": 0}
    asyncio.run(record_statuses(database, ages_in_days))

    server = home.serve(env={"MCPOLLY_RETENTION_DAYS": "90"})

    wait_until(
        lambda: "is waiting" in server.log.read_text() or "log.erased" in list_event_types(database)
    )
    assert "log.erased" not in list_event_types(database)
    assert "text of 1 event recorded before" in home.run("retention", "status").stdout
    # The tests' PostgreSQL has fsync off, which `doctor` reports as a failure.
    doctor_status = 0 if isinstance(database, Path) else 1
    assert "mcpolly retention status" in home.run("doctor", expect=doctor_status).stdout

    home.run("retention", "confirm")

    wait_until(lambda: "retention erased text" in server.log.read_text())
    stored = stored_bytes(database)
    assert [text for text in ages_in_days if text.encode() not in stored] == ["zqx-expired"]
    assert json.loads(home.run("retention", "status", "--json").stdout) == {
        "days": 90,
        "pending": None,
    }
    assert "No retention pass" in home.run("retention", "confirm", expect=1).stderr


def test_erase_prints_the_preview_before_it_asks(home, database):
    asyncio.run(record_statuses(database, {"A customer's address": 0}))

    output = home.run("erase", "1-2", "--reason", "r", expect=1).stdout

    assert "agent.status_posted  builder  A customer's address\n" in output
    assert "Erase the text of 2 events?" in output
    assert "log.erased" not in list_event_types(database)
