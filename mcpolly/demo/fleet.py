"""A simulated fleet: a day of history, and agents that go on working."""

import asyncio
import heapq
import random
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from mcpolly.events.batch import Batch
from mcpolly.events.times import DAY, SECOND, system_clock
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.recorder import Recorder
from mcpolly.handlers.reports import post_error, post_status, post_tool_call, register_agent
from mcpolly.handlers.usage import post_usage

# A script yields the seconds to wait, a report and its arguments, and is sent the reply.
Script = Generator[tuple[float, Operation[Any], dict[str, Any]], Any]

_TOOLS = ("Read", "Grep", "Edit", "Bash", "WebFetch")
_MODELS = ("claude-sonnet-4-5", "gpt-5-mini", "gemini-2.5-flash")
_MODULES = ("checkout", "billing", "search", "sessions", "invoices", "gateway")
_FAILURES = (
    ("error", "GET https://registry.example/{module} returned 503 after {n} ms"),
    ("error", "{n} tests failed in tests/test_{module}.py"),
    ("warning", "Rate limited with HTTP 429; retrying in {n} ms"),
    ("critical", "KeyError: 'currency'"),
    ("error", "连接数据库超时，已等待 {n} 毫秒"),
)
_TRACE = """Traceback (most recent call last):
  File "src/{module}/jobs.py", line {n}, in run
    result = step.apply(order)
  File "src/{module}/steps.py", line 41, in apply
    return self.client.call(order)
"""


@dataclass(frozen=True)
class Part:
    name: str
    steps: tuple[str, ...]
    # Seconds between reports, and between runs.
    pace: float
    rest: float
    # The chances, at each step, of failing and of asking a person.
    fails: float = 0.03
    asks: float = 0.0
    parent: str | None = None


_CODING = ("Reading src/{module}", "Editing src/{module}/api.py", "Running the {module} tests")
_PARTS = (
    Part(
        "demo-release", ("Tagging {module}", "Building images", "Rolling out"), 25, 500, asks=0.12
    ),
    Part("demo-coder", _CODING, 9, 30, asks=0.03),
    Part("demo-test-writer", _CODING[::-1], 12, 150, parent="demo-coder"),
    Part("demo-reviewer", ("Reviewing the {module} diff",), 14, 300, parent="demo-coder"),
    Part("demo-migrator", ("Copying {module} rows", "Checking counts"), 30, 900, fails=0.15),
    Part("demo-translator", ("正在翻译 {module} 的内部文档", "用語集を確認しています"), 20, 400),
    Part("demo-triage", ("Labelling new {module} tickets",), 16, 60),
    Part("demo-nightly", ("Backing up {module}", "Pruning old builds"), 60, 6 * 3600, fails=0.01),
)


def _script(part: Part, chance: random.Random) -> Script:
    about = {"description": "A simulated agent", "parent_id": part.parent}
    yield 0, register_agent, {"name": part.name, **about}
    while True:
        yield from _run(part, chance)


def _run(part: Part, chance: random.Random) -> Script:
    def status(wait: float, state: str, message: str) -> tuple[float, Operation[Any], Any]:
        return wait, post_status, {"state": state, "message": message}

    module = chance.choice(_MODULES)
    yield status(part.rest * chance.uniform(0.5, 1.5), "starting", f"Picked up a {module} task")
    wait = 1.0
    for step in part.steps * chance.randint(2, 5):
        reply = yield status(wait, "running", step.format(module=module))
        if reply.stop_requested:
            yield status(2, "stopped", "Stopped as asked")
            return
        yield 0.2, post_usage, _usage(part, chance)
        yield from _tool_calls(part, module, chance)
        wait, roll = part.pace * chance.uniform(0.2, 1), chance.random()
        if roll < part.fails:
            severity, text = chance.choice(_FAILURES)
            words = {"module": module, "n": chance.randint(2, 900)}
            message = text.format(**words)
            trace = _TRACE.format(**words) + message
            yield 1, post_error, {"message": message, "severity": severity, "stack_trace": trace}
            wait *= 5
            if severity == "critical":
                yield status(2, "errored", "")
                return
        elif roll < part.fails + part.asks:
            yield status(1, "waiting", f"May I push the {module} change to main?")
            wait = chance.uniform(120, 600)
    yield status(wait, "completed", f"Finished the {module} task")


def _usage(part: Part, chance: random.Random) -> dict[str, Any]:
    return {
        "model": _MODELS[len(part.name) % len(_MODELS)],
        "input_tokens": chance.randint(50, 900),
        "output_tokens": chance.randint(40, 400),
        "cache_read_tokens": chance.randint(2000, 12_000),
    }


def _tool_calls(part: Part, module: str, chance: random.Random) -> Script:
    task = yield 0.5, post_tool_call, {"tool_name": "Task", "input_summary": f"Work on {module}"}
    for _ in range(chance.randint(1, 3)):
        seconds = chance.uniform(0.05, 0.5) * part.pace
        call = {
            "tool_name": chance.choice(_TOOLS),
            "input_summary": f"src/{module}/",
            "output_summary": f"{chance.randint(1, 300)} lines",
            "duration_ms": seconds * 1000,
            "status": "success" if chance.random() > 0.05 else "timeout",
            "parent_span_id": task.id,
        }
        yield seconds, post_tool_call, call


@dataclass(order=True)
class _Turn:
    due: int
    name: str
    operation: Operation[Any] = field(compare=False)
    given: dict[str, Any] = field(compare=False)
    script: Script = field(compare=False)


class Simulation:
    def __init__(self) -> None:
        self._then: int | None = system_clock() - DAY
        self._turns: list[_Turn] = []
        for number, part in enumerate(_PARTS):
            self._queue(
                self._then + number * SECOND, part.name, _script(part, random.Random(number)), None
            )

    def clock(self) -> int:
        return self._then or system_clock()

    async def live_a_day(self, recorder: Recorder) -> None:
        async def catch_up(batch: Batch) -> None:
            while (due := self._turns[0].due) < system_clock():
                self._then = due
                await self._take_turn(recorder, batch)

        await recorder.writer.run(catch_up, alone=True)
        self._then = None

    async def go_on(self, recorder: Recorder) -> None:
        while True:
            await asyncio.sleep((self._turns[0].due - system_clock()) / SECOND)
            await recorder.writer.run(lambda batch: self._take_turn(recorder, batch), alone=True)

    async def _take_turn(self, recorder: Recorder, batch: Batch) -> None:
        turn = heapq.heappop(self._turns)
        reply = await turn.operation.job(recorder, HOST, {"agent_id": turn.name, **turn.given})(
            batch
        )
        self._queue(self.clock(), turn.name, turn.script, reply)

    def _queue(self, now: int, name: str, script: Script, reply: object) -> None:
        seconds, operation, given = script.send(reply)
        heapq.heappush(
            self._turns, _Turn(now + int(seconds * SECOND), name, operation, given, script)
        )
