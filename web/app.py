"""The web application: its routes, and the one gate that every request passes."""

import logging
from collections import Counter
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from aiohttp.typedefs import Handler

from mcpolly.events.memory_budget import READ_RESERVATION
from mcpolly.events.refusals import Refusal
from mcpolly.handlers.owner_assignment import assign_missing_owners
from mcpolly.handlers.persistence import keep_trying
from mcpolly.handlers.reset_codes import ResetCodes
from mcpolly.web import api, otlp, pages
from mcpolly.web.access import identify, refuse_foreign_origin
from mcpolly.web.bodies import error_response, status_of
from mcpolly.web.budget import ALLOCATION, BUDGET, Budget, get_allocation
from mcpolly.web.health import health, ready
from mcpolly.web.listening import BODY_BUFFER_BYTES
from mcpolly.web.mcp.changes import Announcer
from mcpolly.web.mcp.transport import McpEndpoint
from mcpolly.web.metrics import metrics
from mcpolly.web.openapi import openapi
from mcpolly.web.pages import rendering
from mcpolly.web.pages.limits import FAILURES, Attempts
from mcpolly.web.pages.live import PACE, Pace
from mcpolly.web.pages.reply_cache import REPLY_CACHE, ReplyCache
from mcpolly.web.pages.reset import CODE
from mcpolly.web.site import CALLER, SITE, Site, root
from mcpolly.web.streams import end_all_streams, end_revoked_streams, send_large_response

MCP = web.AppKey("mcp", McpEndpoint)

_HANDLER_OPTIONS = {"auto_decompress": False, "read_bufsize": BODY_BUFFER_BYTES}
_MAX_UNRESERVED_REPLY_BYTES = 256 * 1024

logger = structlog.get_logger()


async def to_front_page(request: web.Request) -> web.Response:
    raise web.HTTPFound(f"{root(request)}/")


async def mcp(request: web.Request) -> web.StreamResponse:
    return await request.app[MCP].handle(request)


_PUBLIC = frozenset({health, ready, to_front_page, *(route.handler for route in pages.PUBLIC)})
_PAGES = frozenset(route.handler for route in pages.ROUTES)


@web.middleware
async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Handle a request, and keep its memory reserved until its reply has been sent."""
    try:
        response = await _handle_request(request, handler)
        if (
            isinstance(response, web.Response)
            and isinstance(response.body, bytes)
            and len(response.body) > _MAX_UNRESERVED_REPLY_BYTES
        ):
            await send_large_response(request, response)
        return response
    finally:
        if ALLOCATION in request:
            request[ALLOCATION].release()


async def _handle_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """All but the public routes need a key or a login, and every refusal is explained."""
    route = request.match_info.route
    try:
        if type(route.resource) is web.StaticResource:
            # Checked on every use, so that an upgrade never leaves old scripts on new pages.
            file = await handler(request)
            file.headers["Cache-Control"] = "no-cache"
            return file
        if handler is mcp:
            refuse_foreign_origin(request)
        if handler not in _PUBLIC:
            request[CALLER] = await identify(request)
            if request.method in ("GET", "HEAD"):
                READ_RESERVATION.set(get_allocation(request).working)
        if handler in _PAGES and "HX-Request" in request.headers and request.method == "GET":
            with request.app[PACE].drawing():
                return await handler(request)
        return await handler(request)
    except Refusal as refusal:
        message, status = str(refusal), status_of(refusal)
    except web.HTTPMethodNotAllowed as error:
        response = error_response(f"Use {' or '.join(sorted(error.allowed_methods))} here.", 405)
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPNotFound:
        hint = "" if _wants_a_page(request, handler) else " /openapi.json lists the routes."
        message, status = f"There is nothing at this address.{hint}", 404
    except web.HTTPException:
        raise
    except Exception:
        logger.exception("request failed", method=request.method, path=request.path)
        message, status = "MCPolly failed unexpectedly. The server's log has the details.", 500
    if _wants_a_page(request, handler):
        return rendering.problem(request, message, status)
    if handler is otlp.export:
        return otlp.failure(request, message, status)
    return error_response(message, status)


def _wants_a_page(request: web.Request, handler: Handler) -> bool:
    is_lost = request.match_info.route.resource is None
    return handler in _PAGES or (is_lost and "text/html" in request.headers.get("Accept", ""))


def _summarize_protocol_error(record: logging.LogRecord) -> bool:
    """aiohttp logs a client's malformed request, such as an overlong URL, with a traceback."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg = f"{record.msg}: {type(error).__name__}"
        record.levelno, record.levelname, record.exc_info = logging.WARNING, "WARNING", None
    return True


def create_app(site: Site) -> web.Application:
    server_logger.addFilter(_summarize_protocol_error)
    app = web.Application(middlewares=[gate], handler_args=_HANDLER_OPTIONS)
    app[SITE] = site
    app[BUDGET] = Budget(site.limits)
    app[PACE] = Pace()
    app[FAILURES] = Attempts(site.recorder.clock)
    app[REPLY_CACHE] = ReplyCache(site.recorder.clock)
    app[CODE] = ResetCodes(site.recorder)
    app[otlp.DROPPED] = Counter()
    app[MCP] = McpEndpoint()
    rendering.set_up(app)
    routes = [
        *(web.route(method, path, mcp) for path in ("/mcp", "/mcp/") for method in ("GET", "POST")),
        *api.routes(),
        *pages.ROUTES,
        web.post("/v1/{signal:traces|logs|metrics}", otlp.export),
        web.get("/health", health),
        web.get("/ready", ready),
        web.get("/metrics", metrics),
        web.get("/openapi.json", openapi),
    ]
    # A proxy may strip the public path or pass it on.
    for prefix in dict.fromkeys(("", site.prefix)):
        app.add_routes(
            web.RouteDef(it.method, prefix + it.path, it.handler, it.kwargs) for it in routes
        )
        app.router.add_static(f"{prefix}/static", Path(__file__).parent / "static")
    if site.prefix:
        app.router.add_get(site.prefix, to_front_page)
    app.on_startup.append(_start)
    app.on_shutdown.append(_close)
    return app


async def _start(app: web.Application) -> None:
    await assign_missing_owners(app[SITE].recorder)
    app[SITE].recorder.start(end_revoked_streams(app[SITE]))
    app[SITE].recorder.start(keep_trying("node", app[SITE].recorder.node.keep_showing))
    announcer = Announcer(app[SITE].recorder.log, app[MCP].changes)
    await announcer.start()
    app[SITE].recorder.start(keep_trying("announcer", announcer.run))


async def _close(app: web.Application) -> None:
    end_all_streams(app[SITE])
