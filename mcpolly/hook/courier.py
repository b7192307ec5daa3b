"""Requests to the server, over one connection. It follows no redirect and uses no proxy."""

import json
import ssl
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mcpolly.hook.connections import Connection
from mcpolly.hook.spool import Event

_TIMEOUT_SECONDS = 10
# Less than a pipe holds, so that printing a reply cannot block.
_MAX_REPLY = 60_000


class Answer(NamedTuple):
    status: int | None
    # What happened, to follow the server's address in a sentence.
    account: str
    reply: dict[str, Any] | None = None
    # The value of `MCPolly-Stop`, or the empty string.
    stop_header: str = ""

    @property
    def is_accepted(self) -> bool:
        """Whether the server stored the event. A proxy's page with status 200 is no JSON object."""
        return self.status == 200 and self.reply is not None


class _Secure(HTTPSConnection):
    """Loading every authority takes as long as the rest of a hook. A folder is read on demand."""

    def __init__(self, host: str) -> None:
        self._folder: str | None = ssl.get_default_verify_paths().capath
        context = ssl.create_default_context(capath=self._folder)
        super().__init__(host, timeout=_TIMEOUT_SECONDS, context=context)
        self._trust = context

    def connect(self) -> None:
        try:
            super().connect()
        except ssl.SSLCertVerificationError:
            if not self._folder:
                raise
            self._folder = None
            self._trust.load_default_certs()
            super().connect()


class Courier:
    def __init__(self, connection: Connection, client: str) -> None:
        url = urlsplit(connection.url)
        self._http = HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
        if url.scheme == "https":
            self._http = _Secure(url.netloc)
        self._prefix, self._key, self._client = f"{url.path}/api/v1", connection.key, client

    def post(self, event: Event, *, late: bool = False) -> Answer:
        headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
        if late:
            seconds, micros = divmod(event.micros, 10**6)
            moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
            headers["MCPolly-Occurred-At"] = f"{moment}.{micros:06}Z"
        return self._ask("POST", f"/hooks/{self._client}", event.body, headers)

    def whoami(self) -> Answer:
        return self._ask("GET", "/whoami", None, {})

    def _ask(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> Answer:
        headers = headers | {"Authorization": f"Bearer {self._key}", "User-Agent": "mcpolly"}
        try:
            self._http.request(method, self._prefix + path, body, headers)
            response = self._http.getresponse()
            text = response.read(_MAX_REPLY)
            if response.length and len(text) < _MAX_REPLY:
                raise HTTPException("its reply broke off")
        except (OSError, HTTPException, UnicodeError) as error:
            self._http.close()
            return Answer(None, f"is unreachable: {error}")
        if not response.isclosed():
            self._http.close()
        reply = None
        with suppress(ValueError):
            reply = json.loads(text)
        account = f"answered HTTP {response.status}"
        if not isinstance(reply, dict):
            detail = " without a JSON object" if response.status == 200 else ""
            return Answer(response.status, account + detail)
        return Answer(response.status, account, reply, response.getheader("MCPolly-Stop", ""))
