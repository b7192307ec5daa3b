"""Start a rebuild of projections, and report its outcome in a notice that polls until it ends."""

import asyncio

import structlog
from aiohttp import web

from mcpolly.events.log import latest
from mcpolly.events.upkeep import ProjectionsRebuilt
from mcpolly.handlers.audit import list_events
from mcpolly.handlers.upkeep import Rebuilt, list_projections, rebuild_projections
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.view import View

logger = structlog.get_logger()


async def start_rebuild(view: View, fields: dict[str, str]) -> web.Response:
    """Start rebuilding the projection `name`, or all of them, and reply once that has begun."""
    assert view.caller
    recorder = view.site.recorder
    names = fields.get("name", "").split()
    head = await latest(recorder.log.database)
    started = asyncio.Event()
    task = recorder.start(
        rebuild_projections(recorder, view.caller, {"names": names}, lambda _: started.set())
    )
    task.add_done_callback(lambda _: started.set())
    await started.wait()
    if task.done():
        # This raises if the rebuild was rejected, or failed before its first page of events.
        task.result()
    task.add_done_callback(_log_failure)
    return await _render_outcome(view, names, head.position)


async def render_rebuild_notice(request: web.Request) -> web.Response:
    """Render the outcome of the rebuild of `name` that started after the position `after`."""
    view = View(request)
    return await _render_outcome(view, view.query.get("name", "").split(), view.number("after"))


def _log_failure(task: asyncio.Task[Rebuilt]) -> None:
    if not task.cancelled() and task.exception():
        logger.error("rebuild failed", exc_info=task.exception())


async def _render_outcome(view: View, names: list[str], start_position: int) -> web.Response:
    # Read before the events, so that a rebuild that ends in between is not reported as failed.
    projections = await view.call(list_projections)
    projections = [row for row in projections if row.name in names or not names]
    events = await view.call(list_events, type=ProjectionsRebuilt.type, after=start_position)
    requested_names = {row.name for row in projections}
    completions = (event for event in events if requested_names <= set(event.data["names"]))
    return render(
        view,
        "notices/rebuild.html",
        subject=", ".join(names) or "all projections",
        completion=next(completions, None),
        is_running=any(row.rebuilding_at is not None for row in projections),
        failure=next((row.rebuild_failure for row in projections if row.rebuild_failure), None),
        poll_url=view.link("/settings/rebuild", name=" ".join(names), after=start_position),
    )
