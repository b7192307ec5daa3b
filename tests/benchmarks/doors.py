"""Every operation through each of its doors, on logs of several shapes."""

import itertools
import json
import os
import statistics
import time
from collections import defaultdict
from contextlib import suppress
from urllib.parse import quote, urlencode

from mcpolly.web.pages.actions import PLAIN
from tests.benchmarks import fleet
from tests.benchmarks.bench import LARGE, row, seconds
from tests.benchmarks.dashboard import PAGES, page_names
from tests.benchmarks.reader import Reader
from tests.benchmarks.tour import DECLARED, ELSEWHERE, tour
from tests.support.receiver import Receiver

ROUNDS = 5
MORE_PAGES = (
    *("/usage", "/alerts/new", "/knowledge", "/knowledge/new", "/skills", "/skills/_new"),
    *("/assistant", "/search?q=%E9%94%99%E8%AF%AF", "/metrics"),
)
COMMANDS = (
    *("agents", "agents --at {middle}", "tail --no-follow", "tail --no-follow --agent {agent}"),
    *("index notes.md --type note", "search checkout", "skills import skill", "skills list"),
    *("skills export out --force", "keys create", "keys list", "projections list", "checkpoint"),
)
FORM = {"Content-Type": "application/x-www-form-urlencoded", "HX-Request": "true"}


class Caller:
    """Calls an operation through the door that is being timed, or else through one that it has."""

    def __init__(self, reader):
        self._reader = reader
        self.door, self.times = None, defaultdict(list)

    def __call__(self, name, /, **given):
        operation = DECLARED[name]
        has = {"REST": operation.route, "MCP": operation.tool, "form": name in PLAIN}
        door = self.door if has[self.door] else "REST" if operation.route else "MCP"
        started = time.perf_counter()
        body = getattr(self, f"_by_{door.lower()}")(operation, given).read()
        self.times[door, name].append(time.perf_counter() - started)
        if door == "MCP":
            result = json.loads(body)["result"]
            assert not result["isError"], result
            body = result["content"][0]["text"]
        assert door != "form" or not body, body
        with suppress(ValueError):
            return json.loads(body)

    def _by_rest(self, operation, given):
        method, path = operation.route.split()
        named = {it: quote(str(given.pop(it))) for it in list(given) if f"{{{it}}}" in path}
        path = f"/api/v1{path.format(**named)}"
        if method in ("POST", "PUT"):
            return self._reader.open(path, json.dumps(given), method)
        return self._reader.open(f"{path}?{urlencode(given)}", method=method)

    def _by_mcp(self, operation, given):
        params = {"name": operation.name, "arguments": given}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return self._reader.open("/mcp", json.dumps(call))

    def _by_form(self, operation, given):
        return self._reader.open(f"/do/{operation.name}", urlencode(given), **FORM)


def _times(sample):
    """The median milliseconds of each door and piece of work."""
    home, numbers = sample.home, itertools.count()
    (home.folder / "skill").mkdir(exist_ok=True)
    for file in ("notes.md", "skill/SKILL.md"):
        (home.folder / file).write_text("---\ndescription: Pay\n---\nPay at the checkout.\n")
    with sample.serving() as server, Receiver() as receiver:
        call = Caller(reader := Reader(server, sample.key))
        for _, call.door in itertools.product(range(ROUNDS), ("REST", "MCP", "form")):
            reader.log_in()
            tour(call, sample.agents[0], next(numbers), receiver.url)
        assert {name for _, name in call.times} == DECLARED.keys() - ELSEWHERE
        names = page_names(reader, sample)
        for _, path in itertools.product(
            range(ROUNDS), itertools.chain(*PAGES.values(), MORE_PAGES)
        ):
            took = seconds(lambda it=path: reader.open(it.format(**names)).read())
            call.times["REST" if path.startswith("/api") else "page", path].append(took)
        for _, line in itertools.product(range(3), COMMANDS):
            took = seconds(lambda it=line: home.run(*it.format(**names).split()))
            call.times["command", line].append(took)
    return {work: 1000 * statistics.median(times) for work, times in call.times.items()}


def _shapes(bench):
    yield "small", bench.sample("few", 20, 2000)
    crowd = LARGE // 50
    yield (
        f"{crowd:,} short-lived agents",
        bench.sample("crowd", 1, 8 * crowd, report=fleet.in_turn(8)),
    )
    yield f"one agent with {LARGE // 2:,} events", bench.sample("loner", 1, LARGE // 2)
    yield "long Chinese messages", bench.sample("chinese", 50, LARGE // 50, report=fleet.chinese)
    yield "large", bench.large


def doors(bench):
    for shape, sample in _shapes(bench):
        times = _times(sample)
        for kind in ("requests", "commands"):
            found = {
                f"{door} `{work}`": it
                for (door, work), it in times.items()
                if (door == "command") == (kind == "commands")
            }
            ranked = sorted(found, key=found.get, reverse=True)
            slow = [it for it in ranked if found[it] > 50] if kind == "requests" else []
            measured = (
                f"median {statistics.median(found.values()):.1f} ms; "
                f"slowest {found[ranked[0]]:.0f} ms, {ranked[0]}"
            )
            if slow:
                measured += f"; {len(slow)} over 50 ms"
            target = ("≤ 50 ms", not slow) if kind == "requests" else ()
            row(f"Each of {len(found)} {kind}: {shape}", measured, *target)
            for it in ranked if os.environ.get("BENCH_DETAIL") else ():
                row(f"… {it}", f"{found[it]:.1f} ms")
