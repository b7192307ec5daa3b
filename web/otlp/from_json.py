"""OTLP/JSON. Protobuf's own JSON reader takes its ids for base64, and is ten times slower."""

from collections import ChainMap, Counter
from collections.abc import Container, Iterator
from typing import Any

from mcpolly.events.refusals import Invalid
from mcpolly.handlers.capture.genai import ATTRIBUTES
from mcpolly.handlers.capture.sightings import LogRecord, Span
from mcpolly.web.json_parsing import parse_json
from mcpolly.web.limits import Limits
from mcpolly.web.otlp.record_limit import check_record_count

_SCALARS = ("stringValue", "intValue", "doubleValue", "boolValue")
_VALUE_KINDS = frozenset({*_SCALARS, "kvlistValue", "arrayValue", "bytesValue"})
_LIST_NAMES = {
    "traces": ("Spans", "spans"),
    "logs": ("Logs", "logRecords"),
    "metrics": ("Metrics", "metrics"),
}
_ERROR, _CLIENT = (2, "STATUS_CODE_ERROR"), (3, "SPAN_KIND_CLIENT")


def parse(signal: str, body: bytes, limits: Limits) -> Any:
    """Parse the export request for `signal`. Its records are counted before any is converted."""
    try:
        request = parse_json(body, limits, _compact_object)
        check_record_count(signal, _count_records(request, *_LIST_NAMES[signal]), limits)
        return {"traces": traces, "logs": logs, "metrics": metrics}[signal](request)
    except AttributeError, KeyError, TypeError, ValueError, OverflowError:
        raise Invalid(f"The body is JSON, but not an OTLP request for {signal}.") from None


def _compact_object(members: dict[str, Any]) -> Any:
    """Turn a value into `(value,)` and an attribute into `(key, value)`: a third of the memory."""
    if len(members) == 1 and not _VALUE_KINDS.isdisjoint(members):
        return (_value(members),)
    if len(members) == 2 and "key" in members and type(members.get("value")) is tuple:
        return _read_attribute(members)
    return members


def _count_records(request: Any, signal: str, field: str) -> int:
    return sum(
        len(scope.get(field) or ())
        for group in request.get(f"resource{signal}") or ()
        for scope in group.get(f"scope{signal}") or ()
    )


def _read_attribute(pair: Any) -> tuple[Any, Any]:
    return pair if type(pair) is tuple else (pair.get("key"), _value(pair.get("value") or {}))


def _value(value: Any) -> Any:
    if type(value) is tuple:
        return value[0]
    for kind in _SCALARS:
        if kind in value:
            return value[kind]
    return _attributes(value["kvlistValue"].get("values")) if "kvlistValue" in value else None


def _attributes(pairs: Any, wanted: Container[str] | None = None) -> dict[str, Any]:
    return {
        key: value
        for key, value in map(_read_attribute, pairs or ())
        if isinstance(key, str) and (wanted is None or key in wanted) and value not in (None, "")
    }


def _items(request: Any, signal: str, field: str) -> Iterator[tuple[str, str, Any, Any]]:
    """Each item, with its service, its library and the rest of its resource."""
    for group in request.get(f"resource{signal}") or ():
        resource = _attributes((group.get("resource") or {}).get("attributes"))
        service = str(resource.get("service.name", ""))
        for scope in group.get(f"scope{signal}") or ():
            library = str((scope.get("scope") or {}).get("name"))
            for item in scope.get(field) or ():
                yield service, library, resource, item


def _time(nanoseconds: Any) -> int:
    return min(max(0, int(nanoseconds or 0)), 2**64) // 1000


def _id(digits: Any) -> str:
    return bytes.fromhex(digits or "").hex()


def traces(request: Any) -> list[Span]:
    return [
        Span(
            *(service, library),
            *(_id(it.get("traceId")), _id(it.get("spanId")), _id(it.get("parentSpanId"))),
            *(str(it.get("name") or ""), _time(it.get("startTimeUnixNano"))),
            *(_time(it.get("endTimeUnixNano")), it.get("kind") in _CLIENT),
            failure=str(status.get("message") or "") if status.get("code") in _ERROR else None,
            attributes=_attributes(it.get("attributes"), ATTRIBUTES),
        )
        for service, library, _, it in _items(request, *_LIST_NAMES["traces"])
        for status in [it.get("status") or {}]
    ]


def logs(request: Any) -> list[LogRecord]:
    return [
        LogRecord.of(
            service,
            it.get("eventName") or _value(it.get("body") or {}),
            _time(it.get("timeUnixNano")) or _time(it.get("observedTimeUnixNano")),
            ChainMap(_attributes(it.get("attributes")), resource),
        )
        for service, _, resource, it in _items(request, *_LIST_NAMES["logs"])
    ]


def metrics(request: Any) -> Counter[str]:
    points = Counter[str]()
    for service, _, _, metric in _items(request, *_LIST_NAMES["metrics"]):
        data = (it for it in metric.values() if isinstance(it, dict))
        points[service] += sum(len(it.get("dataPoints") or ()) for it in data)
    return points
