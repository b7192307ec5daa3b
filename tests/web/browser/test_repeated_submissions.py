import re

import pytest
from playwright.async_api import expect

from tests.web.browser.slow_network import (
    add_latency,
    double_click,
    drop_next_reply,
    freeze_guard_clock,
    press_enter_twice,
    wait_for_submissions,
)

KEY_PATTERN = r"mcp_[\w-]{43}"


@pytest.fixture
def route():
    return "direct"


async def open_page(page, url):
    await page.goto(url)
    await add_latency(page)


async def count_events(api, event_type):
    return len(await api.get("/events", type=event_type))


def ignore_network_errors(problems):
    problems[:] = [text for text in problems if not re.search("fetch|ERR_FAILED|401", text)]


async def open_reset_form(running, page):
    await page.goto(f"{running.url}/reset")
    await page.get_by_role("button", name="Write a code on the host").click()
    await expect(page.get_by_text("The code is on the host")).to_be_visible()
    await page.get_by_label("Code").fill(running.server.handed_over().split()[-1])
    await add_latency(page)


async def assert_shown_key_is_only_admin_key(running, page):
    await expect(page.get_by_text("Your new admin key")).to_be_visible()
    [key] = re.findall(KEY_PATTERN, await page.content())
    reply = await page.request.get(f"{running.url}/api/v1/keys", headers={"X-API-Key": key})
    assert sorted(key["revoked"] for key in await reply.json()) == [False, True]


async def test_double_click_on_send_sends_one_message_and_a_later_one_is_sent(running, admin):
    agent = await running.api.register()
    await running.api.status(agent)
    await open_page(admin, f"{running.url}/agents/{agent}")

    for expected_count in (1, 2):
        await admin.locator("#send-message summary").click()
        await admin.get_by_label("To the model").fill("Use staging")
        await double_click(admin.get_by_role("button", name="Send"), 60)
        await expect(admin.get_by_text("Message waiting")).to_have_count(expected_count)
        await wait_for_submissions(admin)

        assert await count_events(running.api, "agent.message_sent") == expected_count


async def test_double_click_on_save_rule_creates_one_rule(running, admin, receiver):
    await open_page(admin, f"{running.url}/alerts/new")
    await admin.get_by_label("Name").fill("Builds")
    await admin.get_by_label("Webhook URL").fill(receiver.url)

    await double_click(admin.get_by_role("button", name="Save rule"), 60)

    await expect(admin.locator("#secret pre")).to_be_visible()
    await wait_for_submissions(admin)
    assert len(await running.api.get("/alerts")) == 1


@pytest.mark.parametrize("interval_ms", [60, 300])
async def test_double_click_on_create_key_creates_and_shows_one_key(running, admin, interval_ms):
    await open_page(admin, f"{running.url}/setup")

    await double_click(admin.get_by_role("button", name="Create agent key"), interval_ms)

    await expect(admin.locator("#secret .notice")).to_have_count(1)
    await wait_for_submissions(admin)
    assert len(await running.api.get("/keys")) == 2


async def test_enter_twice_creates_one_key_and_typing_again_creates_another(running, admin):
    await open_page(admin, f"{running.url}/setup")

    for expected_count in (1, 2):
        await admin.get_by_label("Label").fill("laptop")
        await press_enter_twice(admin, 300)
        await wait_for_submissions(admin)

        assert len(await running.api.get("/keys")) == 1 + expected_count
        await expect(admin.locator("#secret .notice")).to_have_count(expected_count)


@pytest.mark.parametrize("interval_ms", [60, 300])
async def test_double_clicks_on_test_and_disable_each_act_once(
    running, admin, receiver, interval_ms
):
    await running.api.rule(receiver.url)
    await open_page(admin, f"{running.url}/alerts")

    await double_click(admin.get_by_role("button", name="Test"), interval_ms)
    await expect(admin.locator("#alerts .state").last).to_have_text("sent")
    await wait_for_submissions(admin)
    assert len(await running.api.get("/alerts/history")) == 1

    await double_click(admin.get_by_role("button", name="Disable"), interval_ms)
    await wait_for_submissions(admin)
    await expect(admin.locator("#rules .state")).to_have_text("disabled")
    assert await count_events(running.api, "rule.changed") == 1


async def test_enter_twice_on_disable_activates_no_other_button(running, admin, receiver):
    await running.api.rule(receiver.url)
    await open_page(admin, f"{running.url}/alerts")
    await admin.get_by_role("button", name="Disable").focus()

    await admin.keyboard.press("Enter")
    await freeze_guard_clock(admin)
    await admin.get_by_role("button", name="Enable").wait_for(state="attached")
    await admin.keyboard.press("Enter")

    await wait_for_submissions(admin)
    assert await running.api.get("/alerts/history") == []
    assert await count_events(running.api, "rule.changed") == 1


async def test_retry_after_a_lost_reply_shows_the_key_that_was_created(running, admin, problems):
    await open_page(admin, f"{running.url}/settings")
    await drop_next_reply(admin, "**/do/create_key*")
    await admin.get_by_label("Label").fill("wall screen")
    await admin.get_by_role("button", name="Create key").click()
    await expect(admin.get_by_role("alert")).to_contain_text("did not answer")

    await admin.get_by_role("button", name="Create key").click()

    key = await admin.locator("#secret pre").first.inner_text()
    keys = await running.api.get("/keys")
    [created_key] = [row for row in keys if row["label"] == "wall screen"]
    assert key.endswith(created_key["key_prefix"])
    await expect(admin.get_by_role("alert")).to_be_hidden()
    ignore_network_errors(problems)


async def test_retry_of_a_skill_upload_after_a_lost_reply_opens_the_skill(running, admin, problems):
    await open_page(admin, f"{running.url}/skills/_new")
    await drop_next_reply(admin, "**/skills/_save*")
    await admin.get_by_role("button", name="Publish").click()
    await expect(admin.get_by_role("alert")).to_contain_text("did not answer")

    await admin.get_by_role("button", name="Publish").click()

    await expect(admin).to_have_url(f"{running.url}/skills/my-skill")
    assert await count_events(running.api, "skill.published") == 1
    ignore_network_errors(problems)


async def test_double_click_on_index_keeps_the_first_result(running, admin):
    await open_page(admin, f"{running.url}/knowledge/new")
    upload = {"name": "plan.md", "mimeType": "text/markdown", "buffer": b"# Plan"}
    await admin.get_by_label("Files").set_input_files(upload)

    await double_click(admin.get_by_role("button", name="Index"), 60)

    await expect(admin.locator("#notice")).not_to_be_empty()
    await wait_for_submissions(admin)
    await expect(admin.locator("#notice")).to_contain_text("plan.md is indexed")


async def test_double_click_on_log_in_opens_one_login(running, page):
    await open_page(page, f"{running.url}/login")
    await page.get_by_label("API key").fill(running.api.key)

    await double_click(page.get_by_role("button", name="Log in"), 100)

    await expect(page).to_have_url(f"{running.url}/")
    assert await count_events(running.api, "login.opened") == 1


async def test_double_click_on_reset_shows_the_new_admin_key(running, page):
    await open_reset_form(running, page)

    await double_click(page.get_by_role("button", name="Revoke admin keys"), 120)

    await assert_shown_key_is_only_admin_key(running, page)


async def test_reload_after_a_lost_reset_reply_shows_the_new_admin_key(running, page, problems):
    await open_reset_form(running, page)
    await drop_next_reply(page, re.compile(r"/reset(\?|$)"))
    await page.get_by_role("button", name="Revoke admin keys").click()
    await page.wait_for_function("() => location.protocol == 'chrome-error:'")

    await page.reload()

    await assert_shown_key_is_only_admin_key(running, page)
    ignore_network_errors(problems)


async def test_dismissed_confirmation_reports_no_failure(running, admin):
    await admin.goto(f"{running.url}/settings")

    await admin.get_by_role("button", name="Revoke").click()

    await admin.get_by_role("button", name="Revoke").click(trial=True)
    await expect(admin.locator("#notice")).to_be_empty()
