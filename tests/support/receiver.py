"""A webhook receiver on loopback. Under /discord and /slack it keeps to their documented limits."""

import json
import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = "hang"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float
    status: int | None = None

    @property
    def json(self):
        return json.loads(self.body)


def _length(text):
    return len(text.encode("utf-16-le")) // 2


def _discord_takes(body):
    embeds = body.get("embeds", [])
    texts = [
        (text, limit)
        for it in embeds
        for text, limit in (
            (it.get("title", ""), 256),
            (it.get("description", ""), 4096),
            (it.get("footer", {}).get("text", ""), 2048),
        )
    ]
    return (
        (embeds or body.get("content"))
        and len(embeds) <= 10
        and _length(body.get("content", "")) <= 2000
        and all(_length(text) <= limit for text, limit in texts)
        and sum(_length(text) for text, _ in texts) <= 6000
    )


def _slack_takes(body):
    blocks = body.get("blocks", [])
    return (
        body.get("text")
        and len(blocks) <= 50
        and all(0 < _length(it["text"]["text"]) <= 3000 for it in blocks if it["type"] == "section")
        and all(0 < len(it["elements"]) <= 10 for it in blocks if it["type"] == "context")
    )


class Receiver:
    """`script` holds the next answers: a status, a (status, headers, body), or `HANG`."""

    def __init__(self, port=0):
        self.requests = []
        self.script = deque()
        self._closing = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.path, headers, body, time.monotonic())
                answer = receiver._answer(request)
                if answer == HANG:
                    receiver.requests.append(request)
                    receiver._closing.wait(60)
                    return
                request.status, more, text = (answer, {}, "") if type(answer) is int else answer
                receiver.requests.append(request)
                self.send_response(request.status)
                for name, value in (more | {"Content-Length": len(text)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def accepted(self):
        return [it for it in self.requests if it.status and it.status < 300]

    def _answer(self, request):
        if self.script:
            return self.script.popleft()
        earlier = [request.time - it.time for it in self.accepted if it.path == request.path]
        if re.match("/discord", request.path):
            if sum(age < 2 for age in earlier) >= 5:
                return 429, {}, '{"retry_after": 2.0}'
            return (200, {}, "{}") if _discord_takes(request.json) else (400, {}, '{"code": 50035}')
        if re.match("/slack", request.path):
            if any(age < 1 for age in earlier):
                return 429, {"Retry-After": 1}, "rate_limited"
            return (200, {}, "ok") if _slack_takes(request.json) else (400, {}, "invalid_payload")
        return 200
