"""Coding agents' traffic: recorded, or made up in its shape."""

import json
from itertools import count
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "fixtures"


def capture(name):
    return list(map(json.loads, (FIXTURES / f"{name}.jsonl").read_text().splitlines()))


class Session:
    """A Claude Code session that sends its hooks."""

    _numbers = count()

    def __init__(self, api, session_id="s1", **more):
        self.api = api
        self.common = {"session_id": session_id, "cwd": "/home/dev/shop"} | more

    def subagent(self, agent_id="sub1"):
        return Session(self.api, **self.common, agent_id=agent_id, agent_type="Explore")

    def send(self, event, headers=None, **fields):
        return self.api.hook({"hook_event_name": event, **self.common, **fields}, **headers or {})

    def prompt(self, text="Fix it", **more):
        return self.send("UserPromptSubmit", prompt=text, **more)

    def before(self, tool="Bash", call_id=None, **arguments):
        self.call = {
            "tool_name": tool,
            "tool_input": arguments or {"command": "make"},
            "tool_use_id": call_id or f"toolu_{next(self._numbers)}",
        }
        return self.send("PreToolUse", **self.call)

    def after(self, response="ok", **more):
        return self.send("PostToolUse", **self.call, tool_response=response, **more)

    async def use(self, tool="Bash", **arguments):
        await self.before(tool, **arguments)
        return await self.after()

    async def agent(self):
        wanted = "/".join(filter(None, map(self.common.get, ("session_id", "agent_id"))))
        [found] = [it for it in await self.api.get("/agents") if it["session_id"] == wanted]
        return found

    async def state(self):
        return (await self.agent())["current_state"]


def attributes(values):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [{"key": key, "value": {kinds[type(it)]: it}} for key, it in values.items()]


def logs(*records, service="claude-code"):
    """Each record is a time in microseconds, and attributes."""
    made = [{"timeUnixNano": str(at * 1000), "attributes": attributes(it)} for at, it in records]
    resource = {"attributes": attributes({"service.name": service})}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": made}]}]}
