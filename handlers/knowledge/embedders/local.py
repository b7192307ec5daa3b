"""The built-in embedder: a worker process that starts when needed, and leaves when idle."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress

import orjson

from mcpolly.handlers.knowledge.embedders import Away, Embedded, Embedder

IDLE_SECONDS = 120.0

# For a download, and so also the longest that a stuck worker is waited for.
_PATIENCE_SECONDS = 600
_COMMAND = sys.executable, "-P", "-m", f"{__package__}.worker"
# ONNX Runtime would report to Microsoft, and the hub's client to Hugging Face.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Local(Embedder):
    def __init__(self, model: str) -> None:
        super().__init__()
        self.name = model
        self.process: Process | None = None
        self._turn = asyncio.Lock()
        self._exchanges: set[asyncio.Task[Embedded | Away]] = set()
        self._leaving: asyncio.TimerHandle | None = None

    async def close(self) -> None:
        for exchange in self._exchanges:
            exchange.cancel()
        await asyncio.gather(*self._exchanges, return_exceptions=True)
        process = self.process
        self._dismiss()
        if process:
            await process.wait()

    async def _embed(self, texts: Sequence[str]) -> Embedded:
        # A caller that gives up must neither end a download nor leave an answer in the pipe.
        exchange = asyncio.create_task(self._exchange(texts))
        self._exchanges.add(exchange)
        exchange.add_done_callback(self._exchanges.discard)
        answer = await asyncio.shield(exchange)
        if isinstance(answer, Away):
            raise answer
        return answer

    async def _exchange(self, texts: Sequence[str]) -> Embedded | Away:
        async with self._turn:
            if self._leaving:
                self._leaving.cancel()
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    answer = orjson.loads(await self._converse(orjson.dumps(texts) + b"\n"))
            except TimeoutError:
                answer = {"problem": "The embedding model did not download or answer in time."}
            except OSError, ValueError:
                answer = {"problem": "The embedding worker ended. It may be short of memory."}
            if "problem" in answer:
                self._dismiss()
                return Away(answer["problem"])
            self._leaving = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._dismiss)
            return Embedded(answer["edition"], list(map(bytes.fromhex, answer["vectors"])))

    async def _converse(self, request: bytes) -> bytes:
        if self.process is None or self.process.returncode is not None:
            self.process = await asyncio.create_subprocess_exec(
                *_COMMAND,
                self.name,
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                env=os.environ | _NO_TELEMETRY,
            )
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(request)
        return await self.process.stdout.readline()

    def _dismiss(self) -> None:
        if self._leaving:
            self._leaving.cancel()
        if self.process:
            with suppress(ProcessLookupError):
                self.process.kill()
        self.process = None
