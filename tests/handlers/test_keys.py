import asyncio
import re
from pathlib import Path

import pytest

from mcpolly.events.refusals import Unauthenticated
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.keys import list_keys, revoke_key
from mcpolly.handlers.recorder import open_recorder
from tests.support.api import Api
from tests.support.sql import run_sql, stored_bytes, tables_in


async def test_a_key_is_shown_once_and_is_an_agent_key_by_default(api):
    made = await api.post("/keys", 201, label="ci")

    assert re.fullmatch(r"mcp_[\w-]{43}", made["key"])
    listed = (await api.get("/keys"))[0]
    assert listed.pop("created_at")
    assert listed == {
        "id": made["id"],
        "label": "ci",
        "role": "agent",
        "owner": made["id"],
        "owner_label": "ci",
        "collections": None,
        "key_prefix": made["key"][-4:],
        "last_used_at": None,
        "revoked": False,
    }


@pytest.mark.parametrize("role", ["agent", "viewer", "operator", "auditor", "admin"])
async def test_any_key_can_ask_what_it_is(api, role):
    made = await api.post("/keys", 201, label="laptop", role=role)

    identity = await Api(api.client, made["key"]).get("/whoami")

    assert identity == {"role": role, "label": "laptop", "owner": made["id"]}


async def test_a_revoked_key_stops_working_at_once(api):
    made = await api.post("/keys", 201, label="ci")
    agent = Api(api.client, made["key"])
    await agent.get("/agents")

    await api.delete(f"/keys/{made['id']}", 204)

    assert "revoked" in (await agent.get("/agents", 401))["error"]
    await api.delete(f"/keys/{made['id']}", 404)


async def test_a_key_revoked_by_another_process_stops_working(api, recorder, database):
    made = await api.post("/keys", 201, label="ci")
    await recorder.keyring.identify("key", made["key"])
    head = recorder.log.head

    async with open_recorder(database) as other:
        await revoke_key(other, HOST, {"key_id": made["id"]})
    await asyncio.wait_for(recorder.log.wait(head), 10)

    with pytest.raises(Unauthenticated):
        await recorder.keyring.identify("key", made["key"])


async def test_the_last_admin_key_cannot_be_revoked(api):
    [root] = await api.get("/keys")
    await api.as_role("viewer")
    assert "last admin key" in (await api.delete(f"/keys/{root['id']}", 400))["error"]

    await (await api.as_role("admin")).delete(f"/keys/{root['id']}", 204)


async def test_using_a_key_writes_nothing_until_the_uses_are_saved(api, recorder, database, clock):
    def written():
        if isinstance(database, Path):
            return stored_bytes(database)
        # A node's sign of life changes by itself.
        tables = sorted(set(tables_in(database)) - {"nodes"})
        return [run_sql(database, f"SELECT it::TEXT FROM {it} AS it ORDER BY 1") for it in tables]

    before = written()
    clock.advance(60)

    assert (await api.get("/keys"))[0]["last_used_at"] == "2027-01-02T03:01:00.000000Z"
    assert written() == before

    await recorder.keyring.save_uses()
    assert written() != before
    async with open_recorder(database) as other:
        assert (await list_keys(other, HOST, {}))[0].last_used_at == "2027-01-02T03:01:00.000000Z"
