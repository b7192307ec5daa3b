"""`python -m tests.benchmarks.limits [--program PATH] [SCENARIO…]`: requests inside the limits.

Each scenario gets a new server on loopback, which is killed if it passes 512 MiB. The command
prints a Markdown table, and fails if a scenario passes 350 MiB or keeps `/health` waiting for
250 ms. On a busy machine, read the last column: the server's CPU time during the slowest
`/health`. It needs Linux.
"""

import argparse
import asyncio
import ctypes
import http.client
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp

from tests.benchmarks.bench import memory_mib
from tests.benchmarks.limit_scenarios import SCENARIOS, Client
from tests.support.processes import BIN, Home

CAP_MIB, TARGET_MIB, TARGET_MS = 512, 350, 250
_SAMPLE_INTERVAL_SECONDS = 0.01
_SCENARIO_TIMEOUT_SECONDS = 600


def _get_cpu_clock(pid):
    clock_id = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock_id))
    return clock_id.value


def _probe_health(port, pid, maxima):
    """Runs in its own process, so that the load's client cannot delay it."""
    clock_id = _get_cpu_clock(pid)
    with suppress(OSError, http.client.HTTPException):
        while True:
            start, cpu_start = time.monotonic(), time.clock_gettime(clock_id)
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/health")
            connection.getresponse().read()
            connection.close()
            maxima[0] = max(maxima[0], (time.monotonic() - start) * 1000)
            maxima[1] = max(maxima[1], (time.clock_gettime(clock_id) - cpu_start) * 1000)
            time.sleep(_SAMPLE_INTERVAL_SECONDS)


class Measurement:
    """The peak memory and the slowest `/health` of one server."""

    def __init__(self, server):
        self._server = server
        self.peak_mib = 0
        self.health_maxima = multiprocessing.Array("d", 2)

    @contextmanager
    def measure(self):
        """Cover a scenario's load, and leave out its preparation."""
        pid = self._server.process.pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets VmHWM.
        arguments = self._server.port, pid, self.health_maxima
        probe = multiprocessing.get_context("fork").Process(target=_probe_health, args=arguments)
        probe.start()
        self.peak_mib = 0
        try:
            yield
        finally:
            self._sample_memory()
            probe.kill()
            probe.join()

    async def enforce_cap(self):
        while self.peak_mib <= CAP_MIB:
            self._sample_memory()
            await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)
        self._server.process.kill()

    def _sample_memory(self):
        # A process that has been killed has no such field.
        with suppress(OSError, TypeError):
            self.peak_mib = max(self.peak_mib, memory_mib(self._server.process.pid, "VmHWM"))


async def _run_scenario(scenario, server, key):
    measurement, statuses = Measurement(server), Counter()
    watchdog = asyncio.create_task(measurement.enforce_cap())
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with (
        asyncio.timeout(_SCENARIO_TIMEOUT_SECONDS),
        aiohttp.ClientSession(server.url, connector=connector, timeout=timeout) as session,
    ):
        await scenario(Client(session, server.port, key, statuses, measurement.measure))
    watchdog.cancel()
    return measurement, statuses


def _print_row(scenario, program):
    """Returns whether the scenario met both targets."""
    # Not in /tmp, which is often in memory.
    with tempfile.TemporaryDirectory(dir=sys.prefix) as directory:
        home = Home(Path(directory))
        home.program = program
        try:
            key = home.key()
            server = home.serve(env={"MCPOLLY_EMBEDDING_MODEL": "none"})
            measurement, statuses = asyncio.run(_run_scenario(scenario, server, key))
        finally:
            home.close()
    peak_mib, (health_ms, cpu_ms) = measurement.peak_mib, measurement.health_maxima
    counts = ", ".join(f"{status}: {count}" for status, count in sorted(statuses.items(), key=str))
    memory = f"{peak_mib:.0f}{', killed' if peak_mib > CAP_MIB else ''}"
    print(f"| {scenario.__doc__} | {counts} | {memory} | {health_ms:.0f} | {cpu_ms:.0f} |")
    return peak_mib <= TARGET_MIB and health_ms <= TARGET_MS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BIN / "mcpolly", help="the mcpolly to run")
    parser.add_argument("scenarios", nargs="*", choices=SCENARIOS, metavar="SCENARIO")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print("| Input | Statuses | Peak RSS, MiB | Slowest `/health`, ms | Its CPU time, ms |")
    print("|---|---|---|---|---|")
    program = options.program.absolute()
    results = [_print_row(SCENARIOS[name], program) for name in options.scenarios or SCENARIOS]
    sys.exit(0 if all(results) else f"{results.count(False)} scenarios missed a target.")


if __name__ == "__main__":
    main()
