import re

import pytest


def post(client, path, **fields):
    return client.post(path, data=fields, allow_redirects=False)


async def code_from(client, told):
    await post(client, "/reset/code")
    return told[-1].split()[-1]


@pytest.mark.parametrize(
    ("wanted", "place"),
    [
        ("/errors?tab=feed", "/errors?tab=feed"),
        ("//example.org", "/"),
        ("/\\example.org", "/"),
        ("https://example.org", "/"),
    ],
)
async def test_a_login_leads_back_to_our_own_pages_only(api, client, wanted, place):
    reply = await client.post(
        "/login", params={"next": wanted}, data={"api_key": api.key}, allow_redirects=False
    )

    assert reply.headers["Location"] == place


async def test_failed_logins_are_limited_and_the_right_key_still_works(api, client, clock):
    statuses = [(await post(client, "/login", api_key="mcp_wrong")).status for _ in range(12)]

    assert statuses == [401] * 10 + [429] * 2
    assert (await post(client, "/login", api_key=api.key)).status == 303
    clock.advance(61)
    assert (await post(client, "/login", api_key="mcp_wrong")).status == 401


async def test_a_stranger_changes_nothing_and_cannot_spoil_the_owner_s_code(api, client, told):
    head = await api.head()
    assert (await post(client, "/reset", code="")).status == 401
    code = await code_from(client, told)

    for _ in range(30):
        asked = await post(client, "/reset/code")
        guessed = await post(client, "/reset", code="guess", all_keys="on")
    assert (asked.status, guessed.status, await api.head()) == (429, 429, head)
    assert len(told) <= 11
    assert code not in await (await client.get("/reset")).text()

    assert (await post(client, "/reset", code=code)).status == 200


@pytest.mark.parametrize(("choice", "fleet_status"), [({}, 200), ({"all_keys": "on"}, 401)])
async def test_the_code_works_once_and_spares_the_fleet_unless_told(
    api, client, told, choice, fleet_status
):
    fleet, code = await api.as_role("agent"), await code_from(client, told)

    [key] = re.findall(
        r"mcp_[\w-]{43}", await (await post(client, "/reset", code=code, **choice)).text()
    )

    assert (await client.get("/settings", allow_redirects=False)).status == 200
    assert (await client.get("/api/v1/keys", headers={"X-API-Key": key})).status == 200
    await api.get("/keys", 401)
    await fleet.get("/agents", fleet_status)
    assert (await post(client, "/reset", code=code)).status == 401


async def test_a_wrong_code_keeps_the_choice_to_revoke_every_key(api, client):
    # The last attempt is past the rate limit.
    for _ in range(11):
        reply = await post(client, "/reset", code="wrong", all_keys="on")
        assert 'name="all_keys" checked' in await reply.text()

    assert "checked" not in await (await post(client, "/reset", code="wrong")).text()


async def test_a_code_lasts_fifteen_minutes_and_the_next_one_differs(api, client, told, clock):
    code = await code_from(client, told)
    clock.advance(15 * 60)

    assert (await post(client, "/reset", code=code)).status == 401
    assert await code_from(client, told) != code


async def test_another_site_cannot_use_the_forms_or_start_an_export(api, client, told):
    await post(client, "/login", api_key=api.key)
    foreign = {"Sec-Fetch-Site": "cross-site"}

    for path in ("/do/create_key", "/logout", "/reset/code", "/reset"):
        assert (await client.post(path, headers=foreign)).status == 403
    assert (await client.get("/api/v1/export", headers=foreign)).status == 403
    assert (await client.get("/", headers=foreign)).status == 200
    assert told == []


async def test_the_cookie_is_not_sent_to_other_apps_on_the_host(api, client):
    headers = {"X-Forwarded-Prefix": "/tools/polly"}
    reply = await client.post(
        "/login", data={"api_key": api.key}, headers=headers, allow_redirects=False
    )

    assert [cookie["path"] for cookie in reply.cookies.values()] == ["/tools/polly"]
