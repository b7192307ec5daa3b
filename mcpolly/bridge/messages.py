"""JSON-RPC messages: those that are relayed, and those that the bridge answers with itself."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

PARSE_ERROR, INTERNAL_ERROR = -32700, -32603


@dataclass(frozen=True)
class Message:
    """A message's own bytes, which are what is relayed, and as much as routing needs of them."""

    raw: bytes
    body: Any

    @classmethod
    def parse(cls, raw: bytes) -> Message:
        """As lenient as the server. The body is None if it is not JSON."""
        try:
            return cls(raw, json.loads(raw.decode("utf-8-sig", "replace"), strict=False))
        except ValueError, RecursionError:
            return cls(raw, None)

    def get(self, *path: str) -> Any:
        value = self.body
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *path: str) -> str:
        return value if isinstance(value := self.get(*path), str) else ""

    @property
    def method(self) -> str:
        return self.text("method")

    @property
    def is_request(self) -> bool:
        return bool(self.method) and "id" in self.body

    @property
    def version(self) -> str:
        """Empty in the handshake era, whose messages do not state one."""
        return self.text("params", "_meta", "io.modelcontextprotocol/protocolVersion")


@dataclass
class Failure(Exception):
    """The server gave no MCP answer. An outage may pass by itself; a refusal will not."""

    reason: str
    outage: bool
    maybe_stored: bool = False


def unanswered(message: Message, failure: Failure) -> Json | list[Any] | None:
    """The answer to a message that the server did not answer. A notification needs none."""
    if isinstance(message.body, list):
        items = (Message(b"", item) for item in message.body)
        return [unanswered(item, failure) for item in items if item.is_request]
    if not message.is_request:
        return None
    if message.method != "tools/call":
        return error_reply(message.get("id"), INTERNAL_ERROR, failure.reason)
    # A tool's result reaches the model, where a protocol error may not.
    fate = "may have been" if failure.maybe_stored else "was not"
    text = f"{failure.reason} If this was a report, it {fate} stored."
    if failure.outage:
        text += " Carry on with your task, and try again later."
    result = {"content": [{"type": "text", "text": json.dumps({"error": text})}], "isError": True}
    return result_reply(message, result | ({"resultType": "complete"} if message.version else {}))


def list_changed(name: str) -> Json:
    return {"jsonrpc": "2.0", "method": f"notifications/{name}/list_changed"}


def result_reply(request: Message, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request.get("id"), "result": result}


def error_reply(request_id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
