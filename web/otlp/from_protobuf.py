"""OTLP in protobuf: requests, replies and failures."""

from collections import ChainMap, Counter
from collections.abc import Container, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mcpolly.events.refusals import Invalid, TooLarge
from mcpolly.handlers.capture.genai import ATTRIBUTES
from mcpolly.handlers.capture.sightings import LogRecord, Span
from mcpolly.web.limits import Limits
from mcpolly.web.otlp.record_limit import check_record_count
from mcpolly.web.otlp.wire_format import count_items, count_records

_SCALARS = frozenset({"int_value", "double_value", "bool_value"})
_ERROR, _CLIENT = 2, 3
_REQUEST_TYPES: dict[str, Any] = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}
_MALFORMED = "The body is not an OTLP request in protobuf."
_MEMORY_FACTOR, _BYTES_PER_RECORD = 10, 1024
# A message takes at least a tag and a length.
_MIN_MESSAGE_BYTES = 2


def measure(signal: str, body: bytes, limits: Limits) -> int:
    """Return the memory that the records in `body` are expected to need, without parsing it.

    Raises `TooLarge` if it has more records or items than `limits` allows.
    """
    max_items, descriptor = limits.max_protobuf_items, _REQUEST_TYPES[signal].DESCRIPTOR
    try:
        record_count = count_records(body, limits.max_otlp_records)
        check_record_count(signal, record_count, limits)
        may_exceed = len(body) > max_items * _MIN_MESSAGE_BYTES
        if may_exceed and count_items(body, descriptor, max_items) > max_items:
            raise TooLarge(
                f"The body has over {max_items:,} protobuf items (nested messages and elements of "
                "repeated fields). Send fewer at a time."
            )
    except DecodeError, IndexError, RecursionError:
        raise Invalid(_MALFORMED) from None
    return len(body) * _MEMORY_FACTOR + record_count * _BYTES_PER_RECORD


def _other_value(value: Any) -> Any:
    if (kind := value.WhichOneof("value")) == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind in _SCALARS else None


def _attributes(pairs: Any, wanted: Container[str] | None = None) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        key = pair.key
        if wanted is None or key in wanted:
            value = pair.value
            if (read := value.string_value or _other_value(value)) is not None:
                found[key] = read
    return found


def _items(kind: Any, body: bytes, signal: str, field: str) -> Iterator[tuple[str, str, Any, Any]]:
    """Each item, with its service, its library and the rest of its resource."""
    try:
        request = kind.FromString(body)
    except DecodeError:
        raise Invalid(_MALFORMED) from None
    for group in getattr(request, f"resource_{signal}"):
        resource = _attributes(group.resource.attributes)
        service = str(resource.get("service.name", ""))
        for scope in getattr(group, f"scope_{signal}"):
            library = scope.scope.name
            for item in getattr(scope, field):
                yield service, library, resource, item


def traces(body: bytes) -> list[Span]:
    return [
        Span(
            *(service, library),
            *(it.trace_id.hex(), it.span_id.hex(), it.parent_span_id.hex(), it.name),
            *(it.start_time_unix_nano // 1000, it.end_time_unix_nano // 1000, it.kind == _CLIENT),
            failure=it.status.message if it.status.code == _ERROR else None,
            attributes=_attributes(it.attributes, ATTRIBUTES),
        )
        for service, library, _, it in _items(TracesData, body, "spans", "spans")
    ]


def logs(body: bytes) -> list[LogRecord]:
    return [
        LogRecord.of(
            service,
            it.event_name or it.body.string_value,
            (it.time_unix_nano or it.observed_time_unix_nano) // 1000,
            ChainMap(_attributes(it.attributes), resource),
        )
        for service, _, resource, it in _items(LogsData, body, "logs", "log_records")
    ]


def metrics(body: bytes) -> Counter[str]:
    points = Counter[str]()
    for service, _, _, metric in _items(MetricsData, body, "metrics", "metrics"):
        if kind := metric.WhichOneof("data"):
            points[service] += len(getattr(metric, kind).data_points)
    return points


def reply(rejected: int, why: str) -> bytes:
    """The replies of the three signals differ only in their fields' names, which are not sent."""
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = why
    return bytes(response.SerializeToString())


def status(code: int, message: str) -> bytes:
    return bytes(Status(code=code, message=message).SerializeToString())
