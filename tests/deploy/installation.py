"""The real scripts in a scratch prefix, cut off from this machine's users and services."""

import getpass
import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support.processes import Home

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Installation:
    def __init__(self, folder, env, systemctl="exit 1", deploy=DEPLOY, **as_user):
        self.deploy, self.as_user = deploy, as_user
        self.prefix, self.units, self.port = folder / "prefix", folder / "units", free_port()
        self.data = self.prefix / "data"
        self.units.mkdir()
        stand_ins = folder / "stand-ins"
        stand_ins.mkdir()
        for name, body in (("systemctl", systemctl), ("useradd", "exit 1")):
            (stand_ins / name).write_text(f"#!/bin/sh\n{body}\n")
            (stand_ins / name).chmod(0o755)
        self.folder = folder
        self.env = Home(folder).env | env
        self.env |= {
            "PATH": f"{stand_ins}:{os.environ['PATH']}",
            "PORT": str(self.port),
            "MCPOLLY_INSTALL_DIR": str(self.prefix),
            "MCPOLLY_UNIT_DIR": str(self.units),
            "MCPOLLY_USER": getpass.getuser(),
            "MCPOLLY_HEALTH_SECONDS": "60",
        }
        self.key = None

    def start(self, *command, **env):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **self.as_user,
        )

    def run(self, *command, expect=0, **env):
        process = self.start(*command, **env)
        output, _ = process.communicate(timeout=170)
        assert process.returncode == expect, output
        assert "Traceback" not in output, output
        return output

    def install(self, *source, **options):
        output = self.run(self.deploy / "install.sh", *source, **options)
        with suppress(FileNotFoundError):
            words = (self.data / "mcpolly.db.setup.txt").read_text().split("\n    ")
            self.key = words[1].split()[0]
        return output

    def upgrade(self, *source, **options):
        return self.run(self.deploy / "upgrade.sh", *source, **options)

    def mcpolly(self, *arguments, **options):
        return self.run(self.prefix / "bin" / "mcpolly", *arguments, **options)

    def service(self, verb, **options):
        return self.run(self.prefix / "bin" / "mcpolly-service", verb, **options)

    def api(self, method, path, **body):
        reply = httpx2.request(
            method,
            f"http://127.0.0.1:{self.port}/api/v1{path}",
            headers={"X-API-Key": self.key},
            json=body or None,
            trust_env=False,
        )
        return reply.raise_for_status().json()

    def register(self, name):
        self.api("POST", "/agents/register", name=name)

    def serving(self):
        """The version that answers, and the agents that it knows."""
        agents = {it["name"] for it in self.api("GET", "/agents")}
        return self.api("GET", "/server/info")["version"], agents

    def key_labels(self):
        return {it["label"] for it in json.loads(self.mcpolly("keys", "list", "--json"))}

    def backups(self, series="upgrade"):
        return sorted(self.data.glob(f"mcpolly.db.backups/*-{series}.db"))

    def releases(self):
        return sorted((self.prefix / "releases").iterdir())

    def close(self):
        for file in (*self.prefix.glob("run/*.pid"), self.units / "pid"):
            with suppress(OSError, ValueError):
                pid = int(file.read_text())
                if str(self.prefix) in Path(f"/proc/{pid}/cmdline").read_text():
                    os.kill(pid, signal.SIGKILL)
