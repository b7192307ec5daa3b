"""Real pointer and keyboard input over a link with latency."""

import asyncio

LATENCY_MS = 150


async def add_latency(page):
    """Delay each of the page's requests by `LATENCY_MS`."""
    session = await page.context.new_cdp_session(page)
    await session.send("Network.enable")
    conditions = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    await session.send("Network.emulateNetworkConditions", conditions | {"latency": LATENCY_MS})


async def get_center(locator):
    """Return the viewport coordinates of the middle of `locator`."""
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def double_click(button, interval_ms):
    """Click `button`, and click the same point again `interval_ms` later, whatever is there."""
    await button.click(trial=True)
    point = await get_center(button)
    await _repeat_input(lambda: button.page.mouse.click(*point), interval_ms)


async def press_enter_twice(page, interval_ms):
    """Press Enter twice, `interval_ms` apart, whatever has the focus."""
    await _repeat_input(lambda: page.keyboard.press("Enter"), interval_ms)


async def _repeat_input(send_input, interval_ms):
    await asyncio.gather(send_input(), asyncio.sleep(interval_ms / 1000))
    await send_input()


async def freeze_guard_clock(page):
    """Make every later change of the page count as recent, however slowly the test runs."""
    await page.evaluate("() => { performance.now = () => 1e9 }")


async def wait_for_submissions(page):
    """Wait until no form of the page has a request in flight."""
    await page.locator("form.htmx-request").first.wait_for(state="detached")


async def drop_next_reply(page, url_pattern):
    """Let the next request that matches `url_pattern` reach the server, and lose its reply."""

    async def drop_reply(route):
        await route.fetch(max_redirects=0)
        await route.abort()

    await page.route(url_pattern, drop_reply, times=1)
