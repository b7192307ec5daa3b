"""Checks of an installed copy: `python -m tests.installed contents WHEEL`, or `job BIN_FOLDER`."""

import asyncio
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import aiohttp
from mcp import Client, StdioServerParameters

from tests.support.processes import Home

LAYERS = ("events", "projections", "handlers", "web")


def contents(wheel):
    """The wheel holds every source file, template and asset, all under one name."""
    tracked = subprocess.check_output(["git", "ls-files", "mcpolly", *LAYERS], text=True).split()
    expected = {f"mcpolly/{it.removeprefix('mcpolly/')}" for it in tracked if Path(it).is_file()}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == expected, packed ^ expected
    print(f"The wheel holds all {len(packed)} files.")


async def _report_and_watch(programs, server, key):
    settings = {"MCPOLLY_URL": server.url, "MCPOLLY_API_KEY": key}
    bridge = StdioServerParameters(command=str(programs / "mcpolly_mcp"), env=settings)
    async with Client(bridge) as client:
        agent = (await client.call_tool("register_agent", {"name": "installed"})).structured_content
        await client.call_tool("post_status", {"agent_id": agent["id"], "state": "running"})
        await client.call_tool("post_error", {"agent_id": agent["id"], "message": "boom"})
    async with aiohttp.ClientSession(server.url, headers={"X-API-Key": key}) as browser:
        assert "boom" in await (await browser.get("/")).text()
        assert (await browser.get("/static/htmx/htmx.min.js")).status == 200


def job(folder):
    """An agent reports, a person looks, an admin rebuilds, an auditor verifies; search works."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch), Path(folder))
        try:
            key = home.key()
            asyncio.run(_report_and_watch(Path(folder), home.serve(), key))
            home.run("projections", "rebuild")
            assert json.loads(home.run("agents", "--json").stdout)[0]["current_state"] == "error"
            home.run("export", "--output", "log.jsonl")
            assert "Verified 6 events" in home.run("verify", "log.jsonl").stdout
            (home.folder / "refunds.md").write_text("Money goes back within five days.")
            home.run("index", "refunds.md", "--type", "prd")
            assert "refunds.md" in home.run("search", "reimbursement").stdout
        finally:
            home.close()
    print("The installed copy does the main job.")


if __name__ == "__main__":
    {"contents": contents, "job": job}[sys.argv[1]](sys.argv[2])
