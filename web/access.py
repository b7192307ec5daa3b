"""Read a request's credentials, and refuse what another site makes a browser send."""

from collections.abc import Awaitable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web

from mcpolly.events.refusals import Forbidden, Unauthenticated
from mcpolly.handlers.keyring import Caller
from mcpolly.web.site import SITE

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_OTLP_PATHS = ("/v1/logs", "/v1/metrics", "/v1/traces")


def cookie_name(request: web.Request) -> str:
    # Browsers share cookies between ports, so two servers on one host need two names.
    return f"mcpolly_{request.app[SITE].recorder.log.id[:8]}"


def identify(request: web.Request) -> Awaitable[Caller]:
    keyring, headers = request.app[SITE].recorder.keyring, request.headers
    scheme, _, bearer = headers.get("Authorization", "").partition(" ")
    # A proxy may use Authorization for its own ends, and leave X-API-Key for us.
    if key := headers.get("X-API-Key") or (scheme.lower() == "bearer" and bearer):
        return keyring.identify("key", key.strip())
    # Gemini CLI's exporter has the key in its URL. A browser may resend Basic credentials unasked,
    # so only the OTLP routes take them.
    if scheme.lower() == "basic" and request.path.endswith(_OTLP_PATHS):
        with suppress(ValueError):
            return keyring.identify("key", BasicAuth.decode(headers["Authorization"]).password)
    if token := request.cookies.get(cookie_name(request)):
        refuse_cross_site(request)
        return keyring.identify("login", token)
    raise Unauthenticated(
        "Send a MCPolly API key, as `Authorization: Bearer <key>` or `X-API-Key: <key>`. "
        "An admin makes one with `mcpolly keys create`."
    )


def refuse_cross_site(request: web.Request) -> None:
    """A browser may write only from our own pages. An export is recorded, so it counts."""
    if request.method in ("GET", "HEAD") and not request.path.endswith("/export"):
        return
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        ours = site in ("same-origin", "none")
    else:
        origin = headers.get("Origin")
        ours = origin is None or origin.partition("://")[2] == request.host or _is_public(request)
    if not ours:
        raise Forbidden("This request came from another site's page, so it was refused.")


def refuse_foreign_origin(request: web.Request) -> None:
    """MCP's rule against DNS rebinding: a matching `Host` proves nothing."""
    if origin := request.headers.get("Origin"):
        try:
            local = urlsplit(origin).hostname in _LOOPBACK
        except ValueError:
            local = False
        if not (local or _is_public(request)):
            raise Forbidden("This Origin is not allowed. Set MCPOLLY_PUBLIC_URL if it is yours.")


def _is_public(request: web.Request) -> bool:
    public = request.app[SITE].public_url
    return public is not None and request.headers["Origin"] == str(public.origin())
