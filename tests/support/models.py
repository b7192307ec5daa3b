"""A stand-in for Gemini, OpenAI and Anthropic. It streams planned answers in their formats."""

import asyncio
import base64
import json
from typing import NamedTuple

from aiohttp import web

KEY = "key-of-the-stand-in"
TOKENS_IN, TOKENS_OUT = 1000, 100


class Call:
    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments


class Refuse(NamedTuple):
    status: int
    message: str


def _signature(tool):
    return base64.b64encode(f"thought before {tool}".encode()).decode()


def _gemini_fault(body):
    """It wants each call's signature back, and one result for each call, straight after it."""
    for said, reply in zip(body["contents"], [*body["contents"][1:], {"parts": []}], strict=True):
        calls = [it for it in said["parts"] if "functionCall" in it]
        if calls and calls[0].get("thoughtSignature") != _signature(
            calls[0]["functionCall"]["name"]
        ):
            return "Function call is missing a thought_signature."
        if len(calls) != sum("functionResponse" in it for it in reply["parts"]):
            return "The number of function responses must equal the number of function calls."
    return None


def _gemini(parts):
    def chunk(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    first = next((it for it in parts if isinstance(it, Call)), None)
    for it in parts:
        if isinstance(it, Call):
            signed = {"thoughtSignature": _signature(it.tool)} if it is first else {}
            yield chunk({"functionCall": {"name": it.tool, "args": it.arguments}, **signed})
        else:
            yield chunk({"text": it}) if isinstance(it, str) else it
    used = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    yield chunk({"text": ""}, finishReason="STOP") | {"usageMetadata": used}


def _openai(parts):
    head = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    for number, it in enumerate(parts):
        delta = {"content": it}
        if isinstance(it, Call):
            function = {"name": it.tool, "arguments": json.dumps(it.arguments)}
            call = {"index": number, "id": f"call_{number}", "type": "function"}
            delta = {"tool_calls": [call | {"function": function}]}
        yield head | {"choices": [{"index": 0, "delta": delta}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    used = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    yield head | {"choices": [], "usage": used | {"total_tokens": TOKENS_IN + TOKENS_OUT}}


def _anthropic(parts):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    used = {"input_tokens": TOKENS_IN, "output_tokens": 0}
    yield {"type": "message_start", "message": message | {"usage": used}}
    for number, it in enumerate(parts):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": it}
        if isinstance(it, Call):
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": it.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(it.arguments)}
        yield {"type": "content_block_start", "index": number, "content_block": block}
        yield {"type": "content_block_delta", "index": number, "delta": delta}
        yield {"type": "content_block_stop", "index": number}
    used = {"output_tokens": TOKENS_OUT}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": used}
    yield {"type": "message_stop"}


class Models:
    url = None

    def __init__(self):
        self.asked = []
        self._planned = []
        self.app = web.Application(client_max_size=2**24)
        gemini = "/{version:v1|v1beta}/models/{model}:streamGenerateContent"
        for path in (gemini, "/v1/chat/completions", "/v1/messages"):
            self.app.router.add_post(path, self._answer)

    def plan(self, *answers):
        """Each is a `Refuse`, or a list of text and calls. Gemini also waits at an `Event`."""
        self._planned += answers

    @property
    def last_seen(self):
        return json.dumps(self.asked[-1], ensure_ascii=False)

    async def _answer(self, request):
        self.asked.append(body := await request.json())
        speak = _gemini if request.match_info else _openai if "chat" in request.path else _anthropic
        header = "x-goog-api-key" if speak is _gemini else "Authorization"
        if request.headers.get(header, "").removeprefix("Bearer ") != KEY:
            answer = Refuse(400 if speak is _gemini else 401, "API key not valid.")
        elif fault := speak is _gemini and _gemini_fault(body):
            answer = Refuse(400, fault)
        else:
            answer = self._planned.pop(0)
        if isinstance(answer, Refuse):
            error = {"code": answer.status, "message": answer.message}
            return web.json_response({"error": error}, status=answer.status)
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        for chunk in speak(answer):
            if isinstance(chunk, asyncio.Event):
                await chunk.wait()
            else:
                name = f"event: {chunk['type']}\n" if speak is _anthropic else ""
                await reply.write(f"{name}data: {json.dumps(chunk)}\r\n\r\n".encode())
        return reply
