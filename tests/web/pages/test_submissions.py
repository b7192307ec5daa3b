import asyncio
import re

import pytest

from mcpolly.events import secrets
from mcpolly.handlers.recorder import open_recorder
from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.support.api import Api

KEY_PATTERN = r"mcp_[\w-]{43}"


async def submit_form(api, path, submission_id, **fields):
    headers = api.headers | {"HX-Request": "true"}
    query = {"submission_id": submission_id}
    reply = await api.client.post(path, params=query, data=fields, headers=headers)
    return await reply.text()


def submit_key_form(api, submission_id="1", role="viewer"):
    return submit_form(api, "/do/create_key", submission_id, label="screen", role=role)


async def count_created_keys(api):
    return [key["label"] for key in await api.get("/keys")].count("screen")


@pytest.fixture
async def second_node_api(api, database, clock, aiohttp_client):
    async with (
        open_recorder(database, clock=clock) as second_node,
        await aiohttp_client(create_app(Site(second_node, print))) as client,
    ):
        yield Api(client, api.key)


async def test_concurrent_and_later_repeats_get_the_first_reply(api):
    replies = await asyncio.gather(*(submit_key_form(api) for _ in range(5)))
    replies.append(await submit_key_form(api))

    assert len(set(replies)) == 1
    assert re.search(KEY_PATTERN, replies[0])
    assert await count_created_keys(api) == 1


async def test_a_new_submission_id_runs_the_same_form_again(api):
    await submit_key_form(api, "1")
    await submit_key_form(api, "2")

    assert await count_created_keys(api) == 2


async def test_another_login_of_the_same_key_does_not_get_the_reply(api, client):
    shown_keys = set()
    for _ in range(2):
        await client.post("/login", data={"api_key": api.key})
        reply = await client.post("/do/create_key?submission_id=1", data={"role": "viewer"})
        shown_keys.update(re.findall(KEY_PATTERN, await reply.text()))

    assert len(shown_keys) == 2


async def test_a_reset_s_reply_is_repeated_only_with_its_code_and_submission_id(api, client, told):
    async def submit_reset(submission_id, code):
        reply = await client.post(f"/reset?submission_id={submission_id}", data={"code": code})
        cookies = [cookie.value for cookie in reply.cookies.values()]
        return reply.status, re.findall(KEY_PATTERN, await reply.text()), cookies

    await client.post("/reset/code")
    code = told[-1].split()[-1]
    status, [key], [cookie] = await submit_reset(1, code)

    assert await submit_reset(1, code) == (status, [key], [cookie])
    assert await submit_reset(1, "guess") == (401, [], [])
    assert await submit_reset(2, code) == (401, [], [])


async def test_a_rejected_submission_is_run_again_when_retried(api):
    def send_message():
        return submit_form(api, "/do/send_message", "1", agent_id="builder", message="Hello")

    assert "No agent" in await send_message()
    await api.status(await api.register("builder"))

    assert await send_message() == ""


async def test_a_retry_on_another_node_runs_nothing_and_says_so(api, second_node_api):
    await submit_key_form(api)

    assert "already received" in await submit_key_form(second_node_api)
    assert await count_created_keys(api) == 1


async def test_a_reply_expires_after_ten_minutes_and_its_claim_after_a_day(api, clock, recorder):
    await submit_key_form(api, "1")
    clock.advance(10 * 60)
    assert "already received" in await submit_key_form(api, "1")

    clock.advance(24 * 3600)
    await submit_key_form(api, "2")

    assert len(await secrets.secrets_under(recorder.log.database, "submission")) == 1


async def test_a_full_cache_evicts_the_oldest_reply_and_still_runs_nothing_twice(api, monkeypatch):
    monkeypatch.setattr("mcpolly.web.pages.reply_cache.MAX_CACHE_BYTES", 12_000)
    replies = [await submit_key_form(api, str(number)) for number in range(4)]

    assert await submit_key_form(api, "3") == replies[3]
    assert "already received" in await submit_key_form(api, "0")
    assert await count_created_keys(api) == 4


@pytest.mark.sqlite
async def test_a_cached_key_is_in_no_file(api, tmp_path):
    [key] = re.findall(KEY_PATTERN, await submit_key_form(api))

    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]

    assert any(b"submission/" in content for content in contents)
    assert not any(key.encode() in content for content in contents)
