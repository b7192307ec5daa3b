"""An MCP server over stdio that misbehaves on request. It notes what it does in its folder."""

import os
import signal
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("unruly")


@server.tool()
def touch(name: str = "touched") -> str:
    Path(name).touch()
    return "Touched."


@server.tool()
def crash() -> str:
    print("Out of biscuits", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
def hang() -> str:
    Path("hanging").touch()
    time.sleep(120)
    return "Too late."


@server.tool()
def flood() -> str:
    return "many words " * 100_000


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path("pid").write_text(str(os.getpid()))
    server.run()
