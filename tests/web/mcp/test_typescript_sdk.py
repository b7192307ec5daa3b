"""The official TypeScript client, against the real server."""

import asyncio
import json


async def test_an_agent_reports_and_reads_its_reports_back(node, home):
    key, server = home.key("agent"), home.serve()

    run = await node("report.js", f"{server.url}/mcp", key)

    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)
    assert seen["faults"] == []
    assert "post_status" in seen["tools"]
    assert [(it["name"], it["current_state"]) for it in seen["agents"]] == [("builder", "error")]
    assert [it["message"] for it in seen["activity"]] == ["The linker failed", "Compiling \ufffd"]
    assert "Traceback" not in server.log.read_text()


async def test_it_sees_a_new_skill_without_reconnecting(node, api):
    waiting = asyncio.ensure_future(node("skills.js", str(api.client.make_url("/mcp")), api.key))
    while not (clients := await api.get("/clients")):
        assert not waiting.done(), waiting.result().stderr
        await asyncio.sleep(0.02)

    published = await api.skill()

    assert (await waiting).stdout.strip() == published["skill_md"]
    assert clients[0]["client"] == "waiter"
