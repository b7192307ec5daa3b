"""Slack: a plain-text section an alert, so that nothing an agent wrote is markup.

A section holds 3,000 characters, a message 50 blocks, and a webhook takes a message a second.
"""

import html
import re
from typing import Any

import orjson
from aiohttp import ClientSession

from mcpolly.handlers.alerts.channels.http import post
from mcpolly.handlers.alerts.channels.message import Message, cut, harmless

_ERROR_WORD = re.compile(r"[a-z]+(?:_[a-z]+){1,4}")


async def send(client: ClientSession, message: Message) -> float:
    room = 2900 if message.count == 1 else 600
    blocks: list[dict[str, Any]] = []
    if message.count > 1:
        blocks += [_section(message.heading, room), _context(_link(message.history, "All alerts"))]
    for notice in message.notices:
        rule = {"type": "plain_text", "text": _escaped(notice.rule_name, 200), "emoji": False}
        blocks += [
            _section("\n".join(filter(None, (notice.summary, notice.words))), room),
            _context(_link(message.link(notice), "Replay"), rule),
        ]
    # `text` is what a notification shows, and all that some Slack-compatible servers do.
    first = message.notices[0]
    lines = (message.heading, first.words) if message.count == 1 else (message.heading,)
    link = message.link(first) if message.count == 1 else message.history
    text = _escaped("\n".join(filter(None, lines)), 1000)
    body = {"text": f"{text}\n{link}", "mrkdwn": False, "blocks": blocks, "unfurl_links": False}
    reply = await post(client, message.url, orjson.dumps(body))
    word = reply.body.decode(errors="replace")
    reply.check(word if _ERROR_WORD.fullmatch(word) and word not in message.url else "")
    return 0


def _escaped(text: str, limit: int) -> str:
    escaped = cut(html.escape(harmless(text), quote=False), limit)
    return re.sub(r"&\w*…$", "…", escaped)


def _section(text: str, room: int) -> dict[str, Any]:
    plain = {"type": "plain_text", "text": _escaped(text, room), "emoji": False}
    return {"type": "section", "text": plain}


def _link(url: str, label: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": f"<{url}|{label}>", "verbatim": True}


def _context(*elements: dict[str, Any]) -> dict[str, Any]:
    return {"type": "context", "elements": elements}
