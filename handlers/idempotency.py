"""Record a report once, however often it is sent with the same idempotency key."""

from hashlib import blake2b
from typing import Annotated

from pydantic import Field

from mcpolly.events.agents import Report, agent_stream
from mcpolly.events.refusals import Conflict
from mcpolly.events.text import Reference
from mcpolly.handlers.arguments import Arguments
from mcpolly.handlers.context import Change
from mcpolly.projections.idempotency import RECEIPTS


class Repeatable(Arguments):
    idempotency_key: Annotated[
        Reference | None, Field(description="Send the same one when retrying, to record once")
    ] = None


async def earlier_copy(
    change: Change, arguments: Repeatable, agent_id: str, report: Report
) -> int | None:
    """Stamp a report that has an idempotency key, and give its position if it is a repeat."""
    # Both digests are keyed with secrets that the log does not hold, so neither lets a reader
    # test guesses at erased or withheld text.
    scope = f"{report.type} {agent_stream(agent_id)} {arguments.idempotency_key}"
    content = f"{scope} {arguments.model_dump_json(exclude={'agent_id', 'tool_use_id'})}"
    key = digest(scope, change.caller.key_digest, 16)
    fingerprint = digest(content, change.caller.key_digest)
    report.idempotency = f"{key}.{fingerprint}"
    receipt = await change.get(RECEIPTS, key)
    if receipt and receipt.arguments != fingerprint:
        raise Conflict(
            "This idempotency_key was already used with other arguments. "
            "Use a new key for each new report."
        )
    return receipt.position if receipt else None


def digest(text: str, key: bytes = b"", size: int = 8) -> str:
    return blake2b(text.encode(errors="replace"), key=key, digest_size=size).hexdigest()
