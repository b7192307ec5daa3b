"""The export format: a header, an event a line, and a signed closing line."""

from collections.abc import AsyncIterator
from hashlib import sha256
from typing import Any

import orjson
from orjson import Fragment

from mcpolly.events.chain import Link, Stored, facts
from mcpolly.events.log import Log, Progress, unwatched
from mcpolly.events.selection import EVERYTHING, Selection
from mcpolly.events.signing import Signer
from mcpolly.events.times import rfc3339

EXPORT_FORMAT = 1


def as_json(event: Stored, *, withheld: bool = False) -> bytes:
    """An event as exports, listings and streams all show it."""
    line = facts(event)
    digest, salt, text, erased_by = event[8:]
    line["hash"] = digest.hex()
    if text and salt and not withheld:
        line["text"], line["salt"] = Fragment(text), salt.hex()
    else:
        reason = {"withheld": True} if withheld else {"erased_by": erased_by}
        line |= {"text": None, "salt": None, **reason}
    return orjson.dumps(line)


async def export(
    log: Log,
    signer: Signer,
    after: int = 0,
    through: int | None = None,
    selection: Selection = EVERYTHING,
    progress: Progress = unwatched,
) -> AsyncIterator[bytes]:
    """Yield an export, a page at a time. Events outside the selection keep only their facts."""
    end = await log.link(after)
    header = {
        "format": EXPORT_FORMAT,
        "log_id": log.id,
        "range": {"after": end.position, "through": through},
        "filter": selection.as_json(),
        "previous_hash": end.hash.hex(),
        "public_key": signer.public_key,
    }
    yield _line({"header": header})
    filtered, erased_later = selection != EVERYTHING, sha256()
    async for events in log.pages(end.position, through):
        # One buffer: orjson's results are slow to keep in numbers, as each holds a page of memory.
        piece = bytearray()
        for it in events:
            withheld = filtered and not selection.matches(it.time, it.stream, it.type, it.actor)
            piece += as_json(it, withheld=withheld)
            piece += b"\n"
            if through and not withheld and (it.erased_by or 0) > through:
                erased_later.update(b"%d %d\n" % (it.position, it.erased_by or 0))
        end = Link(events[-1].position, events[-1].time, events[-1].hash)
        yield bytes(piece)
        progress(end.position)
    closing = {"position": end.position, "hash": end.hash.hex(), "time": rfc3339(end.time)}
    # Their erasures are not in the file, so only the signature can vouch for them.
    if erased_later.digest() != sha256().digest():
        closing["erased_later"] = erased_later.hexdigest()
    signature = signer.sign({"header": header, "closing": closing})
    yield _line({"closing": closing, "signature": signature})


def _line(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
