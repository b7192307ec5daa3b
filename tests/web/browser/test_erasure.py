import pytest
from playwright.async_api import expect

from tests.support.models import KEY
from tests.web.browser.slow_network import add_latency, double_click


@pytest.fixture
def home(home, models):
    home.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": models.url}
    return home


@pytest.mark.parametrize("route", ["direct"])
async def test_an_admin_erases_events_an_agent_and_a_document(running, admin, audit):
    async def erase(path, **fields):
        await admin.goto(running.url + path)
        await expect(admin.locator("#view")).to_contain_text("private")
        await admin.get_by_text("Erase…").click()
        for label, value in (fields | {"Why": "Asked for"}).items():
            await admin.get_by_label(label).fill(value)
        assert await audit(admin) == []
        await admin.get_by_role("button", name="Preview the erasure").click()
        await expect(admin.locator("#erasure-preview tbody")).to_contain_text("private")
        assert await audit(admin) == []
        await admin.get_by_role("button", name="Erase the text").click()
        await expect(admin.locator("#notice")).to_contain_text("Erased the text of 1 event")
        await expect(admin.get_by_text("private").locator("visible=true")).to_have_count(0)

    api = running.api
    await api.status(await api.register("other"), message="private words")
    await erase("/events", Positions=str(await api.head()))
    await erase(f"/agents/{await api.register('private name')}?tab=info")
    await expect(admin.get_by_role("heading", level=1)).to_have_text("[erased]")
    document = await api.index("a.md", "private text", wait_seconds=0)
    await erase(f"/knowledge/{document['document_id']}")


async def preview_erasure(page, url, **fields):
    await page.goto(url)
    await add_latency(page)
    await page.get_by_text("Erase…").click()
    for label, value in (fields | {"Why": "Asked for"}).items():
        await page.get_by_label(label).fill(value)
    await double_click(page.locator("#erase button"), 300)


async def assert_backup_warning_replaces_view(page, problems):
    await expect(page.locator("#notice")).to_contain_text("These backups still hold it")
    await expect(page.locator("#view")).to_be_empty()
    await expect(page.get_by_role("link", name="Back to the")).to_be_visible()
    await expect(page.get_by_text("this page is stale")).to_be_hidden()
    problems[:] = [text for text in problems if "404" not in text]


@pytest.mark.parametrize("route", ["direct"])
async def test_erasure_by_position_shows_count_and_events_before_erasing(running, admin):
    agent = await running.api.register()
    for number in range(25):
        await running.api.status(agent, message=f"private {number}")
    head = await running.api.head()

    await preview_erasure(admin, f"{running.url}/events", Positions=f"{head - 24}-{head}")

    preview = admin.locator("#erasure-preview")
    await expect(preview).to_contain_text("Erase the text of 25 events?")
    await expect(preview.locator("tbody tr").first).to_contain_text("private 0")
    await expect(preview).to_contain_text("And 5 more")
    await preview.get_by_role("button", name="Cancel").click()
    await expect(preview).to_be_hidden()
    assert await running.api.get("/events", type="log.erased") == []


@pytest.mark.parametrize("route", ["direct"])
@pytest.mark.parametrize("tab", ["history", "changes"])
async def test_erasing_a_skill_shows_the_backup_warning(running, admin, home, problems, tab):
    await running.api.skill(content="private")
    home.run("backup")
    await preview_erasure(admin, f"{running.url}/skills/deploy?tab={tab}")

    await double_click(admin.get_by_role("button", name="Erase the text"), 120)

    await assert_backup_warning_replaces_view(admin, problems)
    assert len(await running.api.get("/events", type="log.erased")) == 1


@pytest.mark.parametrize("route", ["direct"])
async def test_erasing_a_conversation_shows_the_backup_warning(
    running, admin, home, models, problems
):
    models.plan(["A private answer."])
    await admin.goto(f"{running.url}/assistant")
    await admin.get_by_label("Your question").fill("A private question")
    await admin.get_by_role("button", name="Ask").click()
    await expect(admin.locator(".answer")).to_have_text("A private answer.", timeout=60_000)
    home.run("backup")
    await preview_erasure(admin, admin.url)

    await double_click(admin.get_by_role("button", name="Erase the text"), 120)

    await assert_backup_warning_replaces_view(admin, problems)
