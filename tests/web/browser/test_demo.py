"""Every page, with the demo's data."""

import re

from playwright.async_api import expect

AGENT_TABS = [
    f"/agents/demo-coder?tab={tab}"
    for tab in ("activity", "runs", "calls", "errors", "usage", "info")
]
PAGES = [
    *("/", "/?at=20000", *AGENT_TABS, "/errors", "/errors?tab=feed", "/errors?tab=resolved"),
    *("/alerts", "/alerts/new", "/knowledge", "/knowledge?q=refund", "/knowledge/new"),
    *("/skills", "/skills/demo-review", "/skills/demo-review/edit"),
    *(f"/skills/demo-migration?tab={it}" for it in ("history", "changes", "uses")),
    *("/events", "/settings", "/setup", "/usage", "/assistant", "/login", "/reset"),
]


async def test_pages_are_accessible_in_both_themes_and_fit_a_phone(home, page, audit):
    server = home.serve(command="demo")
    await page.goto(re.search(r"http\S+", server.handed_over())[0])
    await expect(page.get_by_text("The agents are simulated")).to_be_visible()
    await expect(page.locator("#agents tbody tr")).to_have_count(8)
    await page.goto(f"{server.url}/errors")
    group = await page.locator("tbody a").first.get_attribute("href")

    findings = []
    for theme, width in (("light", 1280), ("dark", 390)):
        await page.emulate_media(color_scheme=theme)
        await page.set_viewport_size({"width": width, "height": 800})
        for path in (*PAGES, group):
            await page.goto(server.url + path)
            findings += await audit(page)
            assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        await page.keyboard.press("Control+k")
        await page.keyboard.type("demo")
        await expect(page.get_by_role("option").first).to_contain_text("demo-")
        findings += await audit(page)
    assert findings == []

    await page.goto(server.url)
    latest = await page.locator("#activity li").first.get_attribute("id")
    await expect(page.locator("#activity li").first).not_to_have_id(latest, timeout=60_000)
    await page.close()
    assert server.stop() == 0
    assert [it.name for it in home.folder.iterdir()] == [server.log.name]
