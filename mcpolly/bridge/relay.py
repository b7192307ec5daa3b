"""The stdio side of the bridge."""

import asyncio
import json
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import tenacity

from mcpolly.bridge.messages import (
    INTERNAL_ERROR,
    PARSE_ERROR,
    Failure,
    Json,
    Message,
    error_reply,
    list_changed,
    result_reply,
    unanswered,
)
from mcpolly.bridge.upstream import Upstream

_HEAD_START_SECONDS = 1
_BACK_OFF = tenacity.wait_random_exponential(multiplier=0.1, exp_base=2.0, max=3)

_LISTS = ("tools", "prompts", "resources")
_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


class Bridge:
    """The stdio side: one client, and the requests and streams that it has open."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._calls: dict[asyncio.Task[None], Message] = {}
        self._streams: dict[asyncio.Task[None], Message] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._standing_in = False

    async def run(self) -> None:
        # A thread reads stdin because the event loop cannot on Windows.
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            if line := line.strip():
                await self._take(Message.parse(line))
        await asyncio.gather(*self._calls, return_exceptions=True)
        for stream in self._streams:
            stream.cancel()

    async def _take(self, message: Message) -> None:
        if message.body is None:
            _write(
                error_reply(None, PARSE_ERROR, "Send one JSON-RPC message a line, as valid JSON.")
            )
            return
        match message.method:
            case "subscriptions/listen" if message.is_request:
                _start(self._streams, message, self._listen(message))
                return
            case "notifications/initialized" if not self._watcher:
                self._watcher = _start(self._streams, message, self._watch())
            case "notifications/cancelled":
                cancelled = message.get("params", "requestId")
                for task, request in (self._calls | self._streams).items():
                    if request.is_request and request.get("id") == cancelled:
                        task.cancel()
                # After the handshake era, closing the request is all that the server is told.
                if not self._upstream.negotiated:
                    return
        # The head start keeps reports in order, yet a slow call does not hold up the rest for long.
        call = _start(self._calls, message, self._relay(message))
        await asyncio.wait([call], timeout=_HEAD_START_SECONDS)

    async def _relay(self, message: Message) -> None:
        try:
            reply = await self._upstream.ask(message)
        except Failure as failure:
            _warn(failure.reason)
            if failure.outage and (result := self._stand_in(message)):
                _write(result_reply(message, result))
            elif answer := unanswered(message, failure):
                _write(answer)
            return
        if reply:
            if message.method == "initialize":
                self._upstream.negotiated = reply.text("result", "protocolVersion")
            elif message.method == "tools/list":
                self._standing_in = False
            _pass_reply(message, reply)

    def _stand_in(self, message: Message) -> Json | None:
        """Open with no tools while the server is down, as a client drops one that fails to open.

        `_watch` announces the real tools later. A client whose `server/discover` fails tries
        `initialize` next, so this serves clients of both eras.
        """
        if message.method == "initialize" and message.is_request:
            asked = message.text("params", "protocolVersion")
            version = asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
            self._upstream.negotiated, self._standing_in = version, True
            return {
                "protocolVersion": version,
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "mcpolly", "version": "unknown"},
                "instructions": "MCPolly was down at first. Once its tools appear, report to them.",
            }
        if message.method == "tools/list" and message.is_request and self._standing_in:
            return {"tools": []}
        return None

    async def _watch(self) -> None:
        """Hold open the handshake era's stream of notifications."""
        async for attempt in _for_ever():
            with attempt:
                async with self._upstream.stream(None) as events:
                    if attempt.retry_state.attempt_number > 1 or self._standing_in:
                        for name in _LISTS[: 1 if self._standing_in else None]:
                            _write(list_changed(name))
                    async for event in events:
                        _write_line(event.raw)
                raise tenacity.TryAgain

    async def _listen(self, request: Message) -> None:
        """Show the client one unbroken subscription, however many the server sees."""
        acknowledged = False
        async for attempt in _for_ever():
            with attempt:
                try:
                    async with self._upstream.stream(request) as events:
                        async for event in events:
                            if event.method == "notifications/subscriptions/acknowledged":
                                if not acknowledged:
                                    _write_line(event.raw)
                                    acknowledged = True
                                if attempt.retry_state.attempt_number > 1:
                                    _announce_changes(event)
                            elif event.method:
                                _write_line(event.raw)
                            elif not acknowledged:
                                _pass_reply(request, event)
                                return
                except Failure as failure:
                    if not (acknowledged or failure.outage):
                        _write(error_reply(request.get("id"), INTERNAL_ERROR, failure.reason))
                        return
                raise tenacity.TryAgain


def _start(
    running: dict[asyncio.Task[None], Message], message: Message, work: Coroutine[Any, Any, None]
) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    running[task] = message
    task.add_done_callback(running.pop)
    return task


def _for_ever() -> tenacity.AsyncRetrying:
    return tenacity.AsyncRetrying(wait=_BACK_OFF, retry=tenacity.retry_if_exception_type(Failure))


def _pass_reply(request: Message, reply: Message) -> None:
    # The server refuses a malformed request with no id, and the client would wait on for ever.
    if request.is_request and reply.get("error") and reply.get("id") is None:
        _write(reply.body | {"id": request.get("id")})
    else:
        _write_line(reply.raw)


def _announce_changes(acknowledgement: Message) -> None:
    """Nothing replays what a subscription missed, so have the client fetch its lists again."""
    for name in _LISTS:
        if acknowledgement.get("params", "notifications", f"{name}ListChanged"):
            tag = {"_meta": acknowledgement.get("params", "_meta")}
            _write(list_changed(name) | {"params": tag})


def _write(message: Json | list[Any]) -> None:
    _write_line(json.dumps(message).encode())


def _write_line(raw: bytes) -> None:
    # A client that has stopped reading may still have reports waiting on stdin.
    with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(raw.translate(None, b"\r\n") + b"\n")


def _warn(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"mcpolly_mcp: {text}\n")
