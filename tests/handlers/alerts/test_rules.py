import pytest

from mcpolly.handlers.alerts import rules
from mcpolly.handlers.alerts.addresses import is_off_limits

URL = "http://127.0.0.1:1/hook"


async def test_a_rule_is_read_back_with_its_defaults_and_a_masked_url(api):
    made = await api.rule(URL, "agent_errored")

    assert made.pop("signing_secret").startswith("whsec_")
    assert await api.get("/alerts") == [made]
    assert made["condition"] == "agent_errored"
    assert (made["enabled"], made["silence_minutes"], made["agent_id"]) == (True, 5, None)
    assert made["webhook_url"] == "http://127.0.0.1/…"


@pytest.mark.parametrize(
    ("url", "channel", "shown"),
    [
        ("https://discord.com/api/webhooks/1/t", "discord", "https://discord.com/…"),
        ("https://ptb.discordapp.com/api/webhooks/1/t", "discord", "https://….discordapp.com/…"),
        ("https://discord.com/api/webhooks/1/t/slack", "slack", "https://discord.com/…"),
        (" HTTPS://hooks.slack.com/services/T/B/t\n", "slack", "https://….slack.com/…"),
        ("https://u:p@token.notdiscord.com/?k=v", "generic", "https://….notdiscord.com/…"),
        ("http://[::1]:1/t", "generic", "http://[::1]/…"),
    ],
)
async def test_the_channel_is_told_from_the_url(api, url, channel, shown):
    """No outbox runs here, so nothing is sent."""
    made = await api.rule(url, enabled=False)

    assert (made["channel_type"], made["webhook_url"]) == (channel, shown)
    assert (made["signing_secret"] is not None) == (channel == "generic")


@pytest.mark.parametrize(
    ("field", "given"),
    [
        ("name", {"name": " "}),
        ("condition", {"condition": "agent_sad"}),
        ("webhook_url", {"webhook_url": "hooks.example/s3cret"}),
        ("webhook_url", {"webhook_url": ["http://s3cret"]}),
        ("webhook_url", {"webhook_url": "http:///s3cret"}),
        ("webhook_url", {"webhook_url": "http://127.0.0.1:99999/s3cret"}),
        ("webhook_url", {"webhook_url": "http://127.0.0.1/…"}),
        ("webhook_url", {"webhook_url": "ftp://127.0.0.1/s3cret"}),
        ("webhook_url", {"webhook_url": "file:///s3cret", "channel_type": "generic"}),
        ("webhook_url", {"webhook_url": "json://127.0.0.1/s3cret"}),
        ("channel_type", {"channel_type": "http://127.0.0.1/s3cret"}),
        ("agent_id", {"agent_id": "nobody"}),
        ("agent_pattern", {"agent_id": "builder", "agent_pattern": "b*"}),
        ("silence_minutes", {"silence_minutes": -1}),
        ("min_severity", {"min_severity": "awful"}),
        ("threshold", {"condition": "agent_looping", "threshold": 1}),
        ("window_minutes", {"condition": "error_rate", "window_minutes": 5000}),
        ("enabled", {"enabled": "perhaps"}),
    ],
)
async def test_a_bad_rule_is_refused_by_its_field_and_its_url_is_not_repeated(api, field, given):
    await api.register()

    error = (await api.rule(URL, expect=400, **given))["error"]

    assert field in error
    assert "s3cret" not in error
    assert await api.get("/alerts") == []


@pytest.mark.parametrize(
    ("host", "refused"),
    [
        *((it, True) for it in ("169.254.169.254", "169.254.0.1", "fe80::1", "fe80::1%eth0")),
        *((it, True) for it in ("::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "fd00:ec2::254")),
        *((it, False) for it in ("127.0.0.1", "::1", "10.0.0.8", "192.0.2.1", "example.org")),
    ],
)
def test_link_local_and_metadata_addresses_are_off_limits(host, refused):
    assert is_off_limits(host) == refused


async def test_an_edit_changes_only_what_it_names(api):
    agent = await api.register()
    made = await api.rule(URL, "error_rate", agent_id="builder", threshold=9, min_severity="error")
    path = f"/alerts/{made['id']}"
    assert made["agent_id"] == agent

    renamed = await api.put(path, **await api.get(path) | {"name": "other"})
    assert renamed == made | {"name": "other", "signing_secret": None}

    changed = await api.put(path, condition="agent_waiting", agent_pattern="*", enabled=False)
    assert [changed[it] for it in ("agent_id", "threshold", "min_severity")] == [None] * 3
    assert (changed["name"], changed["enabled"]) == ("other", False)

    secret = (await api.put(path, new_signing_secret=True))["signing_secret"]
    assert secret not in (None, made["signing_secret"])


async def test_a_chosen_channel_outlasts_a_new_url(api):
    made = await api.rule(URL, channel_type="slack")

    changed = await api.put(f"/alerts/{made['id']}", webhook_url=f"{URL}2")

    assert changed["channel_type"] == "slack"


async def test_a_deleted_rule_is_gone_with_its_secrets_and_its_history_stays(
    api, reactors, recorder
):
    made = await api.rule(URL)
    await api.error(await api.register())
    await reactors.wait()

    await api.delete(f"/alerts/{made['id']}", 204)

    await api.delete(f"/alerts/{made['id']}", 404)
    assert await api.get("/alerts") == []
    assert await reactors.fired("rule_name") == ["watch"]
    ids = await recorder.log.database.fetch("SELECT id FROM secrets")
    assert [it for (it,) in ids if made["id"] in it] == []


async def test_rules_past_the_limit_are_refused(api, monkeypatch):
    monkeypatch.setattr(rules, "MAX_RULES", 2)
    await api.rule(URL)
    await api.rule(URL)

    assert "already 2 rules" in (await api.rule(URL, expect=409))["error"]


async def test_a_misspelt_field_makes_no_rule_for_every_agent(api):
    refusal = await api.rule("http://127.0.0.1:1/", expect=400, agent_name="builder")

    assert "no field 'agent_name'" in refusal["error"]
    tried = await api.post("/alerts/backtest", 400, condition="agent_error", agent_name="builder")
    assert "no field 'agent_name'" in tried["error"]
    assert await api.get("/alerts") == []
