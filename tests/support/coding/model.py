"""A model server on loopback that follows a script."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.coding.script import Call, Fail, Say, Usage

_NO_TOKENS = Usage(0, 0, 0, 0)


class Model:
    """Speaks `client`'s API. `scripts` maps a prompt to its turns; a subagent's comes later.

    - A function among the turns is called when the next turn is asked for, before it is answered.
    - `asked` holds the body of each request for a turn.
    - What the client asks for itself, such as a title, and turns past the end, use no tokens.
    """

    def __init__(self, client, scripts):
        self.asked = []
        self._client = client
        self._scripts = {prompt: deque(turns) for prompt, turns in scripts.items()}
        self._failures = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, kind, text = model._answer(self.path, body)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", len(text))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # An interrupted client hangs up.
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._failures:
            raise self._failures[0]

    @property
    def unplayed(self):
        """The calls and answers that the client never asked for."""
        return [
            it for turns in self._scripts.values() for it in turns if isinstance(it, Call | Say)
        ]

    def was_told(self, text):
        return json.dumps(text)[1:-1] in json.dumps(self.asked)

    def _answer(self, path, body):
        try:
            if not self._client.is_generation(path):
                turn = Fail(404, f"{path} is not scripted")
            else:
                turn = self._next_turn(body)
            if not isinstance(turn, Fail):
                events = self._client.stream(turn, body)
                return 200, "text/event-stream", "".join(map(_frame, events))
        except Exception as failure:
            self._failures.append(failure)
            turn = Fail(400, "The script failed")
        error = {"type": "invalid_request_error", "code": turn.status, "message": turn.message}
        return turn.status, "application/json", json.dumps({"type": "error", "error": error})

    def _next_turn(self, body):
        said = self._client.prompts(body)
        prompts = [it for it in self._scripts if any(it in text for text in said)]
        if not prompts:
            return Say("Nothing to add.", _NO_TOKENS)
        self.asked.append(body)
        turns = self._scripts[prompts[-1]]
        while turns and callable(turns[0]):
            turns.popleft()()
        if not turns:
            return Say("The script has ended.", _NO_TOKENS)
        return turns[0] if isinstance(turns[0], Fail) else turns.popleft()


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
