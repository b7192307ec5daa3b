"""Outside MCP servers, each started for one turn and ended with it."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import IO, Any

import anyio
import httpx2
import mcp_types
import orjson
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from mcpolly.events.conversations import CallOutcome
from mcpolly.events.text import one_line
from mcpolly.handlers.assistant.setup import Limits, ToolServer, cleaned

_MOST_TOOLS = 100
_LAST_WORDS = 2000


class Outside:
    def __init__(self, server: ToolServer, limits: Limits, errors: IO[str]) -> None:
        self.server = server
        self.tools: list[mcp_types.Tool] = []
        self.problem = server.problem
        self._limits = limits
        self._errors = errors
        self._client: Client | None = None
        self._ready = asyncio.Event()
        # The SDK ends its child in good order under this kind of cancelling, and no other.
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._serve())

    async def started(self) -> None:
        try:
            await asyncio.wait_for(self._ready.wait(), self._limits.start_seconds)
        except TimeoutError:
            self.problem = f"It did not start within {self._limits.start_seconds:g} seconds."
            self._scope.cancel()

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.shield(self._task)

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[CallOutcome, str]:
        assert self._client
        seconds = self._limits.call_seconds
        try:
            result = await asyncio.wait_for(self._client.call_tool(tool, arguments), seconds)
        except TimeoutError:
            return "timeout", f"{self.server.name} did not answer within {seconds:g} seconds."
        except Exception as error:
            return "error", f"{self.server.name} failed. {self._explain(error)}"
        text = "\n".join(map(_as_text, result.content))
        text = text or orjson.dumps(result.structured_content).decode()
        most = self._limits.result_characters
        return "error" if result.is_error else "success", cleaned(text, self.server.secrets, most)

    async def _serve(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    if not self.problem:
                        await self._open(stack)
                    self._ready.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.problem = self.problem or self._explain(error)
        finally:
            self._ready.set()

    async def _open(self, stack: AsyncExitStack) -> None:
        server = self.server
        if server.command:
            program, *arguments = server.command
            child = StdioServerParameters(
                command=program, args=arguments, env=dict(server.env), cwd=server.cwd
            )
            transport: Any = stdio_client(child, self._errors)  # type: ignore[arg-type]
        else:
            http = httpx2.AsyncClient(headers=dict(server.headers), timeout=None)
            transport = streamable_http_client(
                server.url, http_client=await stack.enter_async_context(http)
            )
        self._client = client = await stack.enter_async_context(Client(transport))
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and page.tools and len(tools) < _MOST_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self.tools = tools[:_MOST_TOOLS]

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, FileNotFoundError):
            return f"Its command, {self.server.command[0]}, or its cwd does not exist."
        self._errors.seek(max(0, self._errors.seek(0, 2) - _LAST_WORDS))
        said = self._errors.read().strip().splitlines()[-3:]
        cause = " It said: ".join(
            filter(None, (f"{str(error).rstrip('.') or type(error).__name__}.", " ".join(said)))
        )
        return one_line(cleaned(cause, self.server.secrets, 2 * _LAST_WORDS), 500)


def _as_text(block: mcp_types.ContentBlock) -> str:
    inner = getattr(block, "resource", block)
    return getattr(inner, "text", None) or f"[{block.type} {getattr(inner, 'uri', 'left out')}]"


@asynccontextmanager
async def running(servers: Sequence[ToolServer], limits: Limits) -> AsyncIterator[list[Outside]]:
    async with AsyncExitStack() as stack:
        started = []
        for server in servers:
            errors = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
            started.append(Outside(server, limits, errors))
            stack.push_async_callback(started[-1].close)
        await asyncio.gather(*(it.started() for it in started))
        yield started
