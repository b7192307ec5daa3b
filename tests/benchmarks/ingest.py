"""Durable writes through each door, beside the yardstick."""

import os
import statistics
import urllib.request

from tests.benchmarks import fleet, load
from tests.benchmarks.bench import medians, memory_mib, row, seconds


def stored(bench, sample, server, traffic, **options):
    """Events a second, counted in the log, and the 99th percentile of latency."""
    before = sample.head()
    result = load.run(bench.folder, server.url, sample.key, traffic, **options)
    assert result.failed == 0, result
    # Writes are taken in order, so when this one is answered the server has caught up.
    sync = urllib.request.Request(
        f"{server.url}/api/v1/batch", b'{"items":[]}', {"X-API-Key": sample.key}
    )
    urllib.request.urlopen(sync).close()
    # Requests still in flight when the load ends are stored, but were not timed.
    return min(
        sample.head() - before, result.requests * traffic.events
    ) / result.seconds, result.p99_ms


def _fsync_ms(folder):
    with (folder / "fsync").open("wb", buffering=0) as file:

        def sync():
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fsync(file.fileno())

        return statistics.median(seconds(sync) for _ in range(200)) * 1000


def ingest(bench):
    sample = bench.sample("ingest", 200)
    agents = sample.agents
    doors = {
        "`post_status`, MCP 2026-07-28": (load.over_mcp(agents), 2, 64),
        "`post_status`, MCP 2025-11-25": (load.over_mcp(agents, load.HANDSHAKE), 2, 64),
        "`post_status`, REST": (load.over_rest(agents), 2, 64),
        "`/batch` of 100 statuses": (load.in_batches(agents), 8, 64),
        "`/batch` of 100, mixed": (load.in_batches(agents, fleet.mixed), 8, 64),
    }
    with bench.yardstick() as yardstick, sample.serving() as server:
        idle = memory_mib(server.process.pid)

        def peer(**options):
            result = load.run(bench.folder, yardstick, "", load.over_mcp(agents), **options)
            assert result.failed == 0, result
            return result.rate, result.p99_ms, result.median_ms

        def alone():
            traffic = load.over_mcp(agents)
            return (load.run(bench.folder, server.url, sample.key, traffic, 1, 2).median_ms,)

        found = medians(
            y=peer,
            y_alone=lambda: peer(connections=1, seconds=2),
            alone=alone,
            **{
                name: lambda it=traffic, n=n: stored(bench, sample, server, it, connections=n)
                for name, (traffic, _, n) in doors.items()
            },
        )
        peak = memory_mib(server.process.pid, "VmHWM")

    y, y_p99, _ = found["y"]
    row("Yardstick, Y", f"{y:,.0f} a second, p99 {y_p99:.0f} ms")
    for name, (_, goal, _) in doors.items():
        rate, p99 = found[name]
        measured = f"{rate:,.0f} a second, **{rate / y:.1f} Y**"
        if goal == 2:
            row(
                name,
                f"{measured}, p99 {p99:.0f} ms",
                "≥ 2 Y, lower p99",
                rate >= 2 * y and p99 < y_p99,
            )
        else:
            row(name, measured, f"≥ {goal} Y", rate >= goal * y)
    [median], allowed = found["alone"], 3 * found["y_alone"][2] + _fsync_ms(bench.folder)
    row(
        "One caller, median",
        f"{median:.2f} ms",
        f"≤ {allowed:.2f} ms (3 × Y's + fsync)",
        median <= allowed,
    )
    row("Memory, idle", f"{idle:.0f} MiB", "≤ 110", idle <= 110)
    row("Memory, peak under those loads", f"{peak:.0f} MiB", "≤ 150", peak <= 150)


def disk(bench):
    events = 200_000
    size = (
        bench.sample("disk", 200, events, report=fleet.status).home.database.stat().st_size / events
    )
    row("Disk, a 70-character status", f"{size:.0f} bytes", "≤ 600", size <= 600)
