"""One connection to a server, for timing requests one at a time."""

import http.client
import json
import statistics

from tests.benchmarks.bench import seconds

REQUESTS = 40


class Reader:
    def __init__(self, server, key):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self.headers = {"X-API-Key": key}

    def call(self, path, method=None, **body):
        reply = self.open(f"/api/v1{path}", json.dumps(body) if body else None, method)
        return json.loads(reply.read() or "null")

    def open(self, path, body=None, method=None, **headers):
        self.connection.request(
            method or ("POST" if body else "GET"), path, body, self.headers | headers
        )
        reply = self.connection.getresponse()
        assert reply.status < 300, (path, reply.read())
        return reply

    def log_in(self):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        self.connection.request("POST", "/login", f"api_key={self.headers['X-API-Key']}", form)
        self.connection.getresponse().read()

    def p95_ms(self, path):
        self.open(path).read()
        return p95([seconds(lambda: self.open(path).read()) for _ in range(REQUESTS)])


def p95(times):
    return statistics.quantiles(times, n=20)[-1] * 1000
