"""The official Python client sees skills arrive, directly and through the bridge."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from mcp.extensions.skills.client import SkillsClient

from tests.mcpolly.test_bridge import sdk_client
from tests.support.captures import FIXTURES
from tests.web.mcp.test_python_sdk import MODES, connect
from tests.web.mcp.wire import MODERN

SKILL = FIXTURES / "skills" / "release-notes"


@pytest.mark.parametrize("door", ["http", "stdio"])
@pytest.mark.parametrize("version", MODES)
async def test_an_import_by_another_process_is_announced_once(api, home, version, door):
    for number in range(30):
        (home.folder / f"s{number}").mkdir()
        (home.folder / f"s{number}" / "SKILL.md").write_text("---\ndescription: x\n---\n")
    heard = asyncio.Queue()

    async def take(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            heard.put_nowait(message)

    async with AsyncExitStack() as stack:
        sdk = await stack.enter_async_context(
            connect(api, version, message_handler=take)
            if door == "http"
            else sdk_client(
                api.client.make_url(""), api.key, mode=MODES[version], message_handler=take
            )
        )
        before = {it.name for it in (await sdk.list_tools()).tools}
        if version == MODERN:
            await stack.enter_async_context(sdk.listen(tools_list_changed=True))
        while not await api.get("/clients"):
            await asyncio.sleep(0.01)

        await asyncio.to_thread(home.run, "skills", "import", home.folder, SKILL)
        await heard.get()

        assert len({it.name for it in (await sdk.list_tools()).tools} - before) == 31
        result = await sdk.call_tool("release-notes", {})
        assert result.content[0].text == (SKILL / "SKILL.md").read_text()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(heard.get(), 1.5)


async def test_the_extensions_client_verifies_every_file(api):
    await api.skill(files=[{"path": "a b/图.bin", "base64": "AAEC"}])
    await api.post("/skills", 201, content="---\nname: Bent\ndescription: Use when: asked\n---\nx")

    async with connect(api, MODERN) as sdk:
        skills = SkillsClient(sdk)
        bent, plain = (await skills.list_skills()).skills
        files = [
            await skills.read_file(it, file.uri) for it in (bent, plain) for file in it.resources
        ]

    assert bent.description == "Use when: asked"
    assert [it.content for it in files][2:] == [b"\0\1\2"]
