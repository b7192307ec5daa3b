"""A server under all its kinds of work at once, the faults to inflict on it, and what must hold."""

import asyncio
import itertools
import os
import random
import resource
import signal
import socket
import subprocess
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress

import aiohttp

from tests.benchmarks import fleet
from tests.support.sql import run_sql
from tests.support.waiting import async_wait_until

# Each signal sets the server's clock by that many hours.
JUMPS = {signal.SIGUSR1: 30, signal.SIGUSR2: -50}
_SHIFTED_CLOCK = f"""
import signal, time
shift, real = [0], time.time_ns
time.time_ns = lambda: real() + shift[0]
for number, hours in { ({int(number): hours for number, hours in JUMPS.items()}) }.items():
    signal.signal(number, lambda *_, by=hours * 3600 * 10**9: shift.append(shift.pop() + by))
"""
_AGENTS = 100
_PAGES = ("/", "/errors", "/alerts", "/events", "/usage", "/search?q=checkout", "/agents/a1")


class Soak:
    """`pause` is the seconds between one reporter's batches. Eight send 25 reports a batch."""

    def __init__(self, home, receiver, pause, env=None):
        self.home, self._receiver, self._pause = home, receiver, pause
        self.key = home.key()
        (home.folder / "sitecustomize.py").write_text(_SHIFTED_CLOCK)
        self._env = {"PYTHONPATH": str(home.folder)} | (env or {})
        self.server = home.serve(env=self._env)
        self.statuses, self.done = Counter(), Counter()
        self.commands = set()
        self._chance, self._numbers = random.Random(7), itertools.count()
        self._is_ending = False

    @asynccontextmanager
    async def running(self):
        headers = {"X-API-Key": self.key}
        async with aiohttp.ClientSession(self.server.url, headers=headers) as self._client:
            for number in range(_AGENTS):
                await self._send("/agents/register", name=f"a{number}")
            rule = {"condition": "agent_error", "silence_minutes": 0}
            await self._send("/alerts", name="r", webhook_url=self._receiver.url, **rule)
            chores = [self._index, self._ask, self._export, self._rebuild, *[self._look] * 3]
            async with asyncio.TaskGroup() as tasks:
                for chore in [*chores, *[self._report] * 8]:
                    tasks.create_task(self._repeat(chore))
                yield
                self._is_ending = True
            await async_wait_until(self._all_are_sent, 120)

    async def after(self, reports):
        goal = self.done["reports"] + reports
        while self.done["reports"] < goal:
            await asyncio.sleep(0.02)

    async def kill(self):
        await asyncio.sleep(self._chance.random())
        self.server.stop(signal.SIGKILL)
        self.server = await asyncio.to_thread(self.home.serve, self.server.port, self._env)

    async def fill_disk(self):
        pid, refused = self.server.process.pid, self.statuses[503]
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        while self.statuses[503] < refused + 20:
            await asyncio.sleep(0.02)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    async def jump_clock(self):
        for number in JUMPS:
            self.server.process.send_signal(number)
            await self.after(400)

    def stalled_readers(self):
        """Clients that ask for streams and downloads, and never read. Close them afterwards."""
        readers = ExitStack()
        for path in ("/api/v1/events/stream?after=0", "/api/v1/export", "/live") * 2:
            reader = readers.enter_context(
                socket.create_connection(("127.0.0.1", self.server.port))
            )
            reader.sendall(
                f"GET {path} HTTP/1.1\r\nHost: x\r\nX-API-Key: {self.key}\r\n\r\n".encode()
            )
        return readers

    def check(self):
        home = self.home
        assert self.statuses.keys() <= {200, 201, 503}, self.statuses
        [(events, distinct)] = run_sql(
            home.database,
            "SELECT count(key), count(DISTINCT key) "
            "FROM (SELECT data ->> 'idempotency' AS key FROM events)",
        )
        assert events == distinct == self.done["reports"]
        alerted = {it.headers["webhook-id"] for it in self._receiver.requests}
        assert len(alerted) == self.done["errors"]
        home.run("verify")
        home.run("projections", "check")

    async def _repeat(self, chore):
        while not self._is_ending:
            with suppress(aiohttp.ClientError):
                await chore()
                self.done[chore.__name__.strip("_")] += 1
            await asyncio.sleep(self._pause)

    async def _send(self, path, /, **body):
        """Again and again, until it is acknowledged."""
        while True:
            with suppress(aiohttp.ClientError):
                async with self._client.post(f"/api/v1{path}", json=body) as reply:
                    self.statuses[reply.status] += 1
                    if reply.status != 503:
                        return await reply.json()
            await asyncio.sleep(0.05)

    async def _get(self, path):
        async with self._client.get(path) as reply:
            self.statuses[reply.status] += 1
            async for _ in reply.content.iter_any():
                pass

    async def _report(self):
        agents = (f"a{self._chance.randrange(_AGENTS)}" for _ in range(25))
        items = fleet.items(fleet.mixed(self._chance, it) for it in agents)
        for it in items:
            it["arguments"]["idempotency_key"] = str(next(self._numbers))
        results = (await self._send("/batch", items=items))["results"]
        assert not [it for it in results if "error" in it], results
        self.done["reports"] += len(items)
        self.done["errors"] += sum(it["tool"] == "post_error" for it in items)

    async def _index(self):
        content = "\n\n".join(fleet.message(self._chance) * 8 for _ in range(20))
        name = str(self._chance.randrange(200))
        await self._send("/embeddings/index", source_type="prd", source_name=name, content=content)
        await asyncio.sleep(5 * self._pause)

    async def _ask(self):
        await self._get("/api/v1/embeddings/search?q=checkout+tests")

    async def _look(self):
        await self._get(self._chance.choice(_PAGES))

    async def _export(self):
        await self._get("/api/v1/export")
        await self._command("export", "--output", os.devnull)
        await asyncio.sleep(30 * self._pause)

    async def _rebuild(self):
        await self._command("projections", "rebuild")
        await asyncio.sleep(30 * self._pause)

    async def _command(self, *arguments):
        process = self.home.start(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.commands.add(process.pid)
        _, complaint = await asyncio.to_thread(process.communicate)
        self.commands.remove(process.pid)
        assert process.returncode == 0, complaint

    async def _all_are_sent(self):
        return (
            len({it.headers["webhook-id"] for it in self._receiver.requests}) >= self.done["errors"]
        )
