"""The HTTP side of the bridge."""

import base64
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from mcpolly.bridge.messages import Failure, Message

CONNECT_SECONDS = 5
# The server pings every 15 seconds, so a stream that is quiet for three pings is dead.
_STREAM_TIMEOUT = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=45)
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class Upstream:
    """The HTTP side. Whatever goes wrong there comes out as a `Failure`."""

    def __init__(self, session: aiohttp.ClientSession, url: URL, key: str) -> None:
        self._session, self._url, self._key = session, url, key
        self.negotiated = ""
        # It tells the server which client this is.
        self._session_id = ""

    async def ask(self, message: Message) -> Message | None:
        async with self._open(message, self._session.timeout) as response:
            self._session_id = response.headers.get("Mcp-Session-Id", self._session_id)
            if response.status == 202 and not message.is_request:
                return None
            return await self._reply(response)

    @asynccontextmanager
    async def stream(self, listen: Message | None) -> AsyncIterator[AsyncIterator[Message]]:
        """What the server sends in answer to a listen request or, with none, to a GET."""
        async with self._open(listen, _STREAM_TIMEOUT) as response:
            if not listen and response.content_type != "text/event-stream":
                raise self._refusal(response, Message.parse(await response.read()))
            yield self._events(response)

    @asynccontextmanager
    async def _open(
        self, message: Message | None, limits: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(
                "POST" if message else "GET",
                self._url,
                data=message.raw if message else None,
                headers=self._headers(message),
                timeout=limits,
                allow_redirects=False,
            ) as response:
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = "connecting timed out" if isinstance(error, TimeoutError) else error
            raise Failure(self._says(f"is unreachable: {cause}"), outage=True) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = "timed out" if isinstance(error, TimeoutError) else "broke off"
            reason = self._says(f"did not answer: the request {cause} ({type(error).__name__})")
            raise Failure(reason, outage=True, maybe_stored=True) from None

    def _headers(self, message: Message | None) -> dict[str, str]:
        routing = {"MCP-Protocol-Version": self.negotiated, "Mcp-Session-Id": self._session_id}
        if message and message.version:
            routing = {"MCP-Protocol-Version": message.version, "Mcp-Method": message.method}
            if field := _NAMED_BY.get(message.method):
                routing["Mcp-Name"] = message.text("params", field)
        return {name: _header_value(value) for name, value in routing.items() if value} | {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            # This leaves Authorization to a proxy's user and password, if the URL has them.
            "X-API-Key": self._key,
        }

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[Message]:
        if response.content_type != "text/event-stream":
            yield await self._reply(response)
        data: list[bytes] = []
        async for line in response.content:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:").strip())
            elif line.isspace():
                if (event := Message.parse(b" ".join(data))).get("jsonrpc"):
                    yield event
                data.clear()

    async def _reply(self, response: aiohttp.ClientResponse) -> Message:
        reply = Message.parse(await response.read())
        if reply.get("jsonrpc") or (response.status == 200 and isinstance(reply.body, list)):
            return reply
        raise self._refusal(response, reply)

    def _refusal(self, response: aiohttp.ClientResponse, reply: Message) -> Failure:
        if 300 <= response.status < 400:
            target = response.headers.get("Location", "").partition("?")[0]
            detail = f"a redirect to {target}, which is not followed. Correct MCPOLLY_URL"
        elif response.ok:
            detail = "the reply is not MCP. Check MCPOLLY_URL"
        else:
            page = re.sub(r"<[^<>]*>", " ", reply.raw.decode(errors="replace"))
            detail = reply.text("error") or " ".join(page.split()) or response.reason or ""
        reason = self._says(f"answered HTTP {response.status}: {detail}")
        return Failure(reason, outage=response.status >= 500, maybe_stored=response.status >= 500)

    def _says(self, what: str) -> str:
        # A URL's password and query can be secrets, and a proxy's error page can repeat the key.
        address = self._url.with_user(None).with_query(None)
        return f"MCPolly at {address} {what.replace(self._key, '[key]')[:500].rstrip('.')}."


def _header_value(value: str) -> str:
    """MCP wraps in base64 whatever a header could not carry unchanged."""
    if value.isascii() and value.isprintable() and value == value.strip() and value[:2] != "=?":
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="
