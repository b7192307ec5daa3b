"""The released database, backup and export open with the current code and give the same data."""

import json
import re

import pytest

from mcpolly.events.places import Postgres
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.moving import move
from mcpolly.handlers.restoring import restore
from mcpolly.handlers.upkeep import check_projections
from mcpolly.web.site import SITE
from tests.release.files import RELEASE_DIRECTORY, extract_backup, get_key, read_json
from tests.support.api import Api
from tests.support.waiting import async_wait_until

EXPORT = RELEASE_DIRECTORY / "export.jsonl"
CHECKPOINT = RELEASE_DIRECTORY / "checkpoint.json"
PUBLIC_KEY = read_json(CHECKPOINT)["public_key"]
EVENT_COUNT = 222
# An export has no secrets, so a restore from one revokes the keys and disables the rules.
PATHS_WITH_SECRETS = ("/keys", "/logins", "/alerts")


def find_differences(released, current, path):
    """Yield each value of `released` that `current` lacks or changes. Added fields are allowed."""
    if isinstance(released, dict) and isinstance(current, dict):
        for field, value in released.items():
            if field in current:
                yield from find_differences(value, current[field], f"{path}.{field}")
            else:
                yield f"{path}.{field} is missing"
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, value in enumerate(released):
            yield from find_differences(value, current[index], f"{path}[{index}]")
    elif released != current:
        yield f"{path} was {released!r}, and is {current!r}"


async def assert_released_responses(api, excluded_paths=()):
    async def are_projections_current():
        return not any(projection["lag"] for projection in await api.get("/projections"))

    await async_wait_until(are_projections_current)
    differences = []
    for path, released in read_json("responses.json").items():
        if path not in excluded_paths:
            differences += find_differences(released, await api.request("GET", path), path)
    assert differences == []


async def assert_projections_match_log(client):
    results = await check_projections(client.app[SITE].recorder, HOST, {})
    assert [result for result in results if result.difference] == []


async def assert_released_credentials(client):
    credentials = read_json("credentials.json")
    for entry in credentials["keys"].values():
        identity = await Api(client, entry["key"]).get("/whoami", 401 if entry["revoked"] else 200)
        assert entry["revoked"] or identity["role"] == entry["role"]
    cookie_name = f"mcpolly_{read_json(CHECKPOINT)['log_id'][:8]}"
    for login, expected_status in (("open_login", 200), ("closed_login", 401)):
        headers = {"Cookie": f"{cookie_name}={credentials[login]}"}
        async with client.get("/api/v1/whoami", headers=headers) as response:
            assert response.status == expected_status


@pytest.fixture(params=["opened", "restored_from_backup", "moved_to_postgres"])
def upgrade_database(request, released_database, tmp_path):
    """Return a coroutine function that gives the location of the released data."""
    path = tmp_path / "target.db"

    async def open_in_place():
        return released_database

    async def restore_from_backup():
        await restore(extract_backup(tmp_path / "backup.db"), path, None, force=False)
        return path

    async def move_to_postgres():
        await move(released_database, location := Postgres.at(url, path))
        return location

    if request.param == "moved_to_postgres":
        with request.getfixturevalue("postgres").schema() as url:
            yield move_to_postgres
    else:
        yield open_in_place if request.param == "opened" else restore_from_backup


def test_export_has_every_released_event_type():
    lines = map(json.loads, EXPORT.read_text("utf-8").splitlines())

    event_types = {line["type"] for line in lines if "position" in line}

    assert event_types == read_json("interface/events.json").keys()


def test_comparison_allows_added_fields_and_reports_other_changes():
    released = {"agents": [{"id": "a", "state": "running"}]}

    def compare(*agents):
        return list(find_differences(released, {"agents": list(agents)}, ""))

    assert compare({"id": "a", "state": "running", "owner": "ci"}) == []
    assert compare({"id": "b"}) == [
        ".agents[0].id was 'a', and is 'b'",
        ".agents[0].state is missing",
    ]
    assert len(compare()) == 1


def test_database_backup_and_export_verify_against_checkpoint(home, released_database):
    backup = extract_backup(home.folder / "backup.db")

    for source in (["--database", released_database], [backup], [EXPORT]):
        result = home.run("verify", *source, "--checkpoint", CHECKPOINT)
        assert re.search(rf"\b{EVENT_COUNT} events", result.stdout)


async def test_upgraded_database_keeps_responses_credentials_and_signer(
    upgrade_database, start_server
):
    client = await start_server(await upgrade_database())
    api = Api(client, get_key("admin-1"))

    await assert_released_responses(api)
    await assert_released_credentials(client)
    await assert_projections_match_log(client)
    assert (await api.get("/checkpoint"))["public_key"] == PUBLIC_KEY
    recorder = client.app[SITE].recorder
    assert await recorder.log.database.fetch("SELECT 1 FROM vectors LIMIT 1")


async def test_restored_export_keeps_responses_and_revokes_keys(database, start_server):
    result = await restore(EXPORT, database, PUBLIC_KEY, force=False)
    client = await start_server(database)

    assert result.events == EVENT_COUNT
    await assert_released_responses(
        Api(client, result.access.key), excluded_paths=(*PATHS_WITH_SECRETS, "/whoami")
    )
    await assert_projections_match_log(client)
    await Api(client, get_key("agent-1")).get("/whoami", 401)


async def test_released_keys_write_to_their_agents_and_documents(released_database, start_server):
    client = await start_server(released_database)
    first, second = Api(client, get_key("agent-1")), Api(client, get_key("agent-2"))
    admin = Api(client, get_key("admin-1"))
    agents = await admin.named()
    document_count = len(await admin.get("/embeddings/sources"))

    await first.status(agents["build-site"]["id"], message="After the upgrade")
    await second.status(agents["shared-builder"]["id"], message="After the upgrade")
    await Api(client, get_key("imported")).status("a1", message="After the upgrade")
    await first.index("docs/checkout.md", "# Checkout\n\nPay later.\n", wait_seconds=0)
    registration = await first.post("/agents/register", name="nightly")

    assert registration["id"] == agents["nightly"]["id"]
    updated_agents = await admin.named()
    assert updated_agents.keys() == agents.keys()
    for name in ("build-site", "shared-builder", "builder"):
        assert updated_agents[name]["last_message"] == "After the upgrade"
    assert len(await admin.get("/embeddings/sources")) == document_count


async def test_stop_delivered_by_release_still_denies_tools(released_database, start_server):
    api = Api(await start_server(released_database), get_key("agent-2"))
    payload = {
        "hook_event_name": "PreToolUse",
        "session_id": "session-stopped",
        "tool_name": "Bash",
    }

    response = await api.hook(payload)

    assert response["hookSpecificOutput"]["permissionDecision"] == "deny"


async def test_released_agents_and_documents_get_owners_and_a_released_stop_holds(
    released_database, start_server
):
    client = await start_server(released_database)
    first_key, second_key = Api(client, get_key("agent-1")), Api(client, get_key("agent-2"))
    agents = await first_key.named()

    owners = {name: agents[name]["owner_label"] for name in ("shared-builder", "shop", "billing")}

    assert owners == {"shared-builder": "agent-2", "shop": "agent-1", "billing": "agent-2"}
    assert (agents["billing"]["stop_held"], agents["shop"]["stop_held"]) == (True, False)
    await second_key.status("shared-builder")
    await first_key.post("/status", 403, agent_id="shared-builder", state="running")
    await first_key.delete("/embeddings/sources/docs/shipping.md", 403)
    await first_key.delete("/embeddings/sources/docs/checkout.md", 204)
