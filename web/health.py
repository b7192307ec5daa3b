"""The liveness and readiness probes."""

import shutil

from aiohttp import web

from mcpolly.events.batch import Batch
from mcpolly.events.refusals import Unavailable
from mcpolly.handlers.recorder import Recorder
from mcpolly.projections.runner.inline import outdated
from mcpolly.web.site import SITE

_MIN_FREE_BYTES = 1 << 20


async def health(request: web.Request) -> web.Response:
    return web.Response(text="ok")


async def ready(request: web.Request) -> web.Response:
    site = request.app[SITE]
    if site.closing:
        raise Unavailable("MCPolly is shutting down.")
    if await outdated(site.recorder.log.database, site.recorder.projections):
        raise Unavailable("Another version of MCPolly has changed this database. Restart.")
    if not site.recorder.log.database.is_shared:
        await _check_disk(site.recorder)
    return web.Response(text="ok")


async def _check_disk(recorder: Recorder) -> None:
    """Raise `Unavailable` unless the SQLite file can be written. The message names no path."""
    database = recorder.log.database
    usage = shutil.disk_usage(database.path.parent)
    # Some network filesystems report no sizes at all.
    if usage.total and usage.free < _MIN_FREE_BYTES:
        raise Unavailable("The disk is full: less than 1 MiB is free. Free some space.")
    # A quota does not show as a lack of space, and an unready server gets no writes to retry.
    if database.has_storage_error:
        await recorder.writer.run(_write_test_page)
        database.has_storage_error = False


async def _write_test_page(batch: Batch) -> None:
    # SQLite writes nothing for an update that changes no byte.
    batch.sql.execute("UPDATE log SET term = term + 1")
    batch.sql.execute("UPDATE log SET term = term - 1")
