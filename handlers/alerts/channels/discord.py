"""Discord: an embed an alert.

A title holds 256 characters, and all the embeds of a message 6,000. A 404 means that the webhook
was deleted, and a host that keeps sending to one, or with a bad token, is banned for a while.
"""

import re
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import ClientSession
from yarl import URL

from mcpolly.events.times import rfc3339
from mcpolly.handlers.alerts.channels.http import post, seconds
from mcpolly.handlers.alerts.channels.message import Message, cut, harmless
from mcpolly.handlers.alerts.notices import Notice

_MARKDOWN = re.compile(r"[\\*_~`|\[\]<>]")
_COLOURS = {None: 0x4D6285, "warning": 0xEEB63F, "error": 0xDE4146, "critical": 0xBD242C}


async def send(client: ClientSession, message: Message) -> float:
    room = 1500 if message.count == 1 else 300
    body: dict[str, Any] = {
        "embeds": [_embed(message, notice, room) for notice in message.notices],
        "allowed_mentions": {"parse": []},
    }
    if message.count > 1:
        body["content"] = f"{message.heading}. All are at <{message.history}>"
    # Without `wait`, Discord answers 204 even for a message that it did not save.
    reply = await post(client, URL(message.url).update_query(wait="true"), orjson.dumps(body))
    problem: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        problem |= orjson.loads(reply.body)
    code = f"code {problem['code']}" if type(problem.get("code")) is int else ""
    reply.check(code, seconds(problem.get("retry_after")), gone=(401, 404, 410))
    spent = reply.headers.get("X-RateLimit-Remaining") == "0"
    return seconds(reply.headers.get("X-RateLimit-Reset-After")) if spent else 0


def _embed(message: Message, notice: Notice, room: int) -> dict[str, Any]:
    embed = {
        "title": cut(_MARKDOWN.sub(r"\\\g<0>", harmless(notice.headline)), 256),
        "url": message.link(notice),
        "color": _COLOURS[notice.severity],
        "timestamp": rfc3339(notice.time),
        "footer": {"text": cut(harmless(notice.rule_name), 80) + notice.held_note},
    }
    if notice.words:
        # Inside a code block nothing is Markdown, as long as no backticks end it early.
        words = harmless(notice.words).replace("`", "`\u200b")
        embed["description"] = f"```\n{cut(words, room)}\n```"
    return embed
