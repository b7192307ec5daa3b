"""`/metrics`, for Prometheus."""

from aiohttp import web

from mcpolly.handlers.upkeep import get_vitals
from mcpolly.web.otlp import DROPPED
from mcpolly.web.site import CALLER, SITE


async def metrics(request: web.Request) -> web.Response:
    # Imported here, since most servers are never scraped.
    import prometheus_client as prometheus

    site, registry = request.app[SITE], prometheus.CollectorRegistry()
    vitals = await get_vitals(site.recorder, request[CALLER], {})
    prometheus.ProcessCollector(registry=registry)

    def gauge(name: str, meaning: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(f"mcpolly_{name}", meaning, labels, registry=registry)

    prometheus.Counter("mcpolly_events", "Events in the log", registry=registry).inc(vitals.events)
    gauge("writes_waiting", "Writes in the queue").set(vitals.writes_waiting)
    gauge("alerts_pending", "Alerts still to be delivered").set(vitals.alerts_pending)
    gauge("vectors_pending", "1 if a chunk has no vector yet").set(vitals.vectors_pending)
    gauge("database_bytes", "Size of the database").set(vitals.database_bytes)
    if vitals.disk_free_bytes is not None:
        gauge("disk_free_bytes", "Free space beside the database").set(vitals.disk_free_bytes)
    gauge("streams", "Open event streams").set(len(site.streams))
    dropped = prometheus.Counter(
        "mcpolly_telemetry_dropped", "OTLP items not about an agent", ["signal"], registry=registry
    )
    for signal, count in request.app[DROPPED].items():
        dropped.labels(signal).inc(count)
    agents = gauge("agents", "Agents in each state", "state")
    for state, count in vitals.agents.items():
        agents.labels(state).set(count)
    lag = gauge("projection_lag_events", "How far a projection is behind the log", "projection")
    stalled = gauge("projection_stalled", "1 if a projection cannot advance", "projection")
    for it in vitals.projections:
        lag.labels(it.name).set(it.lag)
        stalled.labels(it.name).set(it.stall is not None)
    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    headers = {"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4}
    return web.Response(body=prometheus.generate_latest(registry), headers=headers)
