"""Alert rules for the other loads, the delay to a webhook, and a backtest of the large log."""

import itertools
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import get_args

from mcpolly.events.alerts import SPELLINGS, Condition
from tests.benchmarks import load
from tests.benchmarks.bench import row, seconds
from tests.benchmarks.reader import REQUESTS, Reader, p95
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

# In a process of its own, so that it does not share a GIL with the clients that are being timed.
_SINK = """
import sys
from tests.support.receiver import Receiver
with Receiver() as receiver:
    receiver._answer = lambda request: 200
    print(receiver.url, flush=True)
    sys.stdin.read()
"""


def varied(agents):
    """100 rules: every condition in turn, for all agents, one agent and a pattern in turn."""
    conditions = itertools.cycle(it for it in get_args(Condition) if it not in SPELLINGS)
    scopes = itertools.cycle([{}, {"agent_id": agents[0]}, {"agent_pattern": "c*"}])
    rules = [{"condition": next(conditions), **next(scopes)} for _ in range(100)]
    return [it | {"limit_usd": 5} if it["condition"] == "cost_exceeded" else it for it in rules]


@contextmanager
def watching(server, sample, rules):
    """The rules, sending in turn to ten Slack channels on loopback."""
    admin, pipe = Reader(server, sample.key), subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", _SINK], stdin=pipe, stdout=pipe, text=True
    ) as sink:
        url = sink.stdout.readline().strip()
        ids = [
            admin.call(
                "/alerts", name="r", webhook_url=f"{url}/{n % 10}", channel_type="slack", **it
            )
            for n, it in enumerate(rules)
        ]
        yield
        for it in ids:
            admin.call(f"/alerts/{it['id']}", "DELETE")
        # What the rules leave to be recorded must not fall on the next measurement.
        head = None
        while head != (head := sample.head()):
            time.sleep(2)


def _delays(admin, agents, receiver):
    for n in range(REQUESTS):
        time.sleep(0.05 + n % 5 / 100)
        count, started = len(receiver.requests), time.monotonic()
        admin.call("/errors", agent_id=agents[-n], message="boom")
        wait_until(lambda count=count: receiver.requests[count:])
        yield receiver.requests[count].time - started


def alerts(bench):
    sample = bench.large
    with sample.serving() as server, Receiver() as receiver:
        admin = Reader(server, sample.key)
        for condition in ("agent_error", "any_status"):
            body = json.dumps({"condition": condition})
            took = seconds(lambda it=body: admin.open("/api/v1/alerts/backtest", it).read())
            row(f"Backtest of `{condition}`, large", f"{took:.1f} s")

        timed = {"condition": "agent_error", "silence_minutes": 0, "webhook_url": receiver.url}
        with watching(server, sample, varied(sample.agents)):
            rule = admin.call("/alerts", name="timed", **timed)
            delays = {"idle": p95(list(_delays(admin, sample.agents, receiver)))}
            traffic = load.over_mcp(sample.agents[:200])
            writes = load.start(bench.folder, server.url, sample.key, traffic, seconds=10)
            delays["under full load"] = p95(list(_delays(admin, sample.agents, receiver)))
            load.finish(writes)
            admin.call(f"/alerts/{rule['id']}", "DELETE")
    for when, delay in delays.items():
        row(
            f"Report to webhook, 100 rules, {when}", f"p95 {delay:.0f} ms", "≤ 250 ms", delay <= 250
        )
