"""A PostgreSQL server of the tests' own, on loopback, run by an unprivileged user."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import asyncpg
import pytest

from tests.support.processes import need

PASSWORD = "p0stgres-pass"


def query(url, sql, *args, schema="public"):
    """From any thread, whether or not it runs a loop."""

    async def run():
        connection = await asyncpg.connect(url, server_settings={"search_path": schema})
        try:
            if ";" in sql:
                return await connection.execute(sql)
            return list(map(tuple, await connection.fetch(sql, *args)))
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


class Cluster:
    """`url` is that of a role which owns its database, and is no superuser."""

    def __init__(self, *, durable=False, parent=None):
        self._programs = Path(need("pg_ctl")).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="mcpolly-postgres-", dir=parent))
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://polly:{PASSWORD}@127.0.0.1:{self.port}/polly"
        self.superuser_url = f"postgresql://postgres@127.0.0.1:{self.port}/polly"
        self._options = f"-p {self.port} -h 127.0.0.1 -k '' {'' if durable else '-F'}"
        self._numbers = itertools.count()

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._create()
            undo.pop_all()
        return self

    def _create(self):
        if self._user:
            shutil.chown(self.folder, **self._user)
        self._run("initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", "--locale", "C.UTF-8")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data" / "pg_hba.conf").write_text(rules)
        self.start()
        first = self.superuser_url.removesuffix("polly") + "postgres"
        query(first, f"CREATE ROLE polly LOGIN PASSWORD '{PASSWORD}'")
        query(first, "CREATE DATABASE polly OWNER polly")
        if not query(first, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            pytest.skip(f"the PostgreSQL in {self._programs} has no pgvector")
        query(self.superuser_url, "CREATE EXTENSION vector")

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-o", self._options, "-l", "log")

    def stop(self):
        """As a crash would: the next start recovers from the WAL."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    @contextmanager
    def schema(self):
        name = f"test_{next(self._numbers)}"
        yield f"{self.url}?schema={name}"
        query(self.url, f"DROP SCHEMA IF EXISTS {name} CASCADE")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self._user
        )
        assert done.returncode == 0, done.stdout + done.stderr
