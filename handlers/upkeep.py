"""For admins: how the server and its projections are doing, and rebuilding or checking those."""

import shutil
import time
from typing import Any, Literal, get_args

from mcpolly.events.agents import State
from mcpolly.events.log import latest
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import Reference, quote
from mcpolly.events.version import VERSION
from mcpolly.handlers.arguments import Arguments, Model, Nothing
from mcpolly.handlers.context import Context
from mcpolly.handlers.operation import ADMINS, VIEWERS, operation
from mcpolly.handlers.retention import RetentionStatus, fetch_retention_status
from mcpolly.projections.agents import count_by_state
from mcpolly.projections.alerts import pending_count
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner.check import check
from mcpolly.projections.runner.generations import generations, live
from mcpolly.projections.runner.rebuild_failures import fetch_failures


class ServerInfo(Model):
    version: str
    uptime: str
    uptime_seconds: int
    db_size: str
    db_size_bytes: int
    log_id: str
    head: int
    embedder: str
    # Why it gave no vector when it was last asked for one.
    embedder_problem: str | None
    ollama_connected: bool
    ollama_model: str | None
    retention: RetentionStatus


@operation(ADMINS, route="GET /server/info")
async def get_server_info(context: Context, _: Nothing) -> ServerInfo:
    """Get the server's version, uptime and size."""
    log = context.log
    seconds, size = int(time.monotonic() - context.recorder.opened), await log.database.size()
    embedder = context.recorder.vectors.embedder
    connected = bool(embedder.ollama_model) and await embedder.answers()
    return ServerInfo(
        embedder=embedder.name,
        embedder_problem=embedder.problem,
        ollama_connected=connected,
        ollama_model=embedder.ollama_model,
        version=VERSION,
        uptime=f"{seconds // 86400}d {seconds // 3600 % 24}h {seconds // 60 % 60}m",
        uptime_seconds=seconds,
        db_size=f"{size / 1e6:,.1f} MB",
        db_size_bytes=size,
        log_id=log.id,
        head=(await latest(log.database)).position,
        retention=await fetch_retention_status(log, context.now),
    )


class ProjectionView(Model):
    name: str
    version: int
    mode: Literal["inline", "background"]
    position: int
    lag: int
    stall: str | None
    rebuilding_at: int | None
    # Why its latest rebuild failed, if it did.
    rebuild_failure: str | None

    @property
    def condition(self) -> str:
        if self.rebuilding_at is not None:
            return f"rebuilding, at {self.rebuilding_at:,}"
        if self.stall:
            return f"stalled. {self.stall}"
        return f"rebuild failed. {self.rebuild_failure}" if self.rebuild_failure else "ok"


@operation(ADMINS, route="GET /projections")
async def list_projections(context: Context, _: Nothing) -> list[ProjectionView]:
    """List the projections, each with its position, and any stall or rebuild."""
    sql, now = context.log.database, context.recorder.clock()
    head = (await latest(sql)).position
    current = await live(sql)
    building = {
        it.projection: it.position for it in await generations(sql, "building") if it.is_leased(now)
    }
    failures = await fetch_failures(sql)
    return [
        ProjectionView(
            name=it.name,
            version=current[it.name].version,
            mode="inline" if it.inline else "background",
            position=current[it.name].position,
            lag=max(0, head - current[it.name].position),
            stall=current[it.name].stall,
            rebuilding_at=building.get(it.name),
            rebuild_failure=failures.get(it.name),
        )
        for it in context.recorder.projections
    ]


class Vitals(Model):
    events: int
    agents: dict[State, int]
    writes_waiting: int
    alerts_pending: int
    vectors_pending: bool
    database_bytes: int
    # Unknown on PostgreSQL.
    disk_free_bytes: int | None
    projections: list[ProjectionView]


@operation(VIEWERS)
async def get_vitals(context: Context, nothing: Nothing) -> Vitals:
    """Get the figures that `/metrics` shows."""
    sql = context.log.database
    return Vitals(
        events=(await latest(sql)).position,
        agents=dict.fromkeys(get_args(State), 0) | await count_by_state(sql),
        writes_waiting=context.recorder.writer.waiting,
        alerts_pending=await pending_count(sql),
        vectors_pending=await context.recorder.vectors.are_pending(),
        database_bytes=await sql.size(),
        disk_free_bytes=None if sql.is_shared else shutil.disk_usage(sql.path).free,
        projections=await list_projections.function(context, nothing),
    )


class Chosen(Arguments):
    # None of them means all.
    names: tuple[Reference, ...] = ()

    def among(self, context: Context) -> list[Projection[Any]]:
        known = {it.name: it for it in context.recorder.projections}
        for name in self.names:
            if name not in known:
                raise NotFound(
                    f"No projection is named {quote(name)}. Choose from {', '.join(known)}."
                )
        return [it for name, it in known.items() if name in self.names or not self.names]


class Rebuilt(Model):
    names: list[str]
    events: int
    seconds: float


@operation(ADMINS)
async def rebuild_projections(context: Context, given: Chosen) -> Rebuilt:
    """Rebuild projections from the log, while it goes on being read and written."""
    chosen = given.among(context)
    rebuilder, started = context.recorder.rebuilder, time.monotonic()
    events = await rebuilder.rebuild(chosen, context.caller.actor, context.progress)
    return Rebuilt(
        names=[it.name for it in chosen], events=events, seconds=time.monotonic() - started
    )


class Verdict(Model):
    name: str
    difference: str | None


@operation(ADMINS)
async def check_projections(context: Context, given: Chosen) -> list[Verdict]:
    """Rebuild projections aside, and compare them with the live ones."""
    verdicts = []
    for projection in given.among(context):
        found = await check(context.recorder.rebuilder, projection, context.progress)
        difference = (
            found and f"{found.table} holds {found.live}, where the log gives {found.rebuilt}"
        )
        verdicts.append(Verdict(name=projection.name, difference=difference))
    return verdicts
