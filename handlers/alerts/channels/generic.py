"""JSON for programs: one request an alert, signed as Standard Webhooks says."""

from datetime import UTC, datetime

import orjson
from aiohttp import ClientSession
from standardwebhooks import Webhook

from mcpolly.events.times import rfc3339
from mcpolly.handlers.alerts.channels.http import post
from mcpolly.handlers.alerts.channels.message import Message


async def send(client: ClientSession, message: Message) -> float:
    [notice] = message.notices
    body = orjson.dumps(
        {
            "event": "mcpolly_alert",
            "id": message.id,
            "condition": notice.condition,
            "agent_name": notice.agent_name,
            "message": notice.words or notice.headline,
            "timestamp": rfc3339(notice.time),
            "summary": notice.summary,
            "agent_id": notice.agent_id,
            "state": notice.state,
            "severity": notice.severity,
            "held_back": notice.held,
            "alert_rule_id": notice.rule_id,
            "rule_name": notice.rule_name,
            "url": message.link(notice),
        }
    )
    assert message.secret
    now = datetime.now(UTC)
    headers = {
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(message.secret).sign(message.id, now, body.decode()),
    }
    (await post(client, message.url, body, headers)).check()
    return 0
