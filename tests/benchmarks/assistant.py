"""What the assistant costs a server, before and after its first question."""

import asyncio
import time

from aiohttp import ClientSession
from aiohttp.test_utils import TestServer

from tests.benchmarks.bench import memory_mib, row
from tests.support.api import Api
from tests.support.models import KEY, Call, Models
from tests.support.talk import Talk


def assistant(bench):
    asyncio.run(_measure(bench.sample("assistant", 200)))


async def _measure(sample):
    models = Models()
    async with TestServer(models.app) as stand_in:
        env = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": str(stand_in.make_url(""))}
        server = sample.home.serve(env=env)
        try:
            idle = memory_mib(server.process.pid)
            row("Memory, idle, with the assistant set up", f"{idle:.0f} MiB", "≤ 110", idle <= 110)
            async with ClientSession(server.url) as session:
                for which in ("first", "next"):
                    models.plan([Call("list_agents")], ["Many."])
                    started = time.perf_counter()
                    await Talk(Api(session, sample.key)).answered()
                    took = f"{(time.perf_counter() - started) * 1000:,.0f} ms"
                    row(f"The assistant's {which} question, with one call", took)
            row("Memory after those", f"{memory_mib(server.process.pid):.0f} MiB")
        finally:
            server.stop()
