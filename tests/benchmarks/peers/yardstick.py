"""The yardstick: the MCP SDK's own server, with a tool that does nothing. Takes a port."""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("yardstick", log_level="ERROR")


@server.tool()
async def post_status(agent_id: str, state: str, message: str = "") -> dict:
    return {"status": "ok", "stop_requested": False}


uvicorn.run(
    server.streamable_http_app(stateless_http=True, json_response=True),
    host="127.0.0.1",
    port=int(sys.argv[1]),
    loop="uvloop",
    http="httptools",
    log_level="error",
    access_log=False,
)
