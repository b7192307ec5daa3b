import asyncio
import subprocess
from pathlib import Path

import pytest
from mcp.shared.subscriptions import ToolsListChanged

from mcpolly.web.app import MCP
from tests.support.processes import need
from tests.web.mcp.wire import ERAS, Wire

NODE_PROJECT = Path(__file__).parents[2] / "node"


@pytest.fixture(params=ERAS)
def wire(request, api):
    return Wire(api, request.param)


@pytest.fixture
def change_tools(client):
    return lambda: client.app[MCP].changes.publish(ToolsListChanged())


@pytest.fixture(scope="session")
def node():
    """Run a script of `tests/node`, leaving the loop free to serve it."""
    program = need("node")
    version = subprocess.check_output([program, "-p", "process.versions.node"], text=True).strip()
    if int(version.partition(".")[0]) < 26:
        pytest.skip(f"node is version {version}, and 26 or later is needed")
    if not (NODE_PROJECT / "node_modules").is_dir():
        pytest.skip("the Node packages are not installed: run `npm ci --prefix tests/node`")
    options = {"cwd": NODE_PROJECT, "capture_output": True, "encoding": "utf-8", "timeout": 120}
    return lambda *arguments: asyncio.to_thread(subprocess.run, [program, *arguments], **options)
