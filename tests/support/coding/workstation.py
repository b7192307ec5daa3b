"""A developer's machine: a HOME, a project, MCPolly's commands and one coding client."""

import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.coding.model import Model
from tests.support.coding.network import is_loopback_only
from tests.support.processes import Home, need

_PROGRAMS = Path(__file__).parents[2] / "node" / "node_modules" / ".bin"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    model: Model


class Workstation:
    """`client` is one of this package's modules. Nothing comes from the real environment."""

    def __init__(self, folder, client):
        self.client = client
        self.program = _PROGRAMS / client.PROGRAM
        if not self.program.exists():
            pytest.skip(f"{client.NAME} is not installed: run `npm ci --prefix tests/node`")
        self.home = folder / "dev"
        self.project = self.home / "shop"
        self.project.mkdir(parents=True)
        (folder / "tmp").mkdir()
        # Only Node is taken from its folder, which may hold a user's own copy of a client.
        (folder / "bin").mkdir()
        (folder / "bin" / "node").symlink_to(need("node"))
        (folder / "bin" / client.PROGRAM).symlink_to(self.program)
        self.mcpolly = Home(self.project)
        self.mcpolly.database = folder / "mcpolly.db"
        self.env = self.mcpolly.env = {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{folder / 'bin'}:{self.mcpolly.program.parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "MCPOLLY_EMBEDDING_MODEL": "none",
            "MCPOLLY_DATABASE_URL": str(self.mcpolly.database),
        }
        subprocess.run([need("git"), "init", "-q"], cwd=self.project, env=self.env, check=True)
        client.prepare(self.home, self.project)

    def run(self, prompt, turns, *options, subagents=None, seconds=90):
        """Give the client a prompt and wait for it to exit. `subagents` maps prompts to turns."""
        assert is_loopback_only(), "run clients inside `loopback_only()`"
        with Model(self.client, {prompt: turns} | (subagents or {})) as model:
            process = subprocess.Popen(
                [self.program, *self.client.arguments(prompt, model.url, options)],
                cwd=self.project,
                env=self.env | self.client.environment(model.url),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            with process:
                try:
                    stdout, stderr = process.communicate(timeout=seconds)
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        return Run(process.returncode, stdout, stderr, model)
