from playwright.async_api import expect

from tests.support.captures import Session


async def test_a_person_messages_and_stops_a_session_and_sees_each_step(running, admin, audit):
    session = Session(running.api)
    await session.prompt()
    await running.api.post("/usage", agent_id="shop", model="gpt-4o", input_tokens=1_000_000)
    await expect(admin.locator("#agents")).to_contain_text("~$2.50")
    await admin.locator("#agents").get_by_role("link", name="shop").click()
    await admin.wait_for_load_state()

    await admin.locator("#send-message summary").click()
    await admin.get_by_label("To the model").fill("Use staging")
    await admin.get_by_role("button", name="Send").click()
    await expect(admin.get_by_text("Message waiting")).to_be_visible()
    assert "Use staging" in str(await session.before())
    await expect(admin.get_by_text("Message delivered")).to_be_visible()

    steps = admin.locator("#stop-steps")
    await admin.locator("#stop summary").click()
    await admin.get_by_role("button", name="Request stop").click()
    await expect(steps).to_contain_text("not yet delivered")
    await session.before()
    await expect(steps).not_to_contain_text("not yet delivered")
    await expect(steps).to_contain_text("not yet obeyed")
    await session.send("Stop")
    await expect(steps).to_contain_text("denied until a person resumes it")
    assert await audit(admin) == []
    assert f"{running.url}/agents/" in (await session.prompt())["stopReason"]
    await admin.get_by_role("button", name="Resume").click()
    await expect(steps).to_be_hidden()
    assert await session.prompt() == {}


async def test_a_budget_that_only_stops_is_made_on_the_form(running, admin):
    await running.api.post("/usage", agent_id=await running.api.register(), cost_usd=3)
    await admin.goto(f"{running.url}/alerts/new")
    await admin.get_by_label("Name").fill("Budget")
    await admin.get_by_label("Alert when one").select_option("cost_exceeded")
    await admin.get_by_label("Limit, in US dollars").fill("2.50")
    await admin.get_by_label("Then").select_option("stop")
    await expect(admin.locator("#backtest")).to_contain_text("has cost $3.00")

    await admin.get_by_role("button", name="Save rule").click()

    await expect(admin.locator("#rules")).to_contain_text("$2.50 each · and is stopped")
