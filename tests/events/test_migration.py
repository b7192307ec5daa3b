import asyncio

import pytest

from mcpolly.events import schema
from mcpolly.events.log import open_log
from mcpolly.events.refusals import Unavailable
from mcpolly.events.sqlite.backups import backups_of
from mcpolly.handlers.recorder import open_recorder
from tests.support.sql import run_sql, tables_in

STATE = "SELECT format, (SELECT count(*) FROM sqlite_schema WHERE name = 'added') FROM log"


async def opens(place):
    async with open_log(place, create=True) as log:
        return log.id


@pytest.mark.sqlite
async def test_a_migration_backs_up_first_and_is_all_or_nothing(database, monkeypatch):
    async def start(*scripts):
        monkeypatch.setattr(schema, "MIGRATIONS", [schema.MIGRATIONS[0], *scripts])
        await opens(database)

    await start()
    assert backups_of(database) == []
    with pytest.raises(Exception, match="syntax"):
        await start("CREATE TABLE added (it); not sql")
    assert run_sql(database, STATE) == [(1, 0)]

    await start("CREATE TABLE added (it)")

    assert run_sql(database, STATE) == [(2, 1)]
    assert run_sql(backups_of(database, "migration")[-1], STATE) == [(1, 0)]


async def test_a_database_from_a_newer_release_is_refused(database):
    await opens(database)
    run_sql(database, "UPDATE log SET format = 99")
    with pytest.raises(Unavailable, match="format 99, from a newer MCPolly"):
        await opens(database)


async def test_a_migration_runs_once_and_keeps_the_log(database, monkeypatch):
    log_id = await opens(database)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE added (x TEXT)"])

    assert [await opens(database), await opens(database)] == [log_id, log_id]
    assert run_sql(database, "SELECT format FROM log") == [(len(schema.MIGRATIONS),)]


async def test_a_failed_migration_changes_nothing(database, monkeypatch):
    await opens(database)
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE added (x TEXT); oops"]
    )

    with pytest.raises(Exception, match="oops"):
        await opens(database)
    assert "added" not in tables_in(database)


async def test_several_first_opens_at_once_make_one_log(database):
    async def log_id():
        async with open_recorder(database, create=True) as recorder:
            return recorder.log.id

    assert len(set(await asyncio.gather(*(log_id() for _ in range(4))))) == 1
