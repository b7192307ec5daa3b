"""Pages and lists on the large log, and what open dashboards cost and how soon they show news."""

import http.client
import json
import shutil
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

from playwright.sync_api import sync_playwright

from tests.benchmarks import alerts, fleet, load
from tests.benchmarks.bench import LARGE, medians, row
from tests.benchmarks.ingest import stored
from tests.benchmarks.reader import REQUESTS, Reader, p95

PAGES = {
    "Fleet": ["/", "/?span=week", "/?name=auth&condition=working"],
    "Fleet at a moment": ["/?at={middle}", "/?at={middle}&span=week"],
    "Agent": [
        f"/agents/{{agent}}?tab={it}" for it in ("activity", "runs", "calls", "errors", "info")
    ],
    "Agent at a moment": ["/agents/{agent}?at={middle}&span=week"],
    "Errors": ["/errors", "/errors?tab=feed", "/errors/{group}"],
    "Events": [
        "/events",
        "/events?agent_id={agent}",
        "/events?type=key.created",
        "/events?until={then}",
    ],
    "Alerts": ["/alerts", "/alerts?status=suppressed", "/api/v1/alerts/history?agent_id={agent}"],
    "Settings": ["/settings"],
    "Search": ["/search?q=checkout", "/search?q=test", "/search?q=permission+den", "/search?q=zzz"],
    "API lists": ["/api/v1/agents", "/api/v1/agents/{agent}/activity", "/api/v1/errors/groups"],
    "API, all agents at a moment": ["/api/v1/agents?at={middle}"],
}


def page_names(reader, sample):
    middle = sample.head() // 2
    return {
        "agent": sample.agents[0],
        "middle": middle,
        "group": reader.call("/errors/groups")[0]["id"],
        "then": reader.call(f"/events?after={middle}")[0]["time"],
    }


def page_times(sample):
    with sample.serving() as server:
        names = page_names(reader := Reader(server, sample.key), sample)
        return {
            path: reader.p95_ms(path.format(**names)) for paths in PAGES.values() for path in paths
        }


def pages(bench):
    large, tenth = page_times(bench.large), page_times(bench.sample("tenth", 1000, LARGE // 10))
    for name, paths in PAGES.items():
        worst, growth = max(large[it] for it in paths), max(large[it] / tenth[it] for it in paths)
        row(
            name,
            f"p95 {worst:.0f} ms, {growth:.1f} × a tenth",
            "≤ 50 ms, ≤ 2 ×",
            worst <= 50 and growth <= 2,
        )

    times = []
    for events in (100_000, 10):
        sample = bench.sample(f"one agent, {events}", 1, events, report=fleet.mixed)
        with sample.serving() as server:
            times.append(Reader(server, sample.key).p95_ms(f"/agents/{sample.agents[0]}"))
    row("An agent with 100,000 events; with 10", "p95 {:.1f} ms; {:.1f} ms".format(*times))


@contextmanager
def _dashboards(server, key, count):
    """Clients that do what the fleet page does: draw it again at each message of the stream."""

    def watch(stream):
        with (
            closing((reader := Reader(server, key)).connection),
            suppress(OSError, http.client.HTTPException),
        ):
            for line in stream:
                if line.startswith(b"data:"):
                    reader.open("/", **{"HX-Request": "true"}).read()

    listeners = [Reader(server, key) for _ in range(count)]
    threads = [threading.Thread(target=watch, args=(it.open("/live"),)) for it in listeners]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        for listener, thread in zip(listeners, threads, strict=True):
            listener.connection.sock.shutdown(socket.SHUT_RDWR)
            thread.join()


def _delays_in_a_browser(server, sample):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, reader = browser.new_page(), Reader(server, sample.key)
        page.goto(f"{server.url}/login")
        page.get_by_label("API key").fill(sample.key)
        page.keyboard.press("Enter")
        page.wait_for_selector("#activity")
        for n in range(REQUESTS):
            time.sleep(0.3 + n % 5 / 10)
            report = {"agent_id": sample.agents[n], "state": "waiting", "message": f"news {n}."}
            started = time.perf_counter()
            reader.open("/api/v1/status", json.dumps(report)).read()
            page.wait_for_function(
                "text => activity.textContent.includes(text)", arg=report["message"]
            )
            yield time.perf_counter() - started
        browser.close()


def live(bench):
    small, large = bench.sample("small", 200), bench.large
    with large.serving() as server:
        delay = p95(list(_delays_in_a_browser(server, large)))
    row("Commit to dashboard, in Chromium", f"p95 {delay:.0f} ms", "≤ 250 ms", delay <= 250)

    def rate(sample, dashboards=0, rules=()):
        with (
            sample.serving() as server,
            alerts.watching(server, sample, rules),
            _dashboards(server, sample.key, dashboards),
        ):
            return stored(bench, sample, server, load.over_mcp(sample.agents[:200]), seconds=8)

    found = medians(
        alone=lambda: rate(small),
        varied=lambda: rate(large, 10, alerts.varied(large.agents)),
        alike=lambda: rate(large, 10, [{"condition": "any_status"}] * 100),
    )
    for name, rules in (("varied", "100 varied rules"), ("alike", "100 rules that all match")):
        share = found[name][0] / found["alone"][0]
        measured = f"{found[name][0]:,.0f} a second, {share:.0%} of a small log's"
        row(f"`post_status`, large log, 10 dashboards, {rules}", measured, "≥ 70%", share >= 0.7)
