"""A real server, and the JSON API of it as one key sees it."""

import json
import urllib.request


class Admin:
    def __init__(self, home, key=None, **env):
        self.home, self.key, self.env = home, key or home.key(), env
        self.replies = ""
        self.start()

    def start(self):
        self.server = self.home.serve(env=self.env)

    def call(self, path, method=None, **body):
        data = json.dumps(body).encode() if body else None
        url = f"{self.server.url}/api/v1{path}"
        with urllib.request.urlopen(
            urllib.request.Request(url, data, {"X-API-Key": self.key}, method=method)
        ) as it:
            text = it.read().decode()
        self.replies += text
        return json.loads(text or "null")

    def history(self, status):
        return self.call(f"/alerts/history?limit=1000&delivery_status={status}")
