"""Backup, restore, erase, checkpoint and doctor, as an admin runs them."""

import asyncio
import json
import stat
import threading
from itertools import takewhile
from pathlib import Path
from urllib.error import HTTPError

import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.reports import post_error
from tests.support.admin import Admin
from tests.support.receiver import HANG
from tests.support.sql import run_sql, stored_bytes
from tests.support.waiting import wait_until


@pytest.fixture
def admin(home):
    home.env["MCPOLLY_EMBEDDING_MODEL"] = "none"
    made = Admin(home)
    made.call("/agents/register", name="a")
    return made


def events(home, *options):
    return [json.loads(it) for it in home.run("export", *options).stdout.splitlines()]


def test_a_backup_under_load_restores_to_the_same_log_keys_and_signature(admin, home):
    acknowledged, done = [], threading.Event()

    def load():
        while not done.is_set():
            acknowledged.append(admin.call("/status", agent_id="a", state="running", message="m"))

    writer = threading.Thread(target=load)
    writer.start()
    wait_until(lambda: len(acknowledged) > 20)
    before = len(acknowledged)
    backup = Path(home.run("backup").stdout.strip())
    done.set()
    writer.join()
    first, *original, _ = events(home)
    admin.server.stop()

    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    home.run("verify", backup)
    home.run("restore", backup, "--database", "new.db")

    header, *restored = events(home, "--database", "new.db")
    restored = list(takewhile(lambda event: event["stream"] != "log", restored))
    assert len(restored) > before
    assert (header, restored) == (first, original[: len(restored)])
    home.run("projections", "check", "--database", "new.db")
    assert Admin(home, admin.key, MCPOLLY_DATABASE_URL="new.db").call("/agents/a")["name"] == "a"


def test_restoring_over_a_newer_log_keeps_it_and_its_erasures_and_revocations(
    admin, home, receiver
):
    leaked = admin.call("/keys", label="leaked")
    receiver.script.append(HANG)
    admin.call("/alerts", name="r", condition="agent_error", webhook_url=receiver.url)
    admin.call("/errors", agent_id="a", message="zqxjplanted")
    wait_until(lambda: receiver.requests)
    home.run("backup", "b.db")
    home.run("keys", "revoke", leaked["id"])
    assert "cannot be undone" in home.run("erase", 5, "--reason", "r", expect=1).stdout
    assert "text of 1 event" in home.run("erase", 5, "--reason", "r", "--yes").stdout
    assert b"qxjplant" not in stored_bytes(home.database)
    admin.call("/agents/register", name="later")

    assert "--force" in home.run("restore", "b.db", expect=1).stderr
    assert "Stop the server" in home.run("restore", "b.db", "--force", expect=1).stderr
    admin.server.stop(9)
    # On a slow machine the first delivery has timed out by now, and has been retried.
    earlier_request_count = len(receiver.requests)
    home.run("restore", "b.db", "--force")

    assert b"qxjplant" not in home.database.read_bytes()
    [kept] = home.folder.glob("mcpolly.db.backups/*-replaced.db")
    assert "later" in home.run("agents", "--database", kept).stdout
    admin.start()
    assert [it["name"] for it in admin.call("/agents")] == ["a"]
    admin.call("/errors", agent_id="a", message="news", severity="critical")
    later_requests = wait_until(lambda: receiver.requests[earlier_request_count:])
    assert [request.json["message"] for request in later_requests] == ["news"]
    admin.key = leaked["key"]
    with pytest.raises(HTTPError, match="401"):
        admin.call("/agents")


def test_what_a_backup_had_yet_to_decide_alerts_nobody(admin, home, receiver):
    for condition in ("agent_error", "agent_offline"):
        admin.call(
            "/alerts", name="r", condition=condition, webhook_url=receiver.url, silence_minutes=0
        )
    admin.call("/status", agent_id="a", state="running")
    admin.call("/agents/register", name="b")
    admin.server.stop()

    async def report_unseen():
        async with open_recorder(home.database) as recorder:
            await post_error(recorder, HOST, {"agent_id": "b", "message": "old"})

    asyncio.run(report_unseen())
    home.run("backup", "b.db")
    home.run("restore", "b.db", "--force")
    admin.env["MCPOLLY_SILENT_AFTER_SECONDS"] = "1"
    admin.start()
    wait_until(lambda: admin.call("/agents/a")["current_state"] == "offline")
    admin.call("/errors", agent_id="b", message="news")

    wait_until(lambda: receiver.accepted)
    assert [it["message"] for it in admin.call("/alerts/history")] == ["news"]


def test_restoring_the_wrong_backup_first_undoes_no_erasure_or_revocation(home):
    home.key()
    home.run("backup", "first.db")
    home.run("keys", "create", "--label", "zqxjplanted")
    home.run("backup", "second.db")
    home.run("erase", 2, "--reason", "r", "--yes")
    home.run("keys", "revoke", json.loads(home.run("keys", "list", "--json").stdout)[0]["id"])

    for name in ("first.db", "second.db"):
        home.run("restore", name, "--force")

    key = json.loads(home.run("keys", "list", "--json").stdout)[0]
    assert (key["label"], key["revoked"]) == ("[erased]", True)


def test_a_signing_key_that_a_restore_replaces_is_kept(home):
    home.key()
    home.run("backup", "b.db")
    (home.folder / "new.db.signing-key").write_text("another key")

    home.run("restore", "b.db", "--database", "new.db")

    assert [it.read_text() for it in home.folder.glob("new.db.backups/*")] == ["another key"]


def test_an_export_restores_with_fresh_keys_and_rules_that_wait_for_their_urls(
    admin, home, receiver
):
    admin.call("/errors", agent_id="a", message="old")
    rule = admin.call("/alerts", name="r", condition="agent_error", webhook_url=receiver.url)
    home.run("erase", 3, "--reason", "r", "--yes")
    home.run("export", "-o", "log.jsonl")
    home.run("checkpoint", "-o", "c.json")

    key = home.run("restore", "log.jsonl", "--database", "new.db").stdout.split()[-1]

    home.run("verify", "--checkpoint", "c.json", "--database", "new.db")
    restored = Admin(home, admin.key, MCPOLLY_DATABASE_URL="new.db")
    with pytest.raises(HTTPError, match="401"):
        restored.call("/agents")
    restored.key, path = key, f"/alerts/{rule['id']}"
    assert not restored.call(path)["enabled"]
    with pytest.raises(HTTPError, match="400"):
        restored.call(path, "PUT", enabled=True)
    assert restored.call(path, "PUT", enabled=True, webhook_url=receiver.url)["signing_secret"]
    restored.call("/errors", agent_id="a", message="news")
    assert [it.json["message"] for it in wait_until(lambda: receiver.accepted)] == ["news"]


def test_an_export_by_another_signer_restores_only_when_that_key_is_named(home):
    home.key()
    home.run("export", "-o", "log.jsonl")
    signer = json.loads(home.run("checkpoint").stdout)["public_key"]
    home.run("restore", "log.jsonl", "--force")
    (home.folder / "mcpolly.db.signing-key").unlink()
    home.run("checkpoint")
    restore = "restore", "log.jsonl", "--force"

    assert "not this server's" in home.run(*restore, expect=1).stderr
    assert "64 hex" in home.run(*restore, "--public-key", signer[:8], expect=2).stderr
    assert signer in home.run(*restore, "--public-key", signer.upper()).stdout


def test_what_is_partial_or_tampered_with_restores_nothing(admin, home):
    home.run("export", "--type", "key.created", "-o", "filtered.jsonl")
    home.run("export", "--through", 1, "-o", "range.jsonl")
    home.run("backup", "tampered.db")
    tampering = "DROP TRIGGER events_no_update; UPDATE events SET time = 1 WHERE position = 2"
    run_sql(home.folder / "tampered.db", tampering)
    (home.folder / "cut.db").write_bytes((home.folder / "tampered.db").read_bytes()[:20_000])
    (home.folder / "notes.txt").write_text("words")

    for name, cause in {
        "filtered.jsonl": "Only a whole one",
        "range.jsonl": "Only a whole one",
        "tampered.db": "Position 2",
        "cut.db": "malformed",
        "notes.txt": "not the header",
    }.items():
        assert cause in home.run("restore", name, "--database", "new.db", expect=1).stderr
    assert list(home.folder.glob("new.db*")) == []


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_a_database_that_cannot_be_used_is_replaced_and_kept(home, fault):
    home.key()
    home.run("backup", "b.db")
    if fault == "damaged":
        home.database.write_bytes(b"rubbish" * 999)
    else:
        run_sql(home.database, "UPDATE log SET format = 99")
    home.run("keys", "list", expect=1)

    assert "is kept as" in home.run("restore", "b.db", "--force").stdout
    home.run("keys", "list")


def test_backups_overwrite_nothing_unasked_and_old_ones_are_pruned(home):
    home.key()
    home.run("backup", "b.db")

    assert "--force" in home.run("backup", "b.db", expect=1).stderr
    assert "part of the database" in home.run("backup", "mcpolly.db", "--force", expect=1).stderr
    made = [Path(home.run("backup", "--keep", 2).stdout.strip()) for _ in range(3)]
    assert sorted(made[0].parent.iterdir()) == made[1:]


def test_a_lost_database_is_not_replaced_unasked_and_costs_no_backup(home):
    home.key()
    good = Path(home.run("backup").stdout.strip())
    home.database.unlink()
    assert "`mcpolly restore`" in home.run("serve", "--port", 0, expect=1).stderr

    assert "a new database" in home.run("keys", "create", "--database", "new.db").stderr
    (home.folder / "new.db").rename(home.database)

    assert "are kept: 1" in home.run("backup", "--keep", 1).stderr
    assert "It was another log" in home.run("restore", good, "--force").stdout


def test_an_export_with_another_key_than_the_checkpoint_s_does_not_verify(home):
    home.key()
    home.run("checkpoint", "-o", "c.json")
    (home.folder / "mcpolly.db.signing-key").unlink()
    home.run("export", "-o", "log.jsonl")

    assert "forged" in home.run("verify", "log.jsonl", "--checkpoint", "c.json", expect=1).stderr


def test_a_database_that_went_back_fails_against_a_checkpoint(home):
    home.key()
    home.run("backup", "b.db")
    home.key()
    home.run("checkpoint", "-o", "c.json")
    key = json.loads((home.folder / "c.json").read_text())["public_key"]
    home.run("verify", "--checkpoint", "c.json", "--public-key", key)

    assert "missing" in home.run("verify", "b.db", "--checkpoint", "c.json", expect=1).stderr
    home.run("restore", "b.db", "--force")
    assert "rewritten" in home.run("verify", "--checkpoint", "c.json", expect=1).stderr


def test_doctor_warns_of_each_enabled_rule_that_cannot_work(admin, home):
    admin.call("/agents/register", name="spender")
    admin.call("/usage", agent_id="spender", model="in-house-70b", input_tokens=5)
    budget = {"condition": "cost_exceeded", "limit_usd": 1, "action": "stop"}
    admin.call("/alerts", name="Budget", **budget)
    admin.call("/alerts", name="Disabled", enabled=False, **budget)

    findings = json.loads(home.run("doctor", "--json").stdout)

    [warning] = [finding for finding in findings if finding["subject"] == "alerts"]
    assert warning["detail"].startswith("Rule 'Budget': The budget cannot be enforced")
    assert "cost_usd" in warning["remedy"]


def test_the_doctor_names_each_fault_with_its_remedy(home):
    def faults(expect, **env):
        found = json.loads(home.run("doctor", "--json", expect=expect, env=env).stdout)
        assert all(it["remedy"] for it in found if it["verdict"] != "ok")
        return {it["subject"] for it in found if it["verdict"] != "ok"}

    assert faults(1) == {"database"}
    home.key()
    assert faults(0) == set()
    assert faults(0, MCPOLLY_BIND="0.0.0.0", OLLAMA_URL="127.0.0.1:1") == {"settings", "embedder"}
    run_sql(
        home.database,
        "DROP TABLE stops_1; DROP TRIGGER events_no_update; UPDATE events SET time = 1",
    )
    (home.folder / "mcpolly.db.signing-key").touch(0o600)
    assert faults(1) == {"chain", "projections", "signing key"}
