"""The real commands, run as a user runs them, each test in a folder of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

BIN = Path(sys.executable).parent
_SETTINGS = (
    "MCPOLLY_",
    "DATABASE_URL",
    "PORT",
    "STOP_TIMEOUT",
    *("OLLAMA_", "GEMINI_", "GOOGLE_", "ANTHROPIC_", "OPENAI_"),
    "DISPLAY",
    "WAYLAND_",
    "SSH_",
)


def need(program):
    """The path of an outside program. The test is skipped without it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


class Home:
    """A folder with its own database, HOME and environment."""

    def __init__(self, folder, programs=BIN):
        self.folder = folder
        self.database = folder / "mcpolly.db"
        self.program = programs / "mcpolly"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_SETTINGS)}
        self.env |= {"HOME": str(folder), "TMPDIR": str(folder)}
        # The model is downloaded once for all tests.
        self.env.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
        self.servers = []

    def use(self, place):
        self.database = place
        if not isinstance(place, Path):
            self.env["MCPOLLY_DATABASE_URL"] = f"{place.url}schema={place.schema}"

    def start(self, *arguments, env=None, **options):
        command = [self.program, *map(str, arguments)]
        options = {"stdin": subprocess.DEVNULL, "text": True} | options
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), **options)

    def run(self, *arguments, expect=0, env=None):
        process = self.start(*arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate(timeout=150)
        assert process.returncode == expect, stdout + stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, expect, stdout, stderr)

    def key(self, role="admin"):
        return self.run("keys", "create", "--role", role, "--label", role).stdout.strip()

    def serve(self, port=0, env=None, command="serve"):
        self.servers.append(Server(self, command, port, env))
        return self.servers[-1]

    def close(self):
        for server in self.servers:
            server.stop(signal.SIGKILL)


class Server:
    """`mcpolly serve` on loopback, ready to answer."""

    def __init__(self, home, command, port, env):
        self.log = home.folder / f"server-{len(home.servers)}.log"
        with self.log.open("w") as log:
            self.process = home.start(command, "--port", port, env=env, stdout=log, stderr=log)
        self.port = wait_until(self._port, 60)
        self.url = f"http://127.0.0.1:{self.port}"

    def _port(self):
        text = self.log.read_text()
        assert self.process.poll() is None, text
        ready = [line for line in text.splitlines(True) if "is ready" in line and line[-1] == "\n"]
        return ready and json.loads(ready[0])["port"]

    def handed_over(self):
        """The text of the file that the log says the secrets went to."""
        lines = map(json.loads, self.log.read_text().splitlines())
        return Path(next(it["file"] for it in lines if "file" in it)).read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)
