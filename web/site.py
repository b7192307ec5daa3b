"""What every request handler can reach."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp_sse import EventSourceResponse
from yarl import URL

from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.recorder import Recorder
from mcpolly.web.limits import Limits

_PREFIX = re.compile(r"(?:/[\w.~-]+)+", re.ASCII)


@dataclass
class Site:
    recorder: Recorder
    # Shows a secret to whoever runs the server, and to nobody else.
    tell_host: Callable[[str], None]
    public_url: URL | None = None
    # Set for a demo, and shown at the top of every page.
    banner: str | None = None
    limits: Limits = field(default_factory=Limits)
    streams: dict[EventSourceResponse, web.Request] = field(default_factory=dict)
    closing: bool = False

    @property
    def prefix(self) -> str:
        return self.public_url.raw_path.rstrip("/") if self.public_url else ""


SITE = web.AppKey("site", Site)
CALLER = web.RequestKey("caller", Caller)


def root(request: web.Request) -> str:
    """The path that the browser sees us under, without a closing slash."""
    forwarded = request.headers.get("X-Forwarded-Prefix", "").rstrip("/")
    return forwarded if _PREFIX.fullmatch(forwarded) else request.app[SITE].prefix


def address(request: web.Request) -> str:
    """The URL that the browser sees us at, without a closing slash."""
    if public := request.app[SITE].public_url:
        return str(public).rstrip("/")
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme
    return f"{scheme}://{request.host}{root(request)}"
