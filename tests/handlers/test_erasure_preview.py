import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.keys import create_key
from tests.support.api import Api


async def test_preview_lists_the_first_20_events_and_counts_what_erase_then_removes(api):
    agent = await api.register("builder")
    for number in range(25):
        await api.status(agent, message=f"message {number}")
    await api.status(agent)
    await api.status(await api.register("other"), message="another agent's")
    head = await api.head()

    preview = await api.post("/erasures/preview", agent_id="builder")

    assert await api.head() == head
    assert (preview["event_count"], len(preview["events"]), preview["notes"]) == (26, 20, [])
    assert preview["events"][1] == {
        "position": 3,
        "type": "agent.status_posted",
        "time": (await api.get("/events", after=2, limit=1))[0]["time"],
        "subject": "builder",
        "excerpt": "message 0",
    }
    assert (await api.post("/erasures", agent_id="builder", reason="r"))["events"] == 26
    assert (await api.post("/erasures/preview", agent_id=agent))["event_count"] == 0


async def test_preview_names_the_document_that_would_be_deleted(api):
    await api.index("plan.md", "The plan")

    preview = await api.post("/erasures/preview", positions=[2])

    assert preview["events"][0]["subject"] == "plan.md"
    assert "deleted" in preview["notes"][0]
    assert "plan.md" in preview["notes"][0]
    assert len(await api.get("/embeddings/sources")) == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ({}, 400, "Say what to erase"),
        ({"positions": [99]}, 400, "no position 99"),
        ({"positions": [1], "agent": "builder"}, 400, "agent"),
        ({"skill": "absent"}, 404, "absent"),
    ],
)
async def test_preview_rejects_invalid_targets(api, arguments, status, message):
    assert message in (await api.post("/erasures/preview", status, **arguments))["error"]


async def test_rule_in_an_erased_range_still_fires_after_a_restart(api, reactors):
    await api.rule("http://127.0.0.1:1/", agent_pattern="prod-*")
    await api.status(await api.register("old"), message="words")
    positions = f"2-{await api.head()}"

    result = await api.post("/erasures", positions=positions, reason="r")
    await reactors.restart()
    await api.status(await api.register("prod-1"), "errored", message="failed")

    assert len(await reactors.fired()) == 1
    assert result["events"] == 2
    assert "alert rule is left out" in result["notes"][0]
    assert (await api.post("/erasures/preview", positions=positions))["notes"] == result["notes"]


async def test_erasing_only_a_live_rule_is_a_conflict_until_the_rule_is_deleted(api):
    rule = await api.rule("http://127.0.0.1:1/", name="Customer's name")

    refusal = await api.post("/erasures", 409, positions=[2], reason="r")
    await api.delete(f"/alerts/{rule['id']}", 204)

    assert "position 2. To erase it, edit or delete the rule" in refusal["error"]
    assert (await api.post("/erasures", positions=[2], reason="r"))["events"] == 1


async def test_key_in_an_erased_range_keeps_its_collections_until_revoked(api, recorder, client):
    key = await create_key(recorder, HOST, {"label": "ci", "collections": ["release"]})

    result = await api.post("/erasures", positions="1-2", reason="r")

    assert (await recorder.keyring.identify("key", key.key)).collections == {"release"}
    assert result["events"] == 1
    assert "position 2. To erase it, revoke the key" in result["notes"][0]
    await Api(client, key.key).post("/erasures/preview", 403, positions=[1])
    await api.delete(f"/keys/{key.id}", 204)
    assert (await api.post("/erasures", positions=[2], reason="r"))["events"] == 1


async def test_rules_at_the_ends_and_in_the_middle_of_a_range_are_all_left_out(api):
    for name in "ab":
        await api.rule("http://127.0.0.1:1/")
        await api.register(name)
    await api.rule("http://127.0.0.1:1/")

    result = await api.post("/erasures", positions="2-6", reason="r")

    [erasure] = await api.get("/events", type="log.erased")
    assert erasure["data"]["ranges"] == [[3, 3], [5, 5]]
    assert "positions 2, 4, 6." in result["notes"][0]
