import json
from hashlib import sha256
from pathlib import Path
from urllib.error import HTTPError

import pytest

from tests.support.admin import Admin
from tests.support.sql import run_sql
from tests.support.waiting import wait_until

SCRIPT = Path(__file__).parents[2] / "fixtures" / "rust.sql"


@pytest.fixture
def old(home, receiver):
    script = SCRIPT.read_text().replace("@URL@", receiver.url)
    for key in ("old", "revoked"):
        script = script.replace(f"@{key.upper()}@", sha256(f"mcp_{key}".encode()).hexdigest())
    run_sql(home.folder / "old.db", script)
    home.env["MCPOLLY_EMBEDDING_MODEL"] = "none"
    return home.folder / "old.db"


def test_everything_is_imported_with_its_ids_and_times(home, old):
    before, result = old.read_bytes(), home.run("import", old)
    admin = Admin(home, result.stdout.split()[-1])

    assert old.read_bytes() == before
    assert [it in result.stderr for it in ("'Broken'", "'busy'", "deleted agent gone")] == [
        True
    ] * 3
    assert admin.call("/agents/gone/activity")[0]["message"] == "[busy] No such agent or state"
    agents = {it["id"]: it for it in admin.call("/agents")}
    assert {id_: it["current_state"] for id_, it in agents.items()} == {
        "a1": "completed",
        "a2": "running",
        "a3": "paused",
        "gone": "offline",
    }
    assert [
        agents["a1"][it] for it in ("registered_at", "last_update_at", "last_error_message")
    ] == [
        "2026-03-01T10:00:00.000000Z",
        "2026-03-01T10:09:00.000000Z",
        "HTTP 503",
    ]
    activity = admin.call("/agents/a1/activity")
    assert [(it["id"], it["severity"]) for it in activity] == [
        ("s3", "completed"),
        ("e1", "critical"),
        ("t1", "success"),
        ("s1", "running"),
    ]
    assert admin.call("/agents/a1?at=2026-03-01T10:04Z")["current_state"] == "error"
    stop = admin.call("/agents/a2/stop")
    assert (stop["id"], stop["status"], stop["resolved_at"][11:16]) == ("p1", "cancelled", "10:06")
    rules = [(it["id"], it["channel_type"], it["enabled"]) for it in admin.call("/alerts")]
    assert rules == [("r3", "discord", False), ("r2", "slack", True), ("r1", "generic", True)]
    history = [
        (it["id"], it["delivery_status"], it["message"]) for it in admin.call("/alerts/history")
    ]
    assert history == [("h2", "failed", "Boom"), ("h1", "sent", "Compiling")]
    assert admin.call("/alerts/history/h1")["rule_name"] == "Everything"
    [hit] = admin.call("/embeddings/search?q=money")
    assert (hit["source_name"], hit["heading"]) == ("shop/checkout", "Checkout > Refunds")
    assert "s3cret" not in home.run("export").stdout + admin.replies
    home.run("projections", "check")
    home.run("verify")


def test_old_keys_report_but_do_not_administer_and_only_news_alerts(home, old, receiver):
    home.run("import", old)
    agent = Admin(home, "mcp_old", MCPOLLY_SILENT_AFTER_SECONDS="1")
    wait_until(lambda: agent.call("/agents/a2")["current_state"] == "offline")

    agent.call("/status", agent_id="a1", state="completed", message="News")

    wait_until(lambda: receiver.requests)
    assert [it.json["message"] for it in receiver.requests] == ["News"]
    assert run_sql(home.database, "SELECT count(*) FROM events WHERE type = 'alert.fired'") == [
        (1,)
    ]
    with pytest.raises(HTTPError, match="403"):
        agent.call("/keys")
    agent.key = "mcp_revoked"
    with pytest.raises(HTTPError, match="401"):
        agent.call("/agents")


def test_a_repeat_adds_nothing_and_another_source_is_refused(home, old):
    home.key()
    home.run("import", old)
    log = home.run("verify").stdout

    assert "Nothing was added" in home.run("import", old).stdout
    run_sql(old, "DELETE FROM errors")
    assert "earlier state" in home.run("import", old, expect=1).stderr
    assert home.run("verify").stdout == log


def test_a_log_with_other_agents_or_in_use_is_refused(home, old):
    admin = Admin(home)
    assert "Stop the server" in home.run("import", old, expect=1).stderr

    admin.call("/agents/register", name="other")

    assert "holds other agents" in home.run("import", old, expect=1).stderr


def test_a_file_from_before_channels_and_tool_calls_is_imported(home, old):
    run_sql(old, "ALTER TABLE alert_rules DROP COLUMN channel_type; DROP TABLE tool_calls")

    home.run("import", old)

    rules = home.run("tail", "--no-follow", "--json", "--type", "rule.created").stdout.splitlines()
    assert {json.loads(it)["data"]["channel_type"] for it in rules} == {"discord"}


def test_broken_text_and_what_only_the_agent_s_row_says_are_kept(home, old):
    run_sql(old, "UPDATE agents SET last_message = CAST(x'6f6bff' AS TEXT) WHERE id = 'a1'")

    home.run("import", old)

    agents = {it["id"]: it for it in json.loads(home.run("agents", "--json").stdout)}
    assert agents["a1"]["last_message"] == "ok\ufffd"


def test_a_row_that_cannot_be_read_is_named_and_nothing_is_imported(home, old):
    run_sql(old, "UPDATE errors SET created_at = 'yesterday'")

    assert "Row 'e1' has the time 'yesterday'" in home.run("import", old, expect=1).stderr
    assert sorted(it.name for it in home.folder.iterdir()) == ["old.db"]


def test_serving_an_old_file_says_to_import_it(home, old):
    before = old.read_bytes()

    assert "mcpolly import" in home.run("serve", "--database", old, expect=1).stderr
    assert old.read_bytes() == before
    home.key()
    assert "not a database of the Rust" in home.run("import", home.database, expect=1).stderr
