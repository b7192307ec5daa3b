"""Make every form idempotent, by the `submission_id` that `submissions.js` adds to its URL."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import wraps

from aiohttp import web
from aiohttp.typedefs import Handler

from mcpolly.events import secrets
from mcpolly.events.refusals import Conflict, Refusal
from mcpolly.handlers.submissions import claim_submission, release_submission
from mcpolly.web.bodies import read_form
from mcpolly.web.pages.reply_cache import REPLY_CACHE
from mcpolly.web.site import CALLER, SITE

_FIELDS = web.RequestKey[dict[str, str]]("public_form_fields")


def make_posts_idempotent(routes: Iterable[web.RouteDef]) -> list[web.RouteDef]:
    """Return `routes`, with each POST handler run at most once for a `submission_id`."""
    return [
        web.post(route.path, _make_idempotent(route.handler)) if route.method == "POST" else route
        for route in routes
    ]


async def read_public_form(request: web.Request) -> dict[str, str]:
    """Return the fields of a form that needs no login. Unlike `read_form`, it can be repeated."""
    if _FIELDS not in request:
        request[_FIELDS] = await read_form(request)
    return request[_FIELDS]


def _make_idempotent(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle_submission(request: web.Request) -> web.StreamResponse:
        if not request.query.get("submission_id"):
            return await handler(request)
        digest = await _compute_digest(request)
        cache = request.app[REPLY_CACHE]
        async with cache.get_lock(digest):
            if (cached_reply := cache.find_reply(digest)) is not None:
                return cached_reply
            response = await _run_with_claim(request, handler, digest)
            if isinstance(response, web.Response) and response.status < 400:
                cache.store_reply(digest, response)
            return response

    return handle_submission


async def _compute_digest(request: web.Request) -> bytes:
    """Bind the `submission_id`, which access logs show, to the sender's credential."""
    caller = request.get(CALLER)
    # A public form's credential, a key or a reset code, is one of its fields.
    sender = [caller.key_id, caller.login_id] if caller else await read_public_form(request)
    return secrets.digest(json.dumps([sender, request.path, request.query["submission_id"]]))


async def _run_with_claim(
    request: web.Request, handler: Handler, digest: bytes
) -> web.StreamResponse:
    """Run `handler`, unless another node or an earlier process has accepted the submission."""
    if CALLER not in request:
        # Anonymous requests must not cause writes. A reset code is single-use on every node.
        return await handler(request)
    recorder = request.app[SITE].recorder
    if not await claim_submission(recorder, digest):
        raise Conflict(
            "This form was already received, so it was not run again. Its reply is no longer "
            "available: check whether it took effect, and submit it again only if it did not."
        )
    try:
        return await handler(request)
    except Refusal:
        with suppress(Refusal):
            await release_submission(recorder, digest)
        raise
