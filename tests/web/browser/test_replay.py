import asyncio
import re
from urllib.parse import quote

import pytest
from playwright.async_api import expect


@pytest.fixture
async def times(running):
    """An agent starts, works, fails and completes. These are the times of the four."""
    api, agent = running.api, await running.api.register()
    await api.status(agent, "starting", message="warming up")
    await api.status(agent, "running", message="compiling")
    await api.post("/errors", agent_id=agent, message="boom")
    await api.status(agent, "completed", message="all done")
    return [it["created_at"] for it in await api.get(f"/agents/{agent}/activity")][::-1]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_a_person_steps_through_the_past_and_returns(running, times, admin):
    row = admin.locator("#agents tbody tr")
    await expect(row).to_contain_text("all done")

    for message in ("boom", "compiling", "warming up"):
        await button(admin, "Previous event").click()
        await expect(row).to_contain_text(message)
    await expect(admin).to_have_url(f"{running.url}/?at={quote(times[0], ':')}")
    await expect(admin.locator("#replay")).to_contain_text("Replay")
    await expect(admin.locator("#activity")).not_to_contain_text("compiling")

    await button(admin, "Next error").click()
    await expect(admin.locator("#count-errored")).to_contain_text("1")
    await row.get_by_role("link").click()
    await expect(admin.locator("#standing")).to_contain_text("error")
    await admin.wait_for_load_state()
    await expect(button(admin, "Stop")).to_be_disabled()
    await expect(button(admin, "Set status")).to_be_disabled()

    await button(admin, "Back to live").click()
    await expect(admin.locator("#standing")).to_contain_text("completed")
    await expect(admin).not_to_have_url(re.compile("at="))
    await admin.go_back()
    await expect(admin.locator("#standing")).to_contain_text("error")


@pytest.mark.parametrize("route", ["direct"])
async def test_scrubbing_rewinds_and_playing_runs_on_to_the_present(times, admin):
    slider = admin.get_by_label("Moment")
    await slider.fill(str(int(await slider.input_value()) - 200))
    await expect(admin.get_by_text("No agent had registered by then")).to_be_visible()

    await button(admin, "Play at 1×").click()
    await expect(button(admin, "Play at 1×")).to_have_attribute("aria-pressed", "true")
    await button(admin, "Play at 100×").click()

    await expect(admin.locator("#replay .mode")).to_contain_text("Live")
    await expect(admin.locator("#agents")).to_contain_text("all done")


async def test_the_command_bar_works_by_keyboard_alone(running, times, admin):
    await running.api.status("builder", message="正在读取内部文档")
    await running.api.status("builder", message="moved on")
    async with asyncio.timeout(20):
        while not (await running.api.get("/search", q="moved"))["activity"]:
            await asyncio.sleep(0.02)

    await admin.keyboard.press("Control+k")
    await admin.keyboard.type("boom")
    await admin.keyboard.press("Enter")
    await expect(admin.get_by_role("heading", level=1)).to_have_text("boom")

    await admin.wait_for_load_state()
    await admin.keyboard.press("Meta+k")
    await admin.keyboard.insert_text("内部")
    await expect(admin.get_by_role("option")).to_have_count(1)
    await admin.keyboard.press("Enter")
    await expect(admin.locator(".past tbody tr").first).to_contain_text("内部文档")

    await admin.wait_for_load_state()
    await admin.keyboard.press("Control+k")
    await expect(admin.get_by_role("option")).to_have_count(9)
    await expect(admin.get_by_role("option").first).to_have_attribute("aria-selected", "true")
    await admin.keyboard.press("ArrowUp")
    await admin.keyboard.press("Enter")
    await expect(admin).to_have_url(f"{running.url}/settings")
    await admin.wait_for_load_state()
    await admin.keyboard.press("Control+k")
    await expect(admin.get_by_role("dialog")).to_be_visible()
    await admin.keyboard.press("Escape")
    await expect(admin.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("route", ["direct"])
async def test_the_slider_s_ends_stay_in_their_stretch_and_a_jump_keeps_the_view(
    running, times, admin
):
    await admin.goto(f"{running.url}/agents/builder?tab=runs&span=hour&at=2020-01-01T10:30")
    slider = admin.get_by_label("Moment")
    for key, shown in (("End", "10:59:59"), ("Home", "10:00:00")):
        await slider.press(key)
        await expect(admin.locator(".mode")).to_contain_text(shown)

    await admin.get_by_text("Go to…").click()
    await admin.get_by_label("Time, in").fill("2021-02-03T04:05")
    await button(admin, "Go").click()
    await expect(admin.locator(".mode")).to_contain_text("2021-02-03 04:05:00 CST")
    await expect(admin).to_have_url(re.compile("tab=runs&span=hour"))
