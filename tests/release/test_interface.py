"""Every released name still exists, and no released call needs another argument."""

import pytest

from tests.release.files import RELEASE_DIRECTORY, read_json
from tests.release.interface import fetch_snapshots, find_breaking_changes

STATUS_PATH = ["paths", "/api/v1/status", "post"]
STATUS_BODY = [*STATUS_PATH, "requestBody", "content", "application/json", "schema"]
AGENTS_PARAMETERS = ["paths", "/api/v1/agents", "get", "parameters"]
KEY_FIELDS = ["components", "schemas", "KeyView", "properties"]
TOOL_SCHEMA = ["tools", 0, "inputSchema"]
NEW_OBJECT = {"properties": {"inner": {}}, "required": ["inner"]}


def compare_after_edit(snapshot_name, path, edit):
    """Compare a released snapshot with a copy in which `edit` has changed the value at `path`."""
    released = read_json(f"interface/{snapshot_name}.json")
    edited = value = read_json(f"interface/{snapshot_name}.json")
    for key in path:
        value = value[key]
    edit(value)
    assert edited != released
    return find_breaking_changes(snapshot_name, released, edited)


@pytest.mark.sqlite
async def test_current_interface_has_no_breaking_change(api):
    snapshots = await fetch_snapshots(api)

    breaking_changes = [
        f"{path.stem}: {message}"
        for path in sorted((RELEASE_DIRECTORY / "interface").iterdir())
        for message in find_breaking_changes(path.stem, read_json(path), snapshots.pop(path.stem))
    ]

    assert breaking_changes == []
    assert snapshots == {}


@pytest.mark.parametrize(
    ("snapshot_name", "path", "key", "expected_name"),
    [
        ("openapi", ["paths"], "/api/v1/status", "POST /api/v1/status"),
        ("openapi", [*STATUS_BODY, "properties"], "message", "POST /api/v1/status > message"),
        ("openapi", [*STATUS_BODY, "properties", "state", "enum"], 0, "state > value starting"),
        ("openapi", AGENTS_PARAMETERS, 0, "GET /api/v1/agents > query limit"),
        ("openapi", KEY_FIELDS, "revoked", "GET /api/v1/keys > 200 application/json > revoked"),
        ("tools", ["tools"], 0, "register_agent"),
        ("tools", [*TOOL_SCHEMA, "properties"], "description", "register_agent > description"),
        ("commands", [], "mcpolly keys list", "mcpolly keys list"),
        ("commands", ["mcpolly backup"], "-o", "mcpolly backup > -o"),
        ("commands", ["mcpolly backup", "--series", "choices"], 1, "--series > upgrade"),
        ("settings", [], 0, "DATABASE_URL"),
        ("projections", [], 0, "agents"),
        ("metrics", [], "mcpolly_streams", "mcpolly_streams"),
        ("metrics", ["mcpolly_agents"], 0, "mcpolly_agents > state"),
        ("routes", [], 0, "GET /"),
        ("roles", ["post_status"], 0, "post_status > agent"),
        ("events", [], "key.revoked", "key.revoked"),
        ("events", ["key.created", "text"], 0, "key.created > text > label"),
    ],
)
def test_removed_name_is_a_breaking_change(snapshot_name, path, key, expected_name):
    first_message, *_ = compare_after_edit(snapshot_name, path, lambda value: value.pop(key))

    assert first_message.startswith("removed: ")
    assert first_message.endswith(expected_name)


def test_renamed_operation_id_is_a_breaking_change():
    messages = compare_after_edit("openapi", STATUS_PATH, lambda value: value.update(operationId=1))

    assert messages == ["removed: POST /api/v1/status > operationId post_status"]


@pytest.mark.parametrize(
    ("snapshot_name", "path", "changes", "expected_name"),
    [
        ("openapi", STATUS_BODY, {"required": ["message"]}, "POST /api/v1/status > message"),
        (
            "openapi",
            [*AGENTS_PARAMETERS, 0],
            {"required": True},
            "GET /api/v1/agents > query limit",
        ),
        ("tools", TOOL_SCHEMA, {"required": ["description"]}, "register_agent > description"),
        ("tools", TOOL_SCHEMA, NEW_OBJECT, "register_agent > inner"),
        ("commands", ["mcpolly backup", "--keep"], {"required": True}, "mcpolly backup > --keep"),
    ],
)
def test_newly_required_argument_is_a_breaking_change(snapshot_name, path, changes, expected_name):
    messages = compare_after_edit(snapshot_name, path, lambda value: value.update(changes))

    assert messages[-1] == f"required: {expected_name}"


@pytest.mark.parametrize(
    ("snapshot_name", "path", "additions"),
    [
        ("openapi", [*STATUS_BODY, "properties"], {"added": NEW_OBJECT}),
        ("openapi", KEY_FIELDS, {"added": {}}),
        ("commands", [], {"mcpolly added": {"argument 1": {"required": True, "choices": []}}}),
        ("events", [], {"agent.added": {"data": [], "text": []}}),
    ],
)
def test_addition_is_not_a_breaking_change(snapshot_name, path, additions):
    assert compare_after_edit(snapshot_name, path, lambda value: value.update(additions)) == []
