"""Run `mcpolly hook` as a client does, against a scripted server."""

import json
import time

from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

# Less than the timeout of the hook's socket, with a margin for a busy machine.
HOOK_TIMEOUT_SECONDS = 8
UNPARSABLE_VALUES = {
    "too long": lambda: b'{"session_id": "nested", "text": "%b"}' % (b"x" * 33 * 2**20),
    "too many values": lambda: b"[%b1]" % (b"[]," * 1_000_000),
    "too deep": lambda: b"[" * 200_000 + b"]" * 200_000,
}


class HookServer(Receiver):
    """Answers `{}` once `script` is empty, except for the request bodies in `status_by_body`."""

    def __init__(self):
        super().__init__()
        self.status_by_body = {}
        self.whoami_status = 200
        server = self

        class Handler(self._server.RequestHandlerClass):
            def do_GET(self):  # noqa: N802
                self.send_response(server.whoami_status)
                self.end_headers()
                self.wfile.write(b"{}")

        self._server.RequestHandlerClass = Handler

    def _answer(self, request):
        if self.script:
            return self.script.popleft()
        return self.status_by_body.get(request.body, 200), {}, "{}"


class HookRunner:
    """Call it with a payload to get the hook's reply. `stderr` is that of the last call."""

    def __init__(self, laptop):
        self.laptop = laptop
        self.stderr = ""

    def __call__(self, payload, arguments="claude-code", **env):
        earlier_ids = self._list_spooled_ids()
        start = time.monotonic()
        process = self.laptop.shell(f"'{self.laptop.program}' hook {arguments}", payload, env)
        assert time.monotonic() - start < HOOK_TIMEOUT_SECONDS
        self.stderr = process.stderr.decode()
        if "kept for later" in self.stderr:
            # On a busy machine, the file is written after the hook has exited.
            wait_until(lambda: self._list_spooled_ids() - earlier_ids, 60)
        return json.loads(process.stdout)

    def _list_spooled_ids(self):
        return {path.name.split(".")[1] for path in self.laptop.home.rglob("*.event")}
