"""A verifier written from docs/export-format.md. It shares no code with the product."""

import hashlib
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

FACTS = ("position", "time", "stream", "type", "version", "actor", "data", "text_hash")


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def chain_hash(previous, event):
    facts = canonical({name: event[name] for name in FACTS})
    return hashlib.sha256(bytes.fromhex(previous) + facts).hexdigest()


def text_hash(event):
    return hashlib.sha256(bytes.fromhex(event["salt"]) + canonical(event["text"])).hexdigest()


def _is_selected(event, wanted):
    exact = all(
        wanted.get(name, event[name]) == event[name] for name in ("stream", "type", "actor")
    )
    return exact and wanted.get("since", "") <= event["time"] <= wanted.get("until", "9")


def _covers(erasure, event):
    data = erasure["data"]
    return (
        erasure["type"] == "log.erased"
        and any(first <= event["position"] <= last for first, last in data["ranges"])
        and event["stream"] in data.get("streams", [event["stream"]])
        and event["type"] in data.get("types", [event["type"]])
    )


def agrees(checkpoint, events):
    """Whether a checkpoint is signed, and these events hold it."""
    facts = {name: checkpoint[name] for name in ("log_id", "position", "hash", "time")}
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(checkpoint["public_key"]))
    key.verify(bytes.fromhex(checkpoint["signature"]), canonical({"checkpoint": facts}))
    return any((it["position"], it["hash"]) == (facts["position"], facts["hash"]) for it in events)


def verify(export):
    """Return the events of a sound export."""
    first, *events, last = (json.loads(line) for line in export.split("\n") if line)
    assert (first.keys(), last.keys()) == ({"header"}, {"closing", "signature"})
    header, closing = first["header"], last["closing"]
    position, previous = header["range"]["after"], header["previous_hash"]
    later = ""
    for event in events:
        position, previous = position + 1, chain_hash(previous, event)
        assert (event["position"], event["hash"]) == (position, previous)
        assert event.keys() - {"withheld", "erased_by"} == {*FACTS, "hash", "text", "salt"}
        if event.get("withheld"):
            assert (event["text"], event["salt"]) == (None, None)
            assert not _is_selected(event, header["filter"] or {})
        elif "erased_by" in event:
            assert (event["text"], event["salt"]) == (None, None)
            if (index := event["erased_by"] - header["range"]["after"] - 1) < len(events):
                assert event["erased_by"] > position
                assert _covers(events[index], event)
            else:
                later += f"{position} {event['erased_by']}\n"
        else:
            assert text_hash(event) == event["text_hash"]
    assert (closing["position"], closing["hash"]) == (position, previous)
    assert closing.get("erased_later", "") == (later and hashlib.sha256(later.encode()).hexdigest())
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(header["public_key"]))
    key.verify(bytes.fromhex(last["signature"]), canonical({"header": header, "closing": closing}))
    return events
