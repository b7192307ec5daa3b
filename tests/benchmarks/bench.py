"""What the benchmarks share: scratch logs, the peers, and the table they print."""

import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mcpolly.events.places import Postgres
from mcpolly.events.sqlite import backups
from tests.benchmarks import fleet
from tests.support.postgres import Cluster
from tests.support.processes import Home
from tests.support.sql import run_sql
from tests.support.waiting import wait_until

PEERS = Path(__file__).with_name("peers")
PEER_PYTHON = Path(sys.prefix) / "peers" / "bin" / "python"
PHOENIX_PYTHON = Path(sys.prefix) / "phoenix" / "bin" / "python"
ROUNDS = 3
LARGE = int(os.environ.get("BENCH_EVENTS", 1_000_000))


@dataclass
class Sample:
    """A database with an admin key and agents."""

    home: Home
    key: str
    agents: list

    def head(self):
        return run_sql(self.home.database, "SELECT max(position) FROM events")[0][0]

    @contextmanager
    def serving(self):
        server = self.home.serve()
        try:
            yield server
        finally:
            server.stop()


class Bench:
    def __init__(self, folder):
        self.folder = folder

    def sample(self, name, agents, events=0, **options):
        (self.folder / name).mkdir()
        home = Home(self.folder / name)
        return Sample(home, *fleet.make_log(home.database, agents, events, **options))

    @cached_property
    def large(self):
        return self.sample("large", 1000, LARGE)

    @contextmanager
    def moved(self, sample):
        """A copy of a sample in a PostgreSQL with default settings, and the seconds that took."""
        # Its user must reach the folder, and /tmp is often in memory.
        with Cluster(durable=True, parent="/var/tmp") as cluster:
            home = Home(sample.home.folder)
            home.use(Postgres.at(cluster.url, home.database))
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                copy = Path(folder, "copy.db")
                backups.copy(sample.home.database, copy, with_key=False)
                took = seconds(lambda: home.run("move", copy))
            moved = Sample(home, sample.key, sample.agents)
            yield moved, took

    @contextmanager
    def _peer(self, *command, arguments=()):
        """A server that takes its port as its first argument."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([*command, str(port), *arguments], **quiet)
        try:
            wait_until(lambda: _is_listening(port), 120)
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def yardstick(self):
        with self._peer(PEER_PYTHON, PEERS / "yardstick.py") as (url, _):
            yield url

    def phoenix(self, folder):
        return self._peer(PHOENIX_PYTHON, PEERS / "phoenix_server.py", arguments=[folder])

    def peer_replay(self):
        command = [PEER_PYTHON, PEERS / "replay.py", self.folder / "eventsourcing.db"]
        return float(subprocess.check_output(command))


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def medians(**measures):
    """Take turns, so that noise falls on all alike. Each measure returns a tuple of numbers."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(ROUNDS)]
    return {
        name: [
            statistics.median(column) for column in zip(*(it[name] for it in rounds), strict=True)
        ]
        for name in measures
    }


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def memory_mib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def row(work, measured, target="", met=None):
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)
