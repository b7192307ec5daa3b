import asyncio
import re

import pytest
from playwright.async_api import expect

direct = pytest.mark.parametrize("route", ["direct"])


async def test_the_fleet_follows_agents_live(running, admin):
    await expect(admin.get_by_text("No agent has registered yet")).to_be_visible()

    agent = await running.api.register("<b>builder</b>")
    await running.api.status(agent, "waiting", message="\x1b[31mMay I <i>push</i>?")

    await expect(admin.locator("#agents")).to_contain_text("<b>builder</b>")
    await expect(admin.locator("#count-attention")).to_contain_text("1")
    await expect(admin.locator("#activity li").first).to_contain_text("May I <i>push</i>?")
    await expect(admin.locator("#agents time")).to_have_attribute("title", re.compile("CST$"))


@direct
async def test_an_update_keeps_typed_text_focus_and_scroll(running, admin):
    api = running.api
    for n in range(25):
        await api.register(f"agent {n}")
    await admin.get_by_label("Filter by name").press_sequentially("agent")
    await expect(admin).to_have_url(f"{running.url}/?name=agent")
    await api.status("agent 3", message="first update")
    await expect(admin.locator("#agents")).to_contain_text("first update")
    await admin.keyboard.type(" ")
    await expect(admin.get_by_label("Filter by name")).to_have_value("agent ")

    link = admin.locator("#agents").get_by_role("link", name="agent 7", exact=True)
    await link.focus()
    await admin.evaluate("scrollTo(0, document.body.scrollHeight)")
    scrolled = await admin.evaluate("scrollY")
    await api.status("agent 7", "waiting")

    await expect(admin.locator("#agents tbody tr").first).to_contain_text("agent 7")
    await expect(link).to_be_focused()
    assert scrolled > 0
    assert await admin.evaluate("scrollY") == pytest.approx(scrolled, abs=2)


@direct
async def test_updates_wait_while_text_is_selected(running, admin):
    agent = await running.api.register()
    await running.api.status(agent, message="copy me")
    await admin.locator("#agents").get_by_text("copy me").select_text()

    await running.api.status(agent, message="newer")

    await expect(admin.get_by_text("Paused while text is selected")).to_be_visible()
    assert (await admin.evaluate("getSelection().toString()")).strip() == "copy me"
    await admin.evaluate("getSelection().removeAllRanges()")
    await expect(admin.locator("#agents")).to_contain_text("newer")


async def test_a_cut_shows_as_stale_and_a_restart_resumes(running, admin, home, problems):
    agent = await running.api.register()
    await expect(admin.locator("#agents")).to_contain_text("builder")

    await asyncio.to_thread(running.server.stop)
    await expect(admin.get_by_text("this page is stale")).to_be_visible()
    await asyncio.to_thread(home.serve, running.server.port, {"MCPOLLY_PUBLIC_URL": running.url})
    await running.api.status(agent, message="after the restart")

    await expect(admin.locator("#agents")).to_contain_text("after the restart")
    await expect(admin.get_by_text("this page is stale")).to_be_hidden()
    problems[:] = [
        it for it in problems if "502" not in it and "fetch" not in it and "ERR_CONN" not in it
    ]


@direct
async def test_the_seventh_tab_loads_and_all_are_live(running, admin):
    tabs = [admin, *[await admin.context.new_page() for _ in range(7)]]
    for tab in tabs:
        await tab.goto(running.url)
    await tabs.pop(0).close()

    await running.api.register()

    for tab in tabs:
        await expect(tab.locator("#agents")).to_contain_text("builder")


@direct
async def test_an_ended_login_leaves_the_page(running, admin):
    await admin.goto(f"{running.url}/settings")
    [login] = await running.api.get("/logins")

    await running.api.delete(f"/logins/{login['id']}", 204)

    await expect(admin).to_have_url(f"{running.url}/login?next=/settings")


@direct
async def test_updates_wait_while_a_row_is_open(running, admin):
    agent = await running.api.register()
    await running.api.post("/errors", agent_id=agent, message="first", stack_trace="its trace")
    await admin.goto(f"{running.url}/errors?tab=feed")
    await admin.get_by_text("first").click()

    await running.api.post("/errors", agent_id=agent, message="second")

    await expect(admin.get_by_text("Paused while a row is open")).to_be_visible()
    await expect(admin.locator("tbody tr")).to_have_count(1)
    await admin.get_by_text("first").click()
    await expect(admin.locator("tbody tr")).to_have_count(2)


@direct
async def test_a_page_that_the_new_login_may_not_see_is_taken_away(running, admin, problems):
    await admin.goto(f"{running.url}/settings")
    viewer = await running.api.as_role("viewer")

    await admin.request.post(f"{running.url}/login", form={"api_key": viewer.key})

    await expect(admin.get_by_text("needs a key with the role admin")).to_be_visible()
    problems[:] = [it for it in problems if "403" not in it]
