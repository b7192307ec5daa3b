"""Load from `wrk`, on loopback, for a bounded time."""

import itertools
import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks import fleet

SCRIPT = Path(__file__).with_name("load.lua")
_FIRST_NUMBERS = itertools.count(0, 5000)
MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


@dataclass
class Traffic:
    path: str
    headers: dict
    bodies: list
    events: int = 1
    # Text in the bodies that is replaced by a new number in each request.
    marker: str = ""


@dataclass
class Load:
    requests: int
    seconds: float
    failed: int
    median_ms: float
    p99_ms: float

    @property
    def rate(self):
        return self.requests / self.seconds


def _statuses(agents):
    chance = random.Random(2)
    return [fleet.status(chance, chance.choice(agents))[1] for _ in range(4000)]


def over_mcp(agents, version=MODERN):
    headers = {"MCP-Protocol-Version": version, "Accept": "application/json, text/event-stream"}
    call = {"name": "post_status"}
    if version == MODERN:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "post_status"}
        call["_meta"] = META
    bodies = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": call | {"arguments": report}}
        for n, report in enumerate(_statuses(agents))
    ]
    return Traffic("/mcp", headers, bodies)


def over_rest(agents):
    return Traffic("/api/v1/status", {}, _statuses(agents))


def in_batches(agents, report=fleet.status):
    chance = random.Random(3)
    batches = [[report(chance, chance.choice(agents)) for _ in range(100)] for _ in range(100)]
    return Traffic("/api/v1/batch", {}, [{"items": fleet.items(it)} for it in batches], 100)


def start(folder, url, key, traffic, connections=64, seconds=4):
    bodies = folder / "bodies.txt"
    raw = (it if isinstance(it, bytes) else json.dumps(it).encode() for it in traffic.bodies)
    # A load that has just started may be reading the last file.
    bodies.with_suffix(".new").write_text("".join(f"{it.hex()}\n" for it in raw))
    bodies.with_suffix(".new").replace(bodies)
    headers = {
        "Authorization": f"Bearer {key}",
        "Content-Type": "application/json",
    } | traffic.headers
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", SCRIPT]
    command += [part for name, value in headers.items() for part in ("-H", f"{name}: {value}")]
    first = next(_FIRST_NUMBERS) if traffic.marker else 0
    return subprocess.Popen(
        [*command, url + traffic.path, "--", bodies, traffic.marker, str(first)],
        stdout=subprocess.PIPE,
    )


def finish(process):
    return Load(*json.loads(process.communicate()[0].splitlines()[-1]))


def run(*arguments, **options):
    return finish(start(*arguments, **options))
