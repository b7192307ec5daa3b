"""How the agent page and the fleet show stops and owners."""

import pytest

from tests.support.captures import Session


async def fetch_page(api, path):
    async with api.client.get(path, headers=api.headers) as response:
        assert response.status == 200
        return await response.text()


@pytest.mark.parametrize(
    ("state", "expected_text"),
    [("completed", "Finished before the stop arrived"), ("stopped", "no delivery recorded")],
)
async def test_undelivered_stop_is_not_shown_as_obeyed(api, state, expected_text):
    await api.status(await api.register())
    await api.post("/agents/builder/stop")
    await api.status("builder", state)

    page = await fetch_page(api, "/agents/builder")

    assert "obeyed" not in page
    assert expected_text in page


async def test_ignored_stop_is_marked_on_the_fleet_and_the_agent_page(api, reactors):
    await api.status(await api.register(), "waiting")
    await api.post("/agents/builder/stop")
    await reactors.wait(301)

    for path in ("/", "/agents/builder"):
        assert "Ignored a stop" in await fetch_page(api, path)


@pytest.mark.parametrize(
    ("role", "owner", "expected_visible"),
    [("operator", "web", True), ("operator", "data", False), ("viewer", "web", False)],
)
async def test_controls_are_shown_only_to_callers_who_may_use_them(
    api, role, owner, expected_visible
):
    session = Session(await api.as_role("agent", owner="web"))
    await session.prompt()
    reader_api = await api.as_role(role, owner=owner)
    running_page = await fetch_page(reader_api, "/agents/shop")
    await api.post("/agents/shop/stop")
    await session.send("Stop")

    stopped_page = await fetch_page(reader_api, "/agents/shop")

    assert ("/do/stop_agent" in running_page) == expected_visible
    assert ("/do/send_message" in running_page) == expected_visible
    assert ("/do/resume_agent" in stopped_page) == expected_visible
    assert "Stopped until resumed" in stopped_page


async def test_fleet_shows_the_owner_only_of_agents_that_share_a_name(api):
    for owner, name in (("<web>", "builder"), ("data", "builder"), ("docs", "writer")):
        await (await api.as_role("agent", owner=owner)).register(name)

    page = await fetch_page(api, "/")

    assert "Owner: &lt;web&gt;" in page
    assert "Owner: data" in page
    assert "Owner: docs" not in page
    assert "owned by docs" in await fetch_page(api, "/agents/writer")
