import asyncio
import json
from pathlib import Path

import apsw
import asyncpg
import pytest

from mcpolly.events.event import EVENT_TYPES, Event, Text, decode, event
from mcpolly.events.refusals import Unavailable
from mcpolly.events.selection import EVERYTHING
from tests.support.sql import on_sqlite, run_sql

SAMPLES = Path(__file__).parents[2] / "fixtures" / "events.jsonl"
COPY = "SELECT {}, time, stream, type, version, actor, data, text_hash, hash FROM events LIMIT 1"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET data = '{}'",
        "DELETE FROM events",
        on_sqlite(f"INSERT OR REPLACE INTO events {COPY.format(1)}"),
        f"INSERT INTO events {COPY.format(0)}",
        "INSERT INTO events SELECT * FROM events WHERE TRUE "
        "ON CONFLICT (position) DO UPDATE SET time = 1",
        f"INSERT INTO events {COPY.format(9)}",
        "UPDATE texts SET text = '{}'",
        "UPDATE texts SET text = NULL, salt = NULL",
        "DELETE FROM texts",
        on_sqlite("INSERT OR REPLACE INTO texts VALUES (1, x'00', '{}')"),
        "INSERT INTO texts SELECT 0, salt, text FROM texts",
    ],
)
async def test_the_database_refuses_to_change_history(api, database, statement):
    with pytest.raises((apsw.ConstraintError, asyncpg.RaiseError)):
        run_sql(database, statement)


@pytest.mark.sqlite
async def test_a_commit_is_synced_and_deleted_bytes_are_overwritten(recorder):
    async def pragmas(batch):
        names = ("journal_mode", "synchronous", "secure_delete")
        return [(await batch.sql.fetch(f"PRAGMA {name}"))[0][0] for name in names]

    assert await recorder.writer.run(pragmas) == ["wal", 2, 1]


async def test_a_small_step_back_of_the_clock_does_not_reorder_a_timeline(api, clock):
    agent = await api.register()
    await api.status(agent, message="first")
    clock.advance(-5)
    await api.status(agent, message="second")

    assert [it["message"] for it in await api.get(f"/agents/{agent}/activity")] == [
        "second",
        "first",
    ]


async def test_a_clock_that_was_far_ahead_is_believed_again_once_it_is_set_right(api, clock):
    agent = await api.register()
    clock.advance(365 * 86400)
    await api.status(agent, "running")
    clock.advance(-365 * 86400 + 1)
    await api.status(agent, "completed")

    found = await api.get(f"/agents/{agent}")
    assert found["current_state"] == "completed"
    assert found["last_update_at"] == "2027-01-02T03:00:01.000000Z"


async def test_a_page_of_large_events_is_short(api, recorder):
    agent = await api.register()
    for _ in range(20):
        await api.post("/errors", agent_id=agent, message="x", stack_trace="line\n" * 50_000)

    pages = [page async for page in recorder.log.pages(0, None, EVERYTHING)]

    assert [it.position for page in pages for it in page] == list(range(1, 23))
    assert max(sum(len(it.text) for it in page) for page in pages) <= 2 * 1024 * 1024
    assert len(await api.get("/events", limit=22)) == 22


def test_every_version_of_every_event_has_a_frozen_sample_that_still_reads():
    samples = [json.loads(line) for line in SAMPLES.read_text().splitlines()]
    for it in samples:
        read = decode(it["type"], it["version"], json.dumps(it["data"]), json.dumps(it["text"]))
        if it["version"] == read.version:
            assert read.values(read.fact_fields) == it["data"]
            assert read.values(read.text_fields) == it["text"]

    declared = {(name, v + 1) for name, cls in EVENT_TYPES.items() for v in range(cls.version)}
    assert {(it["type"], it["version"]) for it in samples} == declared


def test_an_old_version_is_upcast_and_a_newer_one_is_refused(monkeypatch):
    monkeypatch.setitem(EVENT_TYPES, "test.timed", None)

    @event("test.timed", version=3)
    class Timed(Event):
        micros: int
        note: Text = None

        @classmethod
        def upcast(cls, version, fields):
            old, new = {1: ("seconds", "millis"), 2: ("millis", "micros")}[version]
            fields[new] = fields.pop(old) * 1000
            return fields

    assert decode("test.timed", 1, '{"seconds":2}', '{"note":"n"}') == Timed(
        micros=2_000_000, note="n"
    )
    with pytest.raises(Unavailable, match="newer MCPolly"):
        decode("test.timed", 4, "{}", None)


async def test_a_reply_with_too_much_text_is_refused_with_the_remedy(api):
    error = {"agent_id": await api.register(), "message": "x", "stack_trace": "line\n" * 50_000}
    for _ in range(2):
        await api.post("/batch", items=[{"tool": "post_error", "arguments": error}] * 35)

    for path in ("/errors", "/events"):
        assert "smaller limit" in (await api.get(path, 413, limit=100))["error"]


@pytest.mark.sqlite
async def test_the_wal_stays_short_though_some_reader_is_always_at_work(
    api, recorder, database, monkeypatch
):
    monkeypatch.setattr("mcpolly.events.sqlite.database._LONGEST_WAL", 1 << 20)
    monkeypatch.setattr("mcpolly.events.sqlite.database._WAL_STEP", 1 << 18)
    agent, sizes = await api.register(), []

    async def read():
        while True:
            async with recorder.log.database.snapshot() as view:
                await view.fetch("SELECT count(*) FROM events")
                await asyncio.sleep(0.01)

    readers = [recorder.start(read()) for _ in range(2)]
    for _ in range(100):
        await api.error(agent, stack_trace="line\n" * 20_000)
        sizes.append(Path(f"{database}-wal").stat().st_size)

    assert not any(it.done() for it in readers)
    assert max(sizes) < 4 << 20
