from playwright.async_api import expect
from standardwebhooks import Webhook


async def test_a_rule_is_tried_on_the_past_saved_and_then_managed(running, admin, receiver, audit):
    api = running.api
    for name in ("build-1", "build-2", "other"):
        await api.error(await api.register(name), "Old failure")

    await admin.get_by_role("link", name="Alerts").click()
    await admin.get_by_role("link", name="New rule").click()
    await expect(admin.locator("#backtest")).to_contain_text("Would have fired 3 times")
    await admin.get_by_label("Agents", exact=True).fill("build-*")
    await expect(admin.locator("#backtest tbody tr")).to_have_count(2)
    await expect(admin.get_by_label("How many")).to_be_hidden()
    await admin.get_by_label("Name").fill("Builds")
    await admin.get_by_label("Webhook URL").fill("not a url")
    await admin.get_by_role("button", name="Save rule").click()
    await expect(admin.get_by_role("alert")).to_contain_text("webhook_url must be")
    await admin.get_by_label("Webhook URL").fill(receiver.url)
    await admin.get_by_role("button", name="Save rule").click()
    secret = await admin.locator("#secret pre").inner_text()
    await admin.get_by_role("link", name="Back to the rules").click()

    receiver.script.append(403)
    await api.error("build-1", "New failure")
    await expect(admin.locator("#rules")).to_contain_text("403 Forbidden")
    await admin.get_by_role("link", name="build-1 reported an error").click()
    await admin.wait_for_load_state()
    await admin.get_by_role("button", name="Redeliver").click()
    await expect(admin.locator("#attempts .state")).to_have_text(["sent", "failed"])
    assert await audit(admin) == []
    request = receiver.accepted[0]
    await admin.goto(Webhook(secret).verify(request.body, request.headers)["url"])
    await expect(admin.locator(".past tbody tr").first).to_contain_text("New failure")

    await admin.goto(f"{running.url}/alerts")
    await admin.get_by_role("button", name="Test").click()
    await expect(admin.locator("#alerts .state")).to_have_text(["sent", "sent"])
    await admin.get_by_text("Snooze", exact=True).click()
    await admin.get_by_role("button", name="Start snooze").click()
    await admin.get_by_role("button", name="Wake").click()
    await admin.get_by_role("button", name="Disable").click()
    await expect(admin.locator("#rules .state")).to_have_text("disabled")
    await admin.locator("#rules").get_by_role("link", name="Builds").click()
    await admin.wait_for_load_state()
    await admin.get_by_label("Alert when one").select_option("error_rate")
    await admin.get_by_label("How many").fill("2")
    await expect(admin.locator("#backtest")).to_contain_text("Would have fired once")
    await admin.get_by_role("button", name="Save rule").click()
    await expect(admin.locator("#rules")).to_contain_text("2 in 5 min")
    await admin.wait_for_load_state()
    admin.once("dialog", lambda it: it.accept())
    await admin.get_by_role("button", name="Delete").click()
    await expect(admin.get_by_text("No rules yet")).to_be_visible()
    await expect(admin.locator("#alerts tbody tr")).to_have_count(2)


async def test_broken_rule_shows_its_problem_and_the_form_repairs_it(running, admin, audit):
    api = running.api
    await api.rule(None, agent_id=await api.register("old-agent"), action="stop", name="Failures")
    await api.post("/erasures", agent_id="old-agent", reason="test")

    await admin.goto(f"{running.url}/alerts")
    await expect(admin.locator("#rules .state")).to_have_text("broken")
    await expect(admin.locator("#rules .failure")).to_contain_text("agent was erased")
    assert await audit(admin) == []
    await admin.get_by_role("link", name="Failures").click()
    await admin.wait_for_load_state()
    await expect(admin.locator("#view > .refused")).to_contain_text("choose another agent")
    await admin.get_by_label("Agents", exact=True).fill("build-*")
    await admin.get_by_role("button", name="Save rule").click()

    await expect(admin.locator("#rules .state")).to_have_text("enabled")
