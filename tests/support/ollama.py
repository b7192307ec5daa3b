"""Ollama on loopback: the real one, and a stand-in that counts its calls and can misbehave."""

import hashlib
import json
import os
import socket
import subprocess
import urllib.request
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

from aiohttp import web
from huggingface_hub import snapshot_download

from tests.support.processes import need
from tests.support.waiting import wait_until


class StandIn:
    """Its vectors count words, so texts that share some are near."""

    def __init__(self):
        self.asked = []
        self.size = 100
        self.status = 200
        self.longest = 10_000
        self.gate = self.poison = None
        self.app = web.Application()
        self.app.router.add_post("/api/embed", self._embed)

    async def _embed(self, request):
        body = await request.json()
        assert body["truncate"] is False
        if self.gate:
            await self.gate(body["input"])
        status = 400 if max(map(len, body["input"])) > self.longest else self.status
        if self.poison and self.poison in "".join(body["input"]):
            status = 500
        if status != 200:
            return web.json_response({"error": "no"}, status=status)
        self.asked += body["input"]
        return web.json_response({"embeddings": list(map(self._vector, body["input"]))})

    def _vector(self, text):
        vector = [-0.001] * self.size
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % self.size] += 1
        return vector


def _post(url, body):
    urllib.request.urlopen(urllib.request.Request(url, body)).close()


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url):
        return True


@contextmanager
def real_ollama(folder):
    """`ollama serve`, with all-MiniLM imported from its weights."""
    program = need("ollama")
    wanted = ["*.json", "vocab.txt", "model.safetensors"]
    model = Path(snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=wanted))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], "OLLAMA_HOST": host}
    with (folder / "ollama.log").open("w") as log:
        process = subprocess.Popen(
            [program, "serve"], env=env | {"OLLAMA_NO_CLOUD": "1"}, stdout=log, stderr=log
        )
    try:
        wait_until(lambda: _answers(f"http://{host}/"), 60)
        files = {}
        for path in (it for pattern in wanted for it in model.rglob(pattern)):
            digest = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
            if digest not in files.values():
                _post(f"http://{host}/api/blobs/{digest}", path.read_bytes())
            files[path.relative_to(model).as_posix()] = digest
        creation = {"model": "all-minilm", "files": files, "stream": False}
        _post(f"http://{host}/api/create", json.dumps(creation).encode())
        yield f"http://{host}"
    finally:
        process.terminate()
        process.wait()
