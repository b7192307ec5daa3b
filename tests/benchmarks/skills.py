"""A registry of 1,000 skills, and 200 clients that listen for changes to it."""

import asyncio
import random
import time

from aiohttp import ClientSession, TCPConnector

from tests.benchmarks import fleet
from tests.benchmarks.bench import row, seconds
from tests.benchmarks.reader import p95
from tests.support.api import Api
from tests.web.mcp.wire import ERAS, Wire, next_message

_SKILLS, _CLIENTS = 1000, 200


async def _timed(work):
    times = []
    for _ in range(40):
        started = time.perf_counter()
        await work()
        times.append(time.perf_counter() - started)
    return p95(times)


async def _lists(api, work):
    wires = [Wire(api, it) for it in ERAS]

    async def read(wire):
        await (await wire.post(*wire.frame("tools/list"))).read()

    slowest = max([await _timed(lambda it=it: read(it)) for it in wires])
    row(work, f"p95 {slowest:.0f} ms", "≤ 25 ms", slowest <= 25)


async def _notices(api):
    streams = [await Wire(api, ERAS[n % 2]).listen() for n in range(_CLIENTS)]

    async def heard(stream):
        while (await next_message(stream))["method"] != "notifications/tools/list_changed":
            pass
        return time.perf_counter()

    for work, pause in (("a change", 1.1), ("changes back to back", 0)):
        waits = []
        for _ in range(10):
            await asyncio.sleep(pause)
            started, hearing = time.perf_counter(), asyncio.gather(*map(heard, streams))
            await api.put("/skills/s0", content=str(started))
            waits += [it - started for it in await hearing]
        wait = p95(waits)
        row(
            f"`tools/list_changed` to 200 clients, {work}",
            f"p95 {wait:.0f} ms",
            "≤ 250 ms",
            wait <= 250,
        )


def skills(bench):
    sample, chance = bench.sample("skills", 1), random.Random(5)
    for number in range(_SKILLS):
        folder = sample.home.folder / "tree" / f"s{number}"
        folder.mkdir(parents=True)
        about = " ".join(fleet.message(chance) for _ in range(3))
        body = "\n".join(fleet.message(chance) for _ in range(60))
        (folder / "SKILL.md").write_text(f"---\nname: s{number}\ndescription: {about}\n---\n{body}")
    row(
        "Import 1,000 skills",
        f"{seconds(lambda: sample.home.run('skills', 'import', 'tree')):.1f} s",
    )

    async def measure(url, each):
        async with ClientSession(url, connector=TCPConnector(limit=0)) as session:
            api = Api(session, sample.key)
            while (
                "vectors_pending 1.0"
                in await (await session.get("/metrics", headers=api.headers)).text()
            ):
                await asyncio.sleep(0.5)
            await _lists(api, f"`tools/list`, 1,000 skills{', a tool each' if each else ''}")
            if not each:
                wire = Wire(api, ERAS[0])
                found = await _timed(lambda: wire.call("find_skill", query=fleet.message(chance)))
                row("`find_skill`, 1,000 skills", f"p95 {found:.0f} ms")
                await _notices(api)

    for each in (False, True):
        server = sample.home.serve(env={"MCPOLLY_MAX_SKILL_TOOLS": str(_SKILLS) if each else ""})
        try:
            asyncio.run(measure(server.url, each))
        finally:
            server.stop()
