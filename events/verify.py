"""Check the hash chain, in the database or in an export, and name the first bad position."""

import json
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Any

import orjson

from mcpolly.events.chain import ORIGIN, Stored, canonical, facts
from mcpolly.events.checkpoint import Checkpoint
from mcpolly.events.export import EXPORT_FORMAT
from mcpolly.events.log import Log, Progress, unwatched
from mcpolly.events.proof import TEXT_REMOVED, Chain, NotVerified
from mcpolly.events.selection import Selection
from mcpolly.events.signing import is_signed
from mcpolly.events.times import from_rfc3339

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
# What a line as we write it holds besides its facts and its text.
_PUNCTUATION = len(',"hash":"","text":,"salt":""\n') + 64 + 32
_ERASED_PUNCTUATION = len(',"hash":"","text":null,"salt":null,"erased_by":\n') + 64
_WITHHELD_PUNCTUATION = len(',"hash":"","text":null,"salt":null,"withheld":true\n') + 64


async def verify_log(
    log: Log, checkpoints: Sequence[Checkpoint] = (), progress: Progress = unwatched
) -> Chain:
    chain = Chain(log.id, 0, ORIGIN.hash, checkpoints)
    async for events in log.pages():
        verify_events(chain, events)
        progress(chain.position)
    chain.close()
    return chain


def verify_events(chain: Chain, events: Iterable[Stored]) -> None:
    """Extend `chain` with `events`, or raise `NotVerified` at the first that does not fit."""
    for event in events:
        digest, salt, text, erased_by = event[8:]
        try:
            if not text and event.position == chain.position + 1:
                chain.claim_erased(event.stream, event.type, erased_by)
            chain.add(facts(event), digest, salt or b"", text.encode() if text else None)
        except _MALFORMED:
            raise chain.fail("the event is malformed") from None


def matches_hash(event: Stored, previous_hash: bytes) -> bool:
    """Return whether the data fields of `event` match its hash, whatever the rest of the log."""
    try:
        Chain("", event.position - 1, previous_hash).add(facts(event), event.hash, b"", None)
    except (NotVerified, *_MALFORMED):
        return False
    return True


def verify_export(
    file: Iterable[bytes], public_key: str | None = None, checkpoints: Sequence[Checkpoint] = ()
) -> Chain:
    """Check an export. Without `public_key`, the key that its header names is trusted."""
    lines = filterfalse(bytes.isspace, file)
    header, chain, selection = _open(next(lines, b""), checkpoints)
    if public_key not in (None, chain.public_key):
        raise NotVerified(f"The file is signed with another key: {chain.public_key}.")
    for line in lines:
        try:
            fields = orjson.loads(line)
            if "position" not in fields:
                _close(chain, header, _read_strictly(line))
                break
            # What is left after these three is what the hash covers, so a stray field breaks it.
            digest = bytes.fromhex(fields.pop("hash"))
            text, salt = fields.pop("text"), fields.pop("salt")
            if text is None:
                length = _excuse_missing_text(chain, fields, salt, selection)
                length += chain.add(fields, digest, b"", None)
            else:
                salt, text = bytes.fromhex(salt), canonical(text)
                length = chain.add(fields, digest, salt, text) + len(text) + _PUNCTUATION
            # A line of the shortest possible length has no room for a repeated name.
            if length != len(line):
                _refuse_repeats(line, chain.position)
        except _MALFORMED:
            raise chain.fail("the line is cut off, or is not an event") from None
    else:
        raise chain.fail("the file is cut off; it has no closing line")
    if next(lines, None):
        raise chain.fail("there are lines after the closing line")
    return chain


def _refuse_repeats(line: bytes, position: int) -> None:
    try:
        _read_strictly(line)
    except ValueError:
        raise NotVerified(f"Position {position}: the line repeats a name.") from None


def _read_strictly(line: bytes) -> Any:
    """Refuse a repeated name, which would show some readers a value that is not hashed."""
    return json.loads(line.decode("utf-8-sig"), object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a name is repeated")
    return fields


def _only(fields: dict[str, Any], *names: str) -> list[Any]:
    if len(fields) != len(names):
        raise ValueError("the signature does not cover every name")
    return [fields[name] for name in names]


def _open(
    line: bytes, checkpoints: Sequence[Checkpoint]
) -> tuple[dict[str, Any], Chain, Selection]:
    try:
        [header] = _only(_read_strictly(line), "header")
        if header["format"] != EXPORT_FORMAT:
            raise NotVerified(f"The file has export format {header['format']!r}. Upgrade MCPolly.")
        after, previous = int(header["range"]["after"]), bytes.fromhex(header["previous_hash"])
        if after == 0 and previous != ORIGIN.hash:
            raise NotVerified("The header starts at position 1, but not from a hash of zeros.")
        chain = Chain(str(header["log_id"]), after, previous, checkpoints)
        chain.public_key = bytes.fromhex(header["public_key"]).hex()
        chain.through = header["range"]["through"] and int(header["range"]["through"])
        chain.is_filtered = bool(header["filter"])
        return header, chain, Selection.from_json(header["filter"])
    except _MALFORMED:
        raise NotVerified(
            "The first line is not the header of a MCPolly export, which is JSON Lines in UTF-8."
        ) from None


def _excuse_missing_text(
    chain: Chain, fields: dict[str, Any], salt: object, selection: Selection
) -> int:
    """Returns the length of such a line without its facts."""
    if salt is None and "erased_by" in fields:
        erasure = fields.pop("erased_by")
        if fields["position"] == chain.position + 1:
            chain.claim_erased(fields["stream"], fields["type"], erasure)
        return _ERASED_PUNCTUATION + len(str(erasure))
    if fields.pop("withheld", None) is not True or salt is not None:
        raise chain.fail(TEXT_REMOVED)
    time = from_rfc3339(fields["time"])
    if selection.matches(time, fields["stream"], fields["type"], fields["actor"]):
        raise chain.fail("its text is withheld, although the filter selects it")
    chain.withheld += 1
    return _WITHHELD_PUNCTUATION


def _close(chain: Chain, header: dict[str, Any], line: dict[str, Any]) -> None:
    closing, signature = _only(line, "closing", "signature")
    if closing["position"] > chain.position:
        raise chain.fail(f"the event is missing; the file closes at {closing['position']}")
    if not is_signed({"header": header, "closing": closing}, signature, header["public_key"]):
        raise NotVerified("The signature does not match the header and the closing line.")
    if closing["position"] < chain.position:
        chain.position = closing["position"]
        raise chain.fail("the event was added after the file was signed")
    if closing["hash"] != chain.hash.hex():
        raise NotVerified("The events were rewritten: their chain does not end in the signed hash.")
    chain.close(closing.get("erased_later"))
