import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.support.models import KEY, Call
from tests.support.talk import everything


@pytest.fixture
def home(home, models):
    command, *arguments = everything()
    servers = {"mcpServers": {"everything": {"command": command, "args": arguments}}}
    (home.folder / "servers.json").write_text(json.dumps(servers))
    home.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": models.url}
    home.env |= {"MCPOLLY_ASSISTANT_SERVERS": "servers.json"}
    return home


async def test_a_question_leads_to_calls_an_approval_and_a_streamed_answer(
    running, admin, models, audit
):
    api, rest = running.api, asyncio.Event()
    await api.error(await api.register("checkout"), "The card was declined")
    position, [group] = await api.head(), await api.get("/errors/groups")
    models.plan(
        [Call("list_errors")],
        ["I will add them up.", Call("everything__get-sum", a=40, b=2)],
        ["The **card** was ", rest, f"[declined](/events/{position})."],
    )
    await admin.goto(f"{running.url}/errors/{group['id']}")
    await admin.get_by_role("link", name="Explain").click()
    await expect(admin.get_by_label("Your question")).to_have_value(re.compile(group["id"]))
    await admin.wait_for_load_state()
    assert models.asked == []
    await admin.get_by_label("Your question").press("Enter")

    await expect(admin.locator(".approval")).to_contain_text('"a": 40', timeout=60_000)
    await admin.locator(".call summary").click()
    await expect(admin.locator(".call")).to_contain_text("The card was declined")
    assert await audit(admin) == []
    await admin.get_by_role("button", name="Approve").click()
    await expect(admin.locator(".answer strong")).to_have_text("card")
    await expect(admin.get_by_role("button", name="Cancel")).to_be_visible()
    assert "The sum of 40 and 2 is 42." in models.last_seen
    rest.set()
    await expect(admin.get_by_role("button", name="Cancel")).to_be_hidden()

    models.plan([Call("everything__echo", message="Never said")], ["Very well."])
    await admin.get_by_label("Your question").fill("Say something")
    await admin.get_by_role("button", name="Ask").click()
    await admin.get_by_role("button", name="Deny").click()
    await expect(admin.locator(".answer").last).to_have_text("Very well.")
    await expect(admin.get_by_label("Your question")).to_have_value("")
    assert "Echo: Never said" not in models.last_seen

    await admin.get_by_role("link", name="declined", exact=True).click()
    await expect(admin.get_by_role("heading", level=1)).to_contain_text("checkout")


@pytest.mark.parametrize("route", ["direct"])
async def test_the_page_follows_a_long_answer_to_its_approval(running, admin, models):
    rest = asyncio.Event()
    models.plan(["Starting.\n\n", rest, "More.\n\n" * 80, Call("everything__echo", message="Hi")])
    await admin.goto(f"{running.url}/assistant")
    await admin.get_by_label("Your question").fill("Go on")
    await admin.evaluate("const { ask } = document.forms; ask.requestSubmit(); ask.requestSubmit()")
    await expect(admin.locator(".answer")).to_have_text("Starting.", timeout=60_000)
    await admin.wait_for_load_state()

    rest.set()

    await expect(admin.get_by_role("button", name="Approve")).to_be_in_viewport()
    await expect(admin.locator("#earlier li")).to_have_text([re.compile("waiting for you")])
