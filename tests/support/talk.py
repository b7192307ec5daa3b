"""A conversation with the assistant over the API, and the outside servers that it may call."""

import asyncio
from pathlib import Path

import pytest

from tests.support.processes import need

_MODULES = Path(__file__).parents[1] / "node" / "node_modules"


def everything():
    """The command of the protocol's own sample server."""
    script = _MODULES / "@modelcontextprotocol" / "server-everything" / "dist" / "index.js"
    if not script.exists():
        pytest.skip("server-everything is not installed: run `npm ci --prefix tests/node`")
    return [need("node"), str(script), "stdio"]


class Talk:
    def __init__(self, api):
        self.api = api
        self.id = self.turn = None

    async def ask(self, question="Why?"):
        asked = await self.api.post(
            "/conversations", 202, question=question, conversation_id=self.id
        )
        self.id = asked["conversation_id"]
        return self

    async def until(self, condition):
        """Wait until something holds of the last turn."""
        async with asyncio.timeout(60):
            while True:
                self.turn = (await self.api.get(f"/conversations/{self.id}"))["turns"][-1]
                if condition(self.turn):
                    return self
                assert not self.turn["outcome"], self.turn
                await asyncio.sleep(0.02)

    def ended(self):
        return self.until(lambda turn: turn["outcome"])

    async def answered(self, question="Why?"):
        await self.ask(question)
        return await self.until(lambda turn: turn["outcome"] == "answered")

    async def failed(self, question="Why?"):
        """Returns the problem."""
        await self.ask(question)
        return (await self.until(lambda turn: turn["outcome"] == "failed")).turn["problem"]

    @property
    def calls(self):
        return [call for answer in self.turn["answers"] for call in answer["calls"]]

    def waiting(self):
        return self.until(lambda _: any(it["status"] == "waiting" for it in self.calls))

    def decide(self, approved, call=0, expect=204):
        which = {"answer": self.turn["answers"][-1]["position"], "call": call}
        path = f"/conversations/{self.id}/decisions"
        return self.api.post(path, expect, approved=approved, **which)

    def cancel(self, expect=204):
        return self.api.post(f"/conversations/{self.id}/cancel", expect)

    async def result(self):
        """Of the turn's first call."""
        answer = self.turn["answers"][0]["position"]
        return (await self.api.get(f"/conversations/{self.id}/answers/{answer}/calls/0"))["result"]
