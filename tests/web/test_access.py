import asyncio
import re

import pytest

from mcpolly.events.refusals import Forbidden, Unauthenticated
from mcpolly.handlers.keyring import HOST, Caller
from mcpolly.handlers.keys import create_key
from mcpolly.handlers.logins import reset_access
from mcpolly.handlers.table import OPERATIONS
from tests.reference import published_roles

ROLES = ("agent", "viewer", "operator", "auditor", "admin")
PUBLIC = {"/health", "/ready", "/login", "/reset", "/reset/code"}


@pytest.mark.parametrize("role", ROLES)
async def test_each_role_may_do_what_the_manual_says_and_no_more(api, recorder, role):
    caller, published = await api.as_role(role), published_roles()
    assert published.keys() == {it.name for it in OPERATIONS}

    for operation in OPERATIONS:
        if operation.route:
            method, path = re.sub(r"\{\w+\}", "x", operation.route).split()
            async with api.client.request(
                method, f"/api/v1{path}", headers=caller.headers
            ) as reply:
                allowed = reply.status != 403
        else:
            # Arguments are read after the role is checked, so these stop every operation short.
            with pytest.raises(Exception, match=r"role|JSON object") as caught:
                await operation(recorder, Caller("host", role), [])
            allowed = caught.type is not Forbidden
        assert allowed == (role in published[operation.name]), operation.name


async def test_without_a_key_only_the_public_routes_answer(api, client):
    routes = [it for it in client.app.router.routes() if it.resource.canonical != "/static"]
    head = await api.head()
    for route in routes:
        path = re.sub(r"\{\w+\}", "x", route.resource.canonical)
        reply = await client.request(route.method, path, allow_redirects=False)
        turned_away = reply.status == 401 or reply.headers.get("Location", "").startswith("/login")
        assert turned_away or path in PUBLIC, (route.method, path)

    assert await api.head() == head
    assert await (await client.get("/health")).text() == "ok"
    assert (await client.get("/static/style.css")).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": "bearer {}"},
        {"Authorization": "Bearer  {} "},
        {"X-API-Key": "{}"},
        {"X-API-Key": "{}", "Authorization": "Basic cHJveHk6cHJveHk="},
    ],
)
async def test_a_key_is_taken_from_either_header_on_routes_and_pages(api, client, headers):
    headers = {name: value.format(api.key) for name, value in headers.items()}
    for path in ("/api/v1/agents", "/"):
        assert (await client.get(path, headers=headers, allow_redirects=False)).status == 200


async def log_in(client, key, **options):
    return await client.post("/login", data={"api_key": key}, allow_redirects=False, **options)


async def is_logged_in(client):
    return (await client.get("/", allow_redirects=False)).status == 200


async def test_a_login_is_a_cookie_that_is_not_the_key(api, client):
    assert (await log_in(client, "mcp_wrong")).status == 401

    [cookie] = (await log_in(client, f" {api.key}\n")).cookies.values()

    assert await is_logged_in(client)
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", "")
    assert (await client.get("/api/v1/keys", headers={"X-API-Key": cookie.value})).status == 401
    client.session.cookie_jar.clear()
    as_cookie = {"Cookie": f"{cookie.key}={api.key}"}
    assert (await client.get("/api/v1/keys", headers=as_cookie)).status == 401


async def test_the_cookie_is_secure_behind_https(api, client):
    reply = await log_in(client, api.key, headers={"X-Forwarded-Proto": "https"})

    assert "Secure" in reply.headers["Set-Cookie"]


async def test_a_login_ends_with_logging_out_with_time_and_with_its_key(api, client, clock):
    [cookie] = (await log_in(client, api.key)).cookies.values()
    await client.post("/logout")
    client.session.cookie_jar.update_cookies({cookie.key: cookie.value})
    assert not await is_logged_in(client)
    client.session.cookie_jar.clear()

    await log_in(client, api.key)
    clock.advance(31 * 86400)
    assert not await is_logged_in(client)

    viewer = await api.post("/keys", 201, role="viewer")
    await log_in(client, viewer["key"])
    assert await is_logged_in(client)
    await api.delete(f"/keys/{viewer['id']}", 204)
    assert not await is_logged_in(client)


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}],
)
async def test_another_site_cannot_write_with_the_cookie(api, client, headers):
    await log_in(client, api.key)

    assert (await client.post("/api/v1/keys", headers=headers)).status == 403
    assert (await log_in(client, api.key, headers=headers)).status == 403
    assert (
        await client.post("/api/v1/keys", headers={"Sec-Fetch-Site": "same-origin"})
    ).status == 201


async def test_a_setup_link_works_once(recorder, client):
    link = f"/setup?token={(await reset_access(recorder, HOST, {})).link_token}"

    assert (await client.get(link)).status == 200
    assert await is_logged_in(client)
    client.session.cookie_jar.clear()
    assert (await client.get(link)).status == 401
    assert not await is_logged_in(client)


async def test_a_setup_link_lasts_fifteen_minutes_and_is_no_key(recorder, client, clock):
    token = (await reset_access(recorder, HOST, {})).link_token
    assert (await client.get("/api/v1/keys", headers={"X-API-Key": token})).status == 401

    clock.advance(15 * 60)

    assert (await client.get(f"/setup?token={token}")).status == 401


async def test_a_request_begun_before_its_key_was_revoked_does_nothing(api, recorder, client):
    reader, writer = await asyncio.open_connection(client.host, client.port)
    head = f"POST /api/v1/keys HTTP/1.1\r\nHost: x\r\nX-API-Key: {api.key}\r\nContent-Length: 2"
    writer.write(f"{head}\r\n\r\n{{".encode())
    await api.get("/keys")
    caller = await recorder.keyring.identify("key", api.key)

    await reset_access(recorder, HOST, {})
    writer.write(b"}")

    assert b" 401 " in await reader.readline()
    writer.close()
    with pytest.raises(Unauthenticated):
        await create_key(recorder, caller, {"role": "admin"})
