"""`mcpolly move`, and backups of PostgreSQL."""

import json

import pytest

from mcpolly.events.refusals import Conflict
from mcpolly.events.sqlite import backups
from mcpolly.handlers import moving
from tests.support.admin import Admin
from tests.support.processes import Home
from tests.support.sql import drop_triggers, live_table, run_sql, stored_bytes
from tests.support.waiting import wait_until

NO_MODEL = {"MCPOLLY_EMBEDDING_MODEL": "none"}
HASHES = "SELECT position, hash FROM events ORDER BY position"


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    made = Home(tmp_path / "old")
    yield made
    made.close()


def public_key(home):
    return json.loads(home.run("checkpoint").stdout)["public_key"]


def test_a_move_keeps_hashes_keys_rules_vectors_and_the_signing_key(old, home, database, receiver):
    admin = Admin(old)
    rule = {"condition": "agent_error", "webhook_url": receiver.url, "silence_minutes": 0}
    admin.call("/alerts", name="r", **rule)
    for name in ("kept", "erased"):
        admin.call("/agents/register", name=name)
        admin.call("/errors", agent_id=name, message=f"{name} before")
    admin.call("/erasures", agent_id="erased", reason="Asked for")
    admin.call("/embeddings/index", source_type="prd", source_name="cats", content="Felines purr.")
    wait_until(lambda: len(admin.history("sent")) == 2)
    paths = ("/agents", "/alerts", "/alerts/history", "/errors/groups", "/search?q=before")
    wait_until(lambda: admin.call(paths[-1])["errors"])
    before, signer = list(map(admin.call, paths)), public_key(old)
    assert "Stop the server" in home.run("move", old.database, expect=1).stderr
    admin.server.stop()

    hashes = run_sql(old.database, HASHES)
    home.run("move", old.database)

    assert run_sql(database, HASHES)[: len(hashes)] == hashes
    assert run_sql(database, "SELECT count(*) FROM vectors") == [(1,)]
    moved = Admin(home, admin.key)
    assert list(map(moved.call, paths)) == before
    assert moved.call("/embeddings/search?q=kitten")[0]["search_mode"] == "hybrid"
    moved.call("/errors", agent_id="kept", message="after")
    wait_until(lambda: len(receiver.requests) == 3)
    assert receiver.requests[-1].json["message"] == "after"
    assert public_key(home) == signer
    home.run("verify")
    home.run("projections", "check")


def test_no_command_acts_on_the_file_that_was_moved(old, database):
    old.key()
    there = {"MCPOLLY_DATABASE_URL": f"{database.url}schema={database.schema}"}

    old.run("move", "mcpolly.db", env=there)

    for command in (("erase", 1, "--reason", "r", "-y"), ("serve", "--port", 0)):
        assert "MCPOLLY_DATABASE_URL" in old.run(*command, expect=1).stderr
    [kept] = old.folder.glob("mcpolly.db.backups/*")
    assert backups.enclosed_key(kept) == (old.folder / "mcpolly.db.signing-key").read_bytes()
    assert kept.name in old.run("erase", 1, "--reason", "r", "-y", env=there).stdout


def test_a_move_can_be_repeated_but_never_mixes_two_logs(old, home, database):
    old.key()
    for copy in (old.folder / "a.db", old.folder / "b.db"):
        old.run("backup", copy)
        assert "moved 1 event" in home.run("move", copy).stdout
        assert copy.exists()
    old.key()

    assert "holds a log already" in home.run("move", old.database, expect=1).stderr
    assert "postgresql://" in old.run("move", old.database, expect=2).stderr


async def test_a_file_that_is_written_to_after_its_copy_stays_in_place(old, database, monkeypatch):
    old.key()
    transfer = moving.transfer

    async def with_a_late_write(*arguments):
        await transfer(*arguments)
        old.key()

    monkeypatch.setattr(moving, "transfer", with_a_late_write)

    with pytest.raises(Conflict, match="written to meanwhile"):
        await moving.move(old.database, database)
    assert len(run_sql(old.database, HASHES)) == 2


def test_a_log_that_does_not_verify_is_not_moved(old, home, database):
    old.key()
    run_sql(old.database, "DROP TRIGGER events_no_update; UPDATE events SET actor = 'x'")

    assert "Position 1" in home.run("move", old.database, expect=1).stderr
    assert "There is no log" in home.run("verify", expect=1).stderr


def test_move_takes_no_projection_or_position_past_the_head_from_the_file(old, home, database):
    old.key()
    key_id = json.loads(old.run("keys", "list", "--json").stdout)[0]["id"]
    old.run("reset", "--yes")
    run_sql(
        old.database,
        f"""UPDATE {live_table(old.database, "keys")} SET revoked_at = NULL;
        INSERT INTO reactors VALUES ('alerts', 1000000), ('retention.approved_days', 1);
        INSERT INTO secrets VALUES ('reset/1', x'00', NULL)""",
    )
    event_count = len(run_sql(old.database, HASHES))

    home.run("move", old.database)

    assert run_sql(database, "SELECT id FROM keys WHERE revoked_at IS NOT NULL") == [(key_id,)]
    cursors = dict(run_sql(database, "SELECT name, position FROM reactors"))
    assert cursors == {"alerts": event_count, "history": 0}
    assert run_sql(database, "SELECT id FROM secrets WHERE id LIKE 'reset/%'") == []


def test_move_removes_text_that_a_finished_erasure_covers(old, home, database):
    old.run("keys", "create", "--label", "zqxjplanted")
    [(salt, text)] = run_sql(old.database, "SELECT hex(salt), text FROM texts")
    old.run("erase", 1, "--reason", "r", "--yes")
    drop_triggers(old.database)
    run_sql(old.database, f"DELETE FROM erased; INSERT INTO texts VALUES (1, x'{salt}', '{text}')")

    home.run("move", old.database)

    assert b"zqxjplanted" not in stored_bytes(database)


def test_a_backup_restores_to_either_database(old, home, database):
    admin = Admin(home, **NO_MODEL)
    admin.call("/agents/register", name="kept")
    signer, backup = public_key(home), home.run("backup").stdout.strip()
    admin.server.stop()
    assert "`mcpolly backup`" in home.run("restore", "--force", backup, expect=1).stderr
    run_sql(database, f"DROP SCHEMA {database.schema} CASCADE")
    assert "`mcpolly restore`" in home.run("serve", "--port", 0, expect=1).stderr

    for it in (old, home):
        it.run("restore", backup)

        assert [agent["name"] for agent in Admin(it, admin.key).call("/agents")] == ["kept"]
        assert public_key(it) == signer


def test_a_node_without_the_signing_key_says_so_and_makes_no_other(old, home, database):
    home.key()
    signer = public_key(home)
    old.use(database)

    assert "Copy that file" in old.run("export", expect=1).stderr
    assert "Copy that file" in old.run("doctor", expect=1, env=NO_MODEL).stdout

    old.env["MCPOLLY_DATA_DIR"] = str(home.folder)
    assert public_key(old) == signer
