"""Run the server: listen, hand over the first key, and drain on a signal."""

import asyncio
import ctypes
import gc
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog
from aiohttp import web
from yarl import URL

from mcpolly.events.refusals import Unavailable
from mcpolly.events.sqlite.staging_directories import remove_abandoned_copies
from mcpolly.events.version import VERSION
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.logins import set_up
from mcpolly.handlers.persistence import keep_trying
from mcpolly.handlers.reactors import start_reactors
from mcpolly.handlers.recorder import Recorder
from mcpolly.handlers.signers import signer_of
from mcpolly.handlers.silence import Patience
from mcpolly.handover import open_browser, tell_host
from mcpolly.served_database import store_served_database
from mcpolly.settings import Settings
from mcpolly.web.app import create_app
from mcpolly.web.limits import Limits
from mcpolly.web.listening import BoundedReadSite
from mcpolly.web.site import Site

_DRAIN_SECONDS = 5
_CLEANUP_INTERVAL_SECONDS = 600
# A search of 2,000 Chinese characters takes 18,000 bytes.
_LONGEST_URL = 32_768

logger = structlog.get_logger()


async def serve(recorder: Recorder, settings: Settings, banner: str | None = None) -> None:
    path = recorder.log.database.path
    public_url = URL(str(settings.public_url)) if settings.public_url else None
    limits = Limits(settings.max_body_mib)
    site = Site(recorder, partial(tell_host, path), public_url, banner, limits)
    runner = web.AppRunner(
        create_app(site),
        access_log=None,
        shutdown_timeout=_DRAIN_SECONDS,
        max_line_size=_LONGEST_URL,
    )
    await runner.setup()
    try:
        stopping = _on_signal()
        recorder.assistant = settings.assistant()
        port = await _listen(runner, settings)
        address = recorder.address = settings.address(port)
        # The database of a demo, which has a banner, is not one that commands should use.
        if banner is None:
            store_served_database(recorder.log.database.name)
        await asyncio.to_thread(remove_abandoned_copies, path)
        recorder.start(keep_trying("removing abandoned copies", partial(_run_cleanup_loop, path)))
        if access := await set_up(recorder, HOST, {}):
            tell_host(path, access.notice(address), first=True)
            open_browser(access.link(address))
        await _check_signing_key(recorder)
        recorder.start(recorder.keyring.keep_saving_uses())
        patience = Patience(settings.silent_after_seconds, settings.stop_timeout_seconds)
        start_reactors(recorder, patience, address, settings.retention_days)
        # What is alive now stays alive, so the collector need not look at it again.
        gc.freeze()
        _give_back_large_buffers()
        name = recorder.log.database.name
        logger.info("MCPolly is ready", url=address, port=port, database=name, version=VERSION)
        await stopping.wait()
        logger.info("finishing open requests")
    finally:
        await runner.cleanup()


async def _run_cleanup_loop(database: Path) -> None:
    """Remove the copies of commands that are killed while the server runs."""
    while True:
        await asyncio.sleep(_CLEANUP_INTERVAL_SECONDS)
        await asyncio.to_thread(remove_abandoned_copies, database)


async def _check_signing_key(recorder: Recorder) -> None:
    """The first node makes the key at once, so that it can be copied to the others."""
    try:
        if recorder.log.database.is_shared:
            await signer_of(recorder)
    except Unavailable as problem:
        logger.warning("exports and checkpoints will be refused here", cause=str(problem))


def _give_back_large_buffers() -> None:
    """After one large document, glibc would keep tens of megabytes for good."""
    m_mmap_threshold = -3
    with suppress(OSError):
        ctypes.CDLL("libc.so.6").mallopt(m_mmap_threshold, 1024 * 1024)


def _on_signal() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On Windows, Ctrl+C cancels the main task instead, which drains in the same way.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


async def _listen(runner: web.AppRunner, settings: Settings) -> int:
    try:
        await BoundedReadSite(runner, settings.host, settings.port, backlog=1024).start()
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
    return int(runner.addresses[0][1])
