"""E-mail, Telegram, ntfy and the rest, through Apprise.

Apprise runs in a process of its own for each message. The server is spared its size, a hang can be
ended, and nothing that it logs can leak a URL.
"""

import asyncio
import sys
from contextlib import suppress
from importlib.util import find_spec

import orjson
from aiohttp import ClientSession

from mcpolly.events.refusals import Invalid, Unavailable
from mcpolly.handlers.alerts import apprise_process
from mcpolly.handlers.alerts.addresses import OFF_LIMITS
from mcpolly.handlers.alerts.apprise_process import Verdict
from mcpolly.handlers.alerts.channels.message import Failure, Message, Passing, cut, harmless

TIMEOUT_SECONDS = 30.0

# Each takes tens of megabytes.
_PROCESSES = asyncio.Semaphore(4)
_MISSING = "Apprise is not installed. Install MCPolly with its `apprise` extra."
_REFUSALS = {
    Verdict.UNKNOWN: "It is not an http(s) webhook, nor a URL that Apprise can read.",
    Verdict.RAW: "Apprise's raw HTTP schemes are not offered. Use an http(s) URL as generic.",
    Verdict.OFF_LIMITS: OFF_LIMITS,
}


def is_apprise_installed() -> bool:
    """Return whether the `apprise` package can be imported, without importing it."""
    return find_spec("apprise") is not None


async def vet(url: str) -> None:
    if not is_apprise_installed():
        raise Invalid(f"webhook_url must be an http or https URL. For other services: {_MISSING}")
    verdict = await _run_in_turn({"url": url})
    if verdict in _REFUSALS:
        raise Invalid(f"webhook_url is refused. {_REFUSALS[Verdict(verdict)]}")
    if verdict != Verdict.DONE:
        raise Unavailable("Apprise could not be run to check webhook_url. Try again.")


async def send(_: ClientSession, message: Message) -> float:
    if not is_apprise_installed():
        raise Passing(_MISSING)
    single, parts = message.count == 1, []
    for notice in message.notices:
        words = cut(harmless(notice.words or ""), 1500 if single else 200)
        lines = (None if single else harmless(notice.summary), words, message.link(notice))
        parts.append("\n".join(filter(None, lines)))
    severities = {notice.severity for notice in message.notices}
    verdict = await _run_in_turn(
        {
            "url": message.url,
            "title": harmless(message.heading),
            "body": "\n\n".join(parts if single else [*parts, f"All alerts: {message.history}"]),
            "notify_type": "failure" if severities & {"error", "critical"} else "info",
        }
    )
    if verdict in _REFUSALS:
        raise Failure(_REFUSALS[Verdict(verdict)])
    if verdict != Verdict.DONE:
        raise Passing("Apprise could not deliver it. Try the URL with `apprise -vv` to see why.")
    return 0


async def _run_in_turn(job: dict[str, str]) -> int:
    async with _PROCESSES:
        return await _run(job)


async def _run(job: dict[str, str]) -> int:
    """The job goes by standard input, since any user of the host can read a command line."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    command = sys.executable, "-P", "-m", apprise_process.__name__
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=nothing, stderr=nothing
    )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(orjson.dumps(job)), TIMEOUT_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return await process.wait()
