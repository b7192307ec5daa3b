from playwright.async_api import expect

from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import ITSELF
from mcpolly.handlers.retention_reactor import RetentionReactor


async def test_admin_creates_keys_for_an_owner_and_moves_one(api, open_in_process, audit):
    page = await open_in_process("/setup")
    await page.get_by_label("Owner").fill("build team")
    await page.get_by_role("button", name="Create agent key").click()
    await expect(page.locator("#owners option[value='build team']")).to_be_attached()
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_label("Label").fill("on call")
    await page.get_by_label("Role").select_option("operator")
    await page.get_by_label("Owner").fill("build team")
    await page.get_by_role("button", name="Create key").click()
    await expect(page.locator("#keys .owner")).to_have_text(["build team", "build team", "itself"])

    row = page.locator("#keys tr", has_text="on call")
    await row.get_by_text("Change owner").click()
    await row.get_by_label("Move to").fill("<b>release</b>")
    assert await audit(page) == []
    await row.get_by_role("button", name="Move the key").click()

    await expect(row.locator(".owner")).to_have_text("<b>release</b>")
    key = (await api.get("/keys"))[0]
    assert (key["role"], key["owner"]) == ("operator", "<b>release</b>")


async def test_admin_confirms_a_pending_retention_pass(api, recorder, clock, open_in_process):
    await api.status(await api.register(), message="old")
    clock.advance(10 * 86_400)
    await RetentionReactor(Context(recorder, ITSELF), 9).run_check()
    event_count = (await api.get("/retention"))["pending"]["event_count"]
    page = await open_in_process("/settings")
    section = page.locator("#retention-pass")
    await expect(section).to_contain_text(f"will erase the text of {event_count} event")

    page.once("dialog", lambda dialog: dialog.accept())
    await section.get_by_role("button", name="Confirm").click()

    await expect(section).to_be_hidden()
    assert (await api.get("/retention"))["pending"] is None
