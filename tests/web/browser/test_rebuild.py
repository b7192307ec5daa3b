import asyncio

import pytest
from playwright.async_api import expect

from tests.web.browser.slow_network import add_latency, double_click


@pytest.fixture
async def rebuild_outcome(recorder, open_in_process, monkeypatch):
    """Starts a rebuild from Settings. It ends when this future gets a result or an exception."""
    outcome = asyncio.get_running_loop().create_future()
    approach = recorder.rebuilder.approach

    async def approach_and_wait(*arguments):
        await approach(*arguments)
        await outcome

    monkeypatch.setattr(recorder.rebuilder, "approach", approach_and_wait)
    page = await open_in_process("/settings")
    await add_latency(page)
    await double_click(page.locator("#projection-agents").get_by_role("button"), 120)
    await expect(page.locator("#notice")).to_contain_text("old data serves until it ends")
    return outcome


async def test_rebuild_that_fails_after_the_reply_is_shown_as_failed(rebuild_outcome, page):
    rebuild_outcome.set_exception(OSError("private text"))

    await expect(page.get_by_role("alert")).to_contain_text("The rebuild of agents failed")
    await page.reload()
    await expect(page.locator("#projection-agents")).to_contain_text("failed Unexpected OSError.")


async def test_rebuild_that_succeeds_after_the_reply_says_so(api, rebuild_outcome, page):
    rebuild_outcome.set_result(None)

    await expect(page.locator("#notice")).to_contain_text("Rebuilt agents from 2 events")
    assert len(await api.get("/events", type="log.projections_rebuilt")) == 1
