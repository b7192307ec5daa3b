"""Post JSON to a webhook, and tell passing failures from permanent ones."""

import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import responses

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from mcpolly.events.version import VERSION
from mcpolly.handlers.alerts.addresses import OFF_LIMITS, is_off_limits
from mcpolly.handlers.alerts.channels.message import Failure, Gone, Passing

TIMEOUT_SECONDS = 15.0

_LONGEST_WAIT = 86_400
_MOST_READ = 4096
_PASSING = (408, 425, 429)
# A library's own message would name the host, or the whole URL.
_FAULTS: dict[type[Exception], str] = {
    aiohttp.ClientConnectorDNSError: "The host's name was not found.",
    aiohttp.ClientConnectorCertificateError: "The receiver's TLS certificate is not valid.",
    aiohttp.ClientSSLError: "The TLS handshake failed.",
    TimeoutError: "The receiver did not answer in time.",
    aiohttp.ClientConnectorError: "The connection was refused, or the host cannot be reached.",
    aiohttp.ClientError: "The connection broke, or the answer was not HTTP.",
}


def _checked_socket(found: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, address = found
    if is_off_limits(address[0]):
        raise Failure(OFF_LIMITS)
    return socket.socket(family, kind, protocol)


def open_client() -> aiohttp.ClientSession:
    """Addresses are checked as each is dialled, in turn. No limit lets one host hold up another."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, socket_factory=_checked_socket, happy_eyeballs_delay=None
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"MCPolly/{VERSION}", "Content-Type": "application/json"},
    )


@dataclass(frozen=True)
class Reply:
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes

    def check(self, detail: str = "", wait: float = 0, gone: tuple[int, ...] = (410,)) -> None:
        """Raise the failure that the status stands for, if any."""
        if 200 <= self.status < 300:
            return
        answer = f"{self.status} {responses.get(self.status, '')}".strip()
        cause = f"The receiver answered {answer}{detail and f' ({detail})'}."
        if self.status >= 500 or self.status in _PASSING:
            wait = max(wait, seconds(self.headers.get("Retry-After")))
            raise Passing(f"{cause} It asked for a wait of {wait:,.0f} s." if wait else cause, wait)
        if self.status < 400:
            raise Failure(f"{cause} Redirects are not followed: give the rule the final URL.")
        raise (Gone if self.status in gone else Failure)(cause)


def seconds(value: object) -> float:
    """A wait, given as a number or as an HTTP date."""
    wait = 0.0
    with suppress(ValueError, OverflowError):
        wait = parsedate_to_datetime(str(value)).timestamp() - time.time()
    with suppress(ValueError):
        wait = float(str(value))
    return min(wait, _LONGEST_WAIT) if wait > 0 else 0


async def post(
    client: aiohttp.ClientSession,
    url: str | URL,
    body: bytes,
    headers: dict[str, str] | None = None,
) -> Reply:
    timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS, sock_connect=TIMEOUT_SECONDS / 3)
    try:
        async with client.post(
            url, data=body, headers=headers, allow_redirects=False, timeout=timeout
        ) as response:
            start = b""
            # The status stands, whatever becomes of the body.
            with suppress(*_FAULTS):
                start = await response.content.read(_MOST_READ)
            return Reply(response.status, response.headers, start)
    except aiohttp.InvalidURL, UnicodeError:
        raise Failure("The URL is not valid.") from None
    except tuple(_FAULTS) as error:
        raise Passing(next(it for kind, it in _FAULTS.items() if isinstance(error, kind))) from None
