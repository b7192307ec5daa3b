"""Rebuild, export and verify on the large log, alone and while agents write."""

import os
import signal
import subprocess
import sys

from tests.benchmarks import load
from tests.benchmarks.bench import medians, row, seconds


def replay(bench):
    """Whole commands are timed, start-up included."""
    sample = bench.large
    events, file = sample.head(), sample.home.folder / "export.jsonl"

    def command(*arguments):
        return lambda: (events / seconds(lambda: sample.home.run(*arguments)),)

    works = {
        "Rebuild agent state, error feed and alert history": command(
            "projections", "rebuild", "agents", "errors", "alerts"
        ),
        "Rebuild every projection": command("projections", "rebuild"),
        "Export": command("export", "--output", file, "--force"),
        "Verify the export": command("verify", file),
        "Verify the database": command("verify"),
    }
    found = medians(peer=lambda: (bench.peer_replay(),), **works)
    [peer] = found["peer"]
    row("`eventsourcing` replay, R", f"{peer:,.0f} a second")
    for name in works:
        rate = found[name][0]
        measured = f"{rate:,.0f} a second, **{rate / peer:.2f} R**"
        row(name, measured, *(() if "every" in name else ("≥ 2 R", rate >= 2 * peer)))


def during(bench):
    sample = bench.large
    traffic = load.over_mcp(sample.agents[1:])
    with sample.serving() as server:
        download = ["curl", "-sSf", "-o", os.devnull, "-H", f"X-API-Key: {sample.key}"]
        for name, work in {
            "a rebuild": lambda: sample.home.run("projections", "rebuild"),
            "an export": lambda: sample.home.run("export", "--output", "during.jsonl", "--force"),
            "a backup": lambda: sample.home.run("backup", "during.db", "--force"),
            "an erasure": lambda: sample.home.run(
                *("erase", "--agent", sample.agents[0]), *("--reason", "r", "--yes")
            ),
            "a download": lambda: subprocess.check_call([*download, f"{server.url}/api/v1/export"]),
        }.items():
            writes = load.start(bench.folder, server.url, sample.key, traffic, seconds=300)
            try:
                took = seconds(work)
            finally:
                writes.send_signal(signal.SIGINT)
            it = load.finish(writes)
            row(
                f"Writes during {name} ({took:.0f} s)",
                f"{it.rate:,.0f} a second, {it.failed} failed, p99 {it.p99_ms:.0f} ms",
                "none fails, p99 ≤ 250 ms",
                it.failed == 0 and it.p99_ms <= 250,
            )


def start(bench):
    home = bench.large.home

    def until_ready():
        took = seconds(home.serve)
        home.servers[-1].stop()
        return (took,)

    found = medians(
        python=lambda: (seconds(lambda: subprocess.check_call([sys.executable, "-c", "pass"])),),
        help=lambda: (seconds(lambda: home.run("--help")),),
        ready=until_ready,
    )
    for name, work, goal in (
        ("`mcpolly --help`", "help", 10),
        ("Start to ready, large", "ready", 150),
    ):
        ratio = found[work][0] / found["python"][0]
        measured = f"{found[work][0] * 1000:.0f} ms, {ratio:.0f} ×"
        row(name, measured, f"≤ {goal} × `python -c pass`", ratio <= goal)
