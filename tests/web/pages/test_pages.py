import html
import re

import pytest
from yarl import URL

from mcpolly.web.app import create_app
from mcpolly.web.site import Site
from tests.support.api import Api
from tests.support.models import Call
from tests.support.talk import Talk

HOSTILE = "<img src=x onerror=alert(1)>\"'"
AGENT_TABS = [
    f"/agents/{{agent}}?tab={tab}"
    for tab in ("activity", "runs", "calls", "errors", "usage", "info")
]
PAGES = {
    "agent": [
        "/",
        *AGENT_TABS,
        "/knowledge",
        "/knowledge?q=onerror",
        "/knowledge/{document}",
        *("/skills", "/skills/deploy", "/skills/deploy?tab=history", "/skills/deploy?tab=changes"),
    ],
    "viewer": [
        "/usage",
        "/errors",
        "/errors?tab=feed",
        "/errors/{group}",
        "/search?q=onerror",
        "/alerts",
        "/alerts/history/{alert}",
    ],
    "auditor": ["/events"],
    "admin": [
        "/settings",
        "/setup",
        "/alerts/{rule}",
        "/skills/deploy/edit",
        "/assistant/{conversation}",
    ],
}


@pytest.fixture
async def ids(api, caught_up, reactors, model):
    rule = await api.rule("http://127.0.0.1:1/", name=HOSTILE)
    [admin_key] = await api.get("/keys")
    await api.put(f"/keys/{admin_key['id']}", owner=HOSTILE)
    key = await api.post("/keys", 201, label=HOSTILE, owner=HOSTILE)
    agent = await api.register(
        HOSTILE, description=HOSTILE, session_id=HOSTILE, metadata={HOSTILE: 1}
    )
    await Api(api.client, key["key"]).status(agent, message=HOSTILE)
    await api.post("/tool-calls", agent_id=agent, tool_name=HOSTILE, output_summary=HOSTILE)
    await api.post("/errors", agent_id=agent, message=HOSTILE, stack_trace=f"\x1b[31m{HOSTILE}")
    await api.post("/usage", agent_id=agent, model=HOSTILE, input_tokens=1)
    await api.post(f"/agents/{agent}/messages", 201, message=HOSTILE)
    await api.skill(
        description=HOSTILE, content=HOSTILE, collections=[HOSTILE], files={"<b>": HOSTILE}
    )
    await api.post("/skills/deploy/ratings", rating=1, outcome=HOSTILE, agent_id=agent)
    document = await api.index(HOSTILE, f"# {HOSTILE}\n\n\x1b[31m{HOSTILE}", HOSTILE)
    model.plan([HOSTILE, Call("get_agent", agent_id=HOSTILE)], [f"\x1b[31m{HOSTILE}"])
    conversation = await Talk(api).answered(HOSTILE)
    await caught_up()
    [group], [alert] = await api.get("/errors/groups"), await reactors.history()
    return {
        "agent": agent,
        "conversation": conversation.id,
        "group": group["id"],
        "rule": rule["id"],
        "alert": alert["id"],
        "document": document["document_id"],
    }


async def read(api, path, expect=200, **headers):
    reply = await api.client.get(path, headers=api.headers | headers, allow_redirects=False)
    assert reply.status == expect, path
    return await reply.text()


async def test_what_agents_wrote_stays_text_on_every_page(api, ids):
    for path in (it.format(**ids) for paths in PAGES.values() for it in paths):
        reply = await api.client.get(path, headers=api.headers)
        text = await reply.text()

        assert "&lt;img src=x" in text, path
        assert "<img src=x" not in text, path
        assert "\x1b" not in text, path
        assert "default-src 'self';" in reply.headers["Content-Security-Policy"]


@pytest.mark.parametrize("role", PAGES)
async def test_a_role_opens_its_own_pages_and_is_offered_no_others(api, ids, role):
    reader, allowed = await api.as_role(role), True
    for needed, paths in PAGES.items():
        for path in (it.format(**ids) for it in paths if "search" not in it):
            text = await read(reader, path, 200 if allowed else 403)
            for link in set(re.findall(r'href="(/[^"]*)"', text)):
                await read(reader, html.unescape(link).partition("#")[0])
        allowed = allowed and needed != role


async def test_a_form_is_refused_by_role_with_a_notice(api, ids):
    viewer = await api.as_role("viewer")
    headers = viewer.headers | {"HX-Request": "true"}

    reply = await api.client.post(
        "/do/stop_agent", data={"agent_id": ids["agent"]}, headers=headers
    )

    assert "needs a key with the role" in await reply.text()
    assert (await api.client.post("/do/reset_access", headers=api.headers)).status == 404


@pytest.mark.parametrize(
    "query",
    [
        *("at=0", "at=1", "at=99999999999999999999", "at=0001-01-01T00:00", "at=9999-12-31T23:59"),
        *("at=noon", "at=1970-01-01&span=week", "span=year", "offset=-1", "offset=999999"),
        *(
            "condition=x",
            "until=x",
            "until=2",
            "tab=x",
            "through=x",
            "keys=%C2%B2",
            "path=1&name=%00",
        ),
        *("from=9&to=2", "sheet=0", "sheet=99", "version=1", "q=%22", "type=%00"),
        "self=1&view=1&query=1",
    ],
)
async def test_no_query_breaks_a_page(api, ids, query):
    for path in (it.format(**ids) for paths in PAGES.values() for it in paths):
        joined = f"{path}{'&' if '?' in path else '?'}{query}"
        headers = api.headers | {"Cookie": "mcpolly_zone=Asia/Tokyo"}

        assert (await api.client.get(joined, headers=headers)).status in (200, 400, 404), joined


async def test_times_are_read_and_shown_in_the_reader_s_zone(api, clock):
    agent = await api.register()
    clock.advance(3600)
    await api.status(agent, "completed")

    text = await read(api, "/?at=2027-01-02T11:30", Cookie="mcpolly_zone=Asia/Shanghai")

    assert "2027-01-02 11:30:00 CST" in text
    assert 'title="2027-01-02 11:00:00 CST">29 min ago' in text
    assert 'class="state offline"' in text
    assert "03:00:00 UTC" in await read(api, "/", Cookie="mcpolly_zone=../../etc/passwd")


async def test_a_feed_pages_back_through_every_event_once(api):
    agent = await api.register()
    reports = [{"agent_id": agent, "state": "running", "message": f"step {n}."} for n in range(120)]
    await api.post("/batch", items=[{"tool": "post_status", "arguments": it} for it in reports])

    seen, links = [], [f"/agents/{agent}"]
    while links:
        text = await read(api, html.unescape(links[0]))
        await api.status(agent)
        seen += map(int, re.findall(r"step (\d+)\.", text))
        links = re.findall(r'class="forward" href="([^"]+)"', text)

    assert seen == list(range(120))[::-1]


async def test_the_raw_log_names_agents_and_keys(api):
    await api.status(await api.register("builder"))

    cells = re.findall(r">([^<]+)</a></td>", await read(api, "/events?type=agent.status_posted"))

    assert cells == ["builder", "key: root"]


async def test_a_person_who_is_lost_gets_no_advice_meant_for_programs(api):
    assert "No agent has the id or name &#39;x&#39;.<" in await read(api, "/agents/x", 404)
    assert "nothing at this address.<" in await read(api, "/nowhere", 404, Accept="text/html")


async def test_only_an_agent_key_goes_into_snippets(api):
    for role, snippets in (("agent", 8), ("admin", 0)):
        reply = await api.client.post("/do/create_key", data={"role": role}, headers=api.headers)
        text = await reply.text()

        assert text.count("<details") == snippets
        assert api.key not in text


async def test_links_carry_the_public_path_whether_or_not_the_proxy_strips_it(
    recorder, aiohttp_client
):
    app = create_app(Site(recorder, print, URL("https://example.org/polly/")))
    async with await aiohttp_client(app) as client:
        for prefix in ("", "/polly"):
            reply = await client.get(f"{prefix}/errors", allow_redirects=False)
            assert reply.headers["Location"] == "/polly/login?next=/errors"
            assert 'action="/polly/login"' in await (await client.get(f"{prefix}/login")).text()
            assert (await client.get(f"{prefix}/static/style.css")).status == 200
        assert (await client.get("/polly", allow_redirects=False)).headers["Location"] == "/polly/"
