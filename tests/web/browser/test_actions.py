import pytest
from playwright.async_api import expect

from tests.support import verifier

direct = pytest.mark.parametrize("route", ["direct"])


async def test_an_admin_stops_an_agent_takes_it_back_and_sets_its_state(running, admin):
    api, standing = running.api, admin.locator("#standing")
    agent = await api.register()
    await admin.goto(f"{running.url}/agents/{agent}")
    await admin.locator("#stop summary").click()
    await admin.get_by_label("Reason").fill("Over budget")
    await admin.get_by_role("button", name="Request stop").click()
    await expect(admin.get_by_role("alert")).to_contain_text("never reported")

    await api.status(agent)
    await expect(standing).to_contain_text("running")
    await admin.get_by_role("button", name="Request stop").click()
    await expect(standing).to_contain_text("Stop requested")
    assert (await api.get(f"/agents/{agent}/stop"))["reason"] == "Over budget"

    await admin.get_by_role("button", name="Cancel stop").click()
    await expect(standing).to_contain_text("running")
    await admin.get_by_text("Set status").click()
    await admin.get_by_role("combobox", name="State").select_option("paused")
    await admin.get_by_role("button", name="Set", exact=True).click()
    await expect(standing).to_contain_text("paused")
    await expect(admin.locator("#set-status summary")).to_be_focused()


@direct
async def test_a_resolved_group_comes_back_when_its_error_does(running, admin):
    agent = await running.api.register()
    await running.api.post("/errors", agent_id=agent, message="boom 1")
    await admin.get_by_role("link", name="Errors").click()
    await admin.wait_for_load_state()

    await admin.get_by_role("button", name="Resolve").click()
    await expect(admin.get_by_text("No open errors")).to_be_visible()
    await running.api.post("/errors", agent_id=agent, message="boom 2")

    await expect(admin.locator("tbody tr")).to_contain_text("Reopened boom 2")


async def test_an_auditor_filters_the_log_and_downloads_the_selection(running, admin):
    for name in ("one", "two"):
        await running.api.status(await running.api.register(name), message=f"from {name}")
    await admin.get_by_role("link", name="Events").click()
    await admin.get_by_role("textbox", name="Agent").fill("two")
    await admin.get_by_label("Type").select_option("agent.status_posted")
    await admin.get_by_role("button", name="Filter").click()

    await admin.locator("tbody summary").click()
    await expect(admin.locator("tbody pre")).to_contain_text('"text_hash"')
    async with admin.expect_download() as download:
        await admin.get_by_role("link", name="Download selection").click()

    events = verifier.verify((await (await download.value).path()).read_text())
    assert [it["text"] for it in events if it["text"]] == [{"message": "from two"}]


@direct
async def test_settings_manage_keys_and_rebuild_projections(running, admin):
    admin.on("dialog", lambda dialog: dialog.accept())
    await admin.get_by_role("link", name="Settings").click()
    await admin.wait_for_load_state()
    await admin.get_by_label("Label").fill("wall screen")
    await admin.get_by_label("Role").select_option("viewer")
    await admin.get_by_role("button", name="Create key").click()
    row = admin.locator("#keys tr", has_text="wall screen")
    await expect(row).to_contain_text("viewer")
    key = await admin.locator("#secret pre").inner_text()

    await row.get_by_role("button", name="Revoke").click()
    await expect(row).to_contain_text("Revoked")
    assert key in await admin.content()
    await admin.reload()
    assert key not in await admin.content()

    await admin.locator("#projection-agents").get_by_role("button").click()
    await expect(admin.locator("#notice")).to_contain_text("Rebuilt agents from")
    await admin.get_by_role("link", name="Events").click()
    await expect(admin.locator("tbody tr").first).to_contain_text("log.projections_rebuilt")


@direct
async def test_the_theme_follows_the_system_until_it_is_switched(admin):
    def is_dark():
        return admin.evaluate(
            "getComputedStyle(document.documentElement).backgroundColor != 'rgb(255, 255, 255)'"
        )

    await admin.emulate_media(color_scheme="dark")
    assert await is_dark()

    await admin.get_by_role("button", name="Theme").click()
    await admin.reload()
    assert not await is_dark()
