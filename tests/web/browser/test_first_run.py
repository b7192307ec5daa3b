import json
import re
import shlex
from subprocess import PIPE

from mcp import Client, StdioServerParameters
from playwright.async_api import expect

from tests.support.laptop import Laptop
from tests.support.processes import BIN


async def test_the_wizard_s_snippet_connects_an_agent_and_it_turns_green(running, page):
    await page.goto(running.link)
    await page.get_by_role("button", name="Create agent key").click()
    await page.get_by_text("stdio", exact=True).click()
    snippet = await page.locator("details[open] pre").inner_text()
    await page.get_by_role("button", name="Copy the configuration for stdio").click()
    await expect(page.get_by_text("Copied")).to_be_visible()
    await running.api.register("with another key")
    assert "listening" in await (await page.request.get(page.url)).text()
    assert running.api.key not in await page.content()

    server = json.loads(snippet)["mcpServers"]["mcpolly"]
    async with Client(
        StdioServerParameters(command=str(BIN / server["command"]), env=server["env"])
    ) as client:
        await client.call_tool("register_agent", {"name": "newcomer"})

    await expect(page.locator("#first-event.connected")).to_contain_text("newcomer has reported")
    assert await page.locator("details[open] pre").inner_text() == snippet
    await page.get_by_role("link", name="Open the fleet").click()
    await expect(page.locator("#agents")).to_contain_text("newcomer")


async def test_the_wizard_s_first_offer_is_a_command_that_connects(running, page, tmp_path):
    await page.goto(running.link)
    await page.get_by_role("button", name="Create agent key").click()
    program, *arguments = shlex.split(await page.locator("details[open] pre").first.inner_text())

    laptop = Laptop(tmp_path / "laptop")
    assert program == "mcpolly"
    key = await page.locator("#secret pre").first.inner_text()
    assert key not in " ".join(arguments)
    # Without a controlling terminal, the hidden prompt reads standard input.
    process = laptop.start(*arguments, "--yes", stdin=PIPE, stdout=PIPE, start_new_session=True)
    assert "Connected" in process.communicate(f"{key}\n")[0]
    assert laptop.read(".claude.json")["mcpServers"]["mcpolly"]["url"] == f"{running.url}/mcp"


async def test_a_forgotten_key_is_reset_with_the_code_from_the_host(running, page):
    await page.goto(f"{running.url}/errors")
    await page.get_by_role("link", name="Forgot the key?").click()
    await page.get_by_role("button", name="Write a code on the host").click()
    await expect(page.get_by_role("status")).to_contain_text("The code is on the host")
    handed = running.server.handed_over()
    code = handed.split()[-1]
    assert running.api.key in handed
    assert code not in running.server.log.read_text()

    await page.get_by_label("Code").fill(code)
    await page.get_by_role("button", name="Revoke admin keys").click()

    await expect(page).to_have_url(f"{running.url}/setup")
    [key] = re.findall(r"mcp_[\w-]{43}", await page.content())
    await running.api.get("/keys", 401)
    await page.get_by_role("button", name="Log out").click()
    await page.goto(f"{running.url}/errors?tab=feed")
    await page.get_by_label("API key").fill(key)
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(f"{running.url}/errors?tab=feed")
