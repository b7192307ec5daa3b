import asyncio
import itertools

import pytest
from playwright.async_api import expect

from tests.support.models import KEY, Call
from tests.web.browser.slow_network import (
    add_latency,
    double_click,
    freeze_guard_clock,
    get_center,
    wait_for_submissions,
)


@pytest.fixture
def route():
    return "direct"


@pytest.fixture
def home(home, models):
    home.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": models.url}
    return home


@pytest.fixture
async def error_page(running, admin):
    """The Errors page, which lists the groups "second" and "first" in that order."""
    agent = await running.api.register()
    for message in ("first", "second"):
        await running.api.error(agent, message)
    await admin.goto(f"{running.url}/errors")
    await add_latency(admin)
    return admin


async def list_resolved_titles(api):
    return [group["title"] for group in await api.get("/errors/groups", resolved="true")]


def get_resolve_button(page, title):
    return page.locator("tbody tr", has_text=title).get_by_role("button", name="Resolve")


@pytest.fixture
async def approve_buttons(running, admin, models):
    """The Approve buttons of two waiting calls."""
    agents = [await running.api.register(name) for name in ("one", "two")]
    for agent in agents:
        await running.api.status(agent)
    # With one more argument in the first call and no scrolling, the second button takes the
    # position of the first.
    first_call = Call("stop_agent", agent_id=agents[0], reason="Looping")
    models.plan([first_call, Call("stop_agent", agent_id=agents[1])], ["Done."])
    await admin.set_viewport_size({"width": 1280, "height": 1200})
    await admin.goto(f"{running.url}/assistant")
    await admin.get_by_label("Your question").fill("Stop both")
    await admin.get_by_role("button", name="Ask").click()
    buttons = admin.get_by_role("button", name="Approve")
    await expect(buttons).to_have_count(2, timeout=60_000)
    await add_latency(admin)
    return buttons


@pytest.mark.parametrize("interval_ms", [120, 400])
async def test_double_click_on_approve_leaves_the_next_call_waiting(
    running, admin, approve_buttons, interval_ms
):
    await double_click(approve_buttons.first, interval_ms)

    await wait_for_submissions(admin)
    assert len(await running.api.get("/events", type="conversation.call_decided")) == 1
    await expect(approve_buttons).to_have_count(1)
    await approve_buttons.click()
    await expect(admin.locator(".answer")).to_have_text("Done.")


async def test_approve_button_that_has_just_moved_up_ignores_a_click(
    running, admin, approve_buttons
):
    point = await get_center(approve_buttons.first)
    await approve_buttons.first.click()
    await freeze_guard_clock(admin)
    await expect(approve_buttons).to_have_count(1)

    await admin.mouse.click(*point)

    await wait_for_submissions(admin)
    assert len(await running.api.get("/events", type="conversation.call_decided")) == 1
    assert await get_center(approve_buttons) == pytest.approx(point, abs=12)


async def test_approve_button_that_has_just_appeared_ignores_a_click(running, admin, models):
    agent = await running.api.register()
    await running.api.status(agent)
    call_released = asyncio.Event()
    models.plan(["Checking.", call_released, Call("stop_agent", agent_id=agent)])
    await admin.goto(f"{running.url}/assistant")
    await admin.get_by_label("Your question").fill("Stop it")
    await admin.get_by_role("button", name="Ask").click()
    await expect(admin.locator(".answer")).to_have_text("Checking.", timeout=60_000)

    await freeze_guard_clock(admin)
    call_released.set()
    await expect(admin.locator(".approval")).to_be_visible()
    await admin.get_by_role("button", name="Approve").click(force=True)

    await wait_for_submissions(admin)
    assert await running.api.get("/events", type="conversation.call_decided") == []


@pytest.mark.parametrize("interval_ms", [120, 400])
async def test_double_click_on_resolve_resolves_one_group_and_undo_reopens_it(
    running, error_page, interval_ms
):
    await double_click(get_resolve_button(error_page, "second"), interval_ms)

    await wait_for_submissions(error_page)
    assert await list_resolved_titles(running.api) == ["second"]
    await expect(error_page.locator("#notice")).to_contain_text("Resolved “second”")
    await error_page.get_by_role("button", name="Undo").click()
    await expect(error_page.locator("tbody a")).to_have_text(["second", "first"])
    await expect(error_page.locator("#notice")).to_be_empty()


async def test_slow_double_click_that_the_system_reports_resolves_one_group(running, error_page):
    await get_resolve_button(error_page, "second").click()
    await expect(error_page.locator("tbody tr")).to_have_count(1)
    await expect(get_resolve_button(error_page, "first")).to_be_enabled()

    await error_page.mouse.down(click_count=2)
    await error_page.mouse.up(click_count=2)

    await wait_for_submissions(error_page)
    assert await list_resolved_titles(running.api) == ["second"]


async def test_click_as_a_new_error_arrives_resolves_nothing(running, error_page):
    await expect(get_resolve_button(error_page, "second")).to_be_enabled()
    point = await get_center(get_resolve_button(error_page, "second"))

    await freeze_guard_clock(error_page)
    await running.api.error("builder", "third")
    await expect(error_page.locator("tbody tr")).to_have_count(3)
    await error_page.mouse.click(*point)

    await wait_for_submissions(error_page)
    assert await list_resolved_titles(running.api) == []
    await expect(error_page.get_by_text("The page had just changed")).to_be_visible()


@pytest.fixture
async def reordering_errors(running, error_page):
    """Reports errors that keep changing the order of the groups."""

    async def report_errors():
        for message in itertools.cycle(("third", "fourth", "fifth")):
            await running.api.error("builder", message)
            await asyncio.sleep(0.1)

    task = asyncio.create_task(report_errors())
    await expect(error_page.locator("tbody tr")).to_have_count(5)
    yield
    task.cancel()


@pytest.mark.usefixtures("reordering_errors")
async def test_busy_page_pauses_under_the_pointer_so_that_a_click_works(error_page):
    first_row = error_page.locator("tbody tr").first
    await error_page.mouse.move(*await get_center(first_row.get_by_role("button")))
    title = await first_row.get_by_role("link").inner_text()

    await first_row.get_by_role("button").click()

    await expect(error_page.locator("#notice")).to_contain_text(f"Resolved “{title}”")


@pytest.mark.usefixtures("reordering_errors")
async def test_enter_on_a_focused_button_works_while_it_moves(error_page):
    await get_resolve_button(error_page, "fourth").focus()
    await expect(error_page.locator("tbody tr").first).not_to_contain_text("fourth")

    await error_page.keyboard.press("Enter")

    await expect(error_page.locator("#notice")).to_contain_text("Resolved “fourth”")
