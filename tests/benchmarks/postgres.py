"""The same work on PostgreSQL, which runs on the same cores."""

from tests.benchmarks import load
from tests.benchmarks.bench import medians, memory_mib, row
from tests.benchmarks.dashboard import PAGES, page_times
from tests.benchmarks.ingest import stored


def _through_two(bench, sample, servers):
    traffic, before = load.over_mcp(sample.agents), sample.head()
    loads = [load.start(bench.folder, it.url, sample.key, traffic, 32) for it in servers]
    results = list(map(load.finish, loads))
    assert not any(it.failed for it in results), results
    answered = min(sample.head() - before, sum(it.requests for it in results))
    return answered / max(it.seconds for it in results), max(it.p99_ms for it in results)


def postgres(bench):
    with (
        bench.moved(bench.sample("to postgres", 200)) as (sample, _),
        bench.yardstick() as yardstick,
        sample.serving() as one,
    ):
        single, idle = load.over_mcp(sample.agents), memory_mib(one.process.pid)

        def two_nodes():
            with sample.serving() as other:
                return _through_two(bench, sample, (one, other))

        found = medians(
            y=lambda: (load.run(bench.folder, yardstick, "", single).rate,),
            one=lambda: stored(bench, sample, one, single),
            alone=lambda: (load.run(bench.folder, one.url, sample.key, single, 1, 2).median_ms,),
            two=two_nodes,
            batch=lambda: stored(bench, sample, one, load.in_batches(sample.agents)),
        )

    def against_y(name):
        rate, p99 = found[name]
        return f"{rate:,.0f} a second, **{rate / found['y'][0]:.1f} Y**, p99 {p99:.0f} ms"

    met = found["one"][0] >= found["y"][0]
    row("PostgreSQL: `post_status`, one node", against_y("one"), "≥ 1 Y", met)
    row("PostgreSQL: `post_status`, two nodes", against_y("two"))
    row("PostgreSQL: `/batch` of 100 statuses", against_y("batch"))
    row("PostgreSQL: one caller, median", f"{found['alone'][0]:.2f} ms")
    row("PostgreSQL: a node's memory, idle", f"{idle:.0f} MiB")

    with bench.moved(bench.large) as (sample, took):
        row("PostgreSQL: move the large log there", f"{took:.0f} s")
        times = page_times(sample)
    for name, paths in PAGES.items():
        worst = max(times[it] for it in paths)
        row(f"PostgreSQL: {name}", f"p95 {worst:.0f} ms", "≤ 50 ms", worst <= 50)
