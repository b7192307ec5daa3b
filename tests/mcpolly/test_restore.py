"""A restore takes from a file only the verified log and what cannot be derived from it."""

import pytest

from mcpolly.events import schema
from mcpolly.events.refusals import Unauthenticated
from mcpolly.handlers.backing_up import back_up
from mcpolly.handlers.erasure import erase
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.keys import create_key, revoke_key
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.reports import post_error, register_agent
from mcpolly.handlers.restoring import restore
from mcpolly.handlers.search import search
from mcpolly.handlers.upkeep import check_projections
from tests.support.sql import drop_triggers, live_table, run_sql

SCHEMA_QUERY = "SELECT type, name, sql FROM sqlite_schema ORDER BY name"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.db"


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup.db"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target.db"


@pytest.fixture
async def leaked_key(source):
    """An agent key in `source`, which also has an admin key and an error at position 4."""
    async with open_recorder(source, create=True) as recorder:
        await create_key(recorder, HOST, {"role": "admin"})
        key = await create_key(recorder, HOST, {"label": "leaked"})
        await register_agent(recorder, HOST, {"name": "builder"})
        await post_error(recorder, HOST, {"agent_id": "builder", "message": "zqxjplanted"})
    return key


async def call_operation(path, operation, **arguments):
    async with open_recorder(path) as recorder:
        return await operation(recorder, HOST, arguments)


async def assert_key_is_revoked(path, key):
    async with open_recorder(path) as recorder:
        with pytest.raises(Unauthenticated, match="revoked"):
            await recorder.keyring.identify("key", key.key)


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE {keys} SET revoked_at = NULL",
        """CREATE TABLE forged AS SELECT * FROM keys; UPDATE forged SET revoked_at = NULL;
        DROP VIEW keys; CREATE VIEW keys AS SELECT * FROM forged""",
        """CREATE TRIGGER unrevoke AFTER INSERT ON events
        BEGIN UPDATE {keys} SET revoked_at = NULL; END""",
    ],
    ids=["row", "view", "trigger"],
)
async def test_key_stays_revoked_when_backup_projection_is_edited(
    source, backup, target, leaked_key, tampering
):
    await call_operation(source, revoke_key, key_id=leaked_key.id)
    await back_up(source, backup)
    run_sql(backup, tampering.format(keys=live_table(backup, "keys")))

    await restore(backup, target, None, force=False)

    await assert_key_is_revoked(target, leaked_key)
    results = await call_operation(target, check_projections)
    assert [result.difference for result in results if result.difference] == []


@pytest.mark.usefixtures("leaked_key")
async def test_restore_ignores_schema_and_unhashed_rows_of_backup(source, backup, target, tmp_path):
    await back_up(source, backup)
    await restore(backup, expected := tmp_path / "expected.db", None, force=False)
    drop_triggers(backup)
    run_sql(
        backup,
        """CREATE TABLE copied_texts AS SELECT * FROM texts;
        INSERT INTO erased VALUES (4, 9);
        INSERT INTO reactors VALUES ('alerts', 1000000), ('retention.approved_days', 1);
        INSERT INTO embedders VALUES ('model', 1, 1000000);
        INSERT INTO secrets VALUES ('reset/1', x'00', NULL)""",
    )

    await restore(backup, target, None, force=False)

    for query in (SCHEMA_QUERY, "SELECT * FROM reactors", "SELECT id FROM secrets ORDER BY id"):
        assert run_sql(target, query) == run_sql(expected, query)
    assert run_sql(target, "SELECT * FROM erased") == []
    assert run_sql(target, "SELECT position FROM embedders") == [(4,)]


@pytest.mark.usefixtures("leaked_key")
async def test_restore_builds_background_projections(source, backup, target):
    await back_up(source, backup)

    await restore(backup, target, None, force=False)

    assert len((await call_operation(target, search, q="zqxjplanted")).errors) == 1


@pytest.mark.usefixtures("leaked_key")
async def test_backup_with_older_format_is_migrated_and_left_unchanged(source, backup, target):
    await back_up(source, backup)
    original_bytes = backup.read_bytes()
    schema.MIGRATIONS.append("UPDATE secrets SET used_at = 7")
    try:
        await restore(backup, target, None, force=False)
    finally:
        schema.MIGRATIONS.pop()

    assert run_sql(target, "SELECT DISTINCT used_at FROM secrets") == [(7,)]
    assert backup.read_bytes() == original_bytes


async def test_revocation_is_carried_over_when_backup_log_id_is_edited(source, backup, leaked_key):
    await back_up(source, backup)
    await call_operation(source, revoke_key, key_id=leaked_key.id)
    run_sql(backup, "UPDATE log SET id = '00000000-0000-4000-8000-000000000000'")

    await restore(backup, source, None, force=True)

    await assert_key_is_revoked(source, leaked_key)


async def test_revocation_is_carried_over_when_backup_shows_it_as_applied(
    source, backup, leaked_key
):
    await back_up(source, backup)
    await call_operation(source, revoke_key, key_id=leaked_key.id)
    run_sql(backup, f"UPDATE {live_table(backup, 'keys')} SET revoked_at = 1 WHERE role = 'agent'")

    result = await restore(backup, source, None, force=True)

    assert [record.event.type for record in result.carried_over] == ["key.revoked"]


async def test_edited_event_of_replaced_database_is_reported_and_not_carried_over(
    source, backup, leaked_key
):
    await back_up(source, backup)
    await call_operation(source, erase, positions=["2"], reason="A label")
    await call_operation(source, revoke_key, key_id=leaked_key.id)
    drop_triggers(source)
    run_sql(source, """UPDATE events SET data = '{"ranges":[[4,4]]}' WHERE type = 'log.erased'""")

    result = await restore(backup, source, None, force=True)

    assert "zqxjplanted" in str(run_sql(source, "SELECT text FROM texts"))
    assert result.unreadable == [source]
    await assert_key_is_revoked(source, leaked_key)


@pytest.mark.usefixtures("leaked_key")
async def test_restore_over_zero_byte_database_reports_it_as_unreadable(source, backup):
    await back_up(source, backup)
    source.write_bytes(b"")

    result = await restore(backup, source, None, force=False)

    assert (result.events, result.unreadable) == (4, [source])
