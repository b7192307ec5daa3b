"""The demo's alert rules."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from mcpolly.handlers.alerts.rules import create_rule, send_test
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import Recorder

_RULES = {
    "Failures": {"condition": "agent_error", "min_severity": "error"},
    "Someone is needed": {"condition": "agent_waiting"},
    "Gone quiet": {"condition": "agent_offline"},
    "Coder's progress": {"condition": "any_status", "agent_pattern": "demo-cod*"},
}


@asynccontextmanager
async def demo_rules(recorder: Recorder) -> AsyncIterator[None]:
    """Alert rules, and a receiver on loopback that takes whatever they send."""

    async def accept(_: web.BaseRequest) -> web.Response:
        return web.Response(status=204)

    receiver = web.ServerRunner(web.Server(accept, access_log=None))
    await receiver.setup()
    try:
        await web.TCPSite(receiver, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{receiver.addresses[0][1]}/"
        for name, settings in _RULES.items():
            rule = await create_rule(recorder, HOST, {"name": name, "webhook_url": url, **settings})
        await send_test(recorder, HOST, {"rule_id": rule.id})
        yield
    finally:
        await receiver.cleanup()
