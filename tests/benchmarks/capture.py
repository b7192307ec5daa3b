"""Spans beside the yardstick, and the hook beside an empty Python."""

import json
import statistics
import subprocess
import sys
import time

from tests.benchmarks import load, spans
from tests.benchmarks.bench import medians, memory_mib, row, seconds
from tests.benchmarks.ingest import stored
from tests.support.captures import capture as recorded
from tests.support.sql import run_sql
from tests.support.waiting import wait_until


def capture(bench):
    sample = bench.sample("capture", 200)
    with bench.yardstick() as yardstick, sample.serving() as server:
        _hook(sample, server)
        traffic = load.over_mcp(sample.agents)
        found = medians(
            y=lambda: (load.run(bench.folder, yardstick, "", traffic).rate,),
            protobuf=lambda: stored(bench, sample, server, spans.in_protobuf(), connections=16),
            JSON=lambda: stored(bench, sample, server, spans.in_json(), connections=16),
        )
        peak = memory_mib(server.process.pid, "VmHWM")
    [y] = found.pop("y")
    for encoding, (rate, _) in found.items():
        measured = f"{rate:,.0f} a second, **{rate / y:.1f} Y**"
        row(f"OTLP, 100 spans in {encoding}", measured, "≥ 4 Y", rate >= 4 * y)
    row("Memory, peak under OTLP", f"{peak:.0f} MiB", "≤ 150", peak <= 150)
    theirs, memory = _phoenix(bench)
    times = f"MCPolly stores {found['protobuf'][0] / theirs:,.0f} × that"
    row("Arize Phoenix, the same spans", f"{theirs:,.0f} a second in {memory:.0f} MiB; {times}")


def _phoenix(bench):
    """It answers before it stores, so it is given a backlog, and timed as it works that off."""
    folder = bench.folder / "phoenix"
    folder.mkdir()

    def count():
        return run_sql(folder / "phoenix.db", "SELECT count(*) FROM spans")[0][0]

    def rate():
        before = count()
        took = seconds(lambda: wait_until(lambda: time.sleep(0.2) or count() >= before + 1000, 120))
        return ((count() - before) / took,)

    with bench.phoenix(folder) as (url, pid):
        load.run(bench.folder, url, "", spans.in_protobuf(), connections=2, seconds=5)
        wait_until(count)
        return medians(rate=rate)["rate"][0], memory_mib(pid, "VmHWM")


def _hook(sample, server):
    home, before = sample.home, sample.head()
    env = home.env | {"MCPOLLY_URL": server.url, "MCPOLLY_API_KEY": sample.key}

    def timed(command, payload):
        options = {"input": json.dumps(payload).encode(), "env": env, "capture_output": True}
        return seconds(lambda: subprocess.run(command, check=True, **options))

    pairs = [
        (
            timed([home.program, "hook", "claude-code"], it),
            timed([sys.executable, "-c", "pass"], it),
        )
        for it in recorded("claude-code/hooks")
    ]
    assert sample.head() > before + 20
    hook, empty = map(statistics.median, zip(*pairs, strict=True))
    measured = f"{hook * 1000:.0f} ms, {hook / empty:.1f} ×"
    row("`mcpolly hook`, whole process", measured, "≤ 6 × `python -c pass`", hook <= 6 * empty)
