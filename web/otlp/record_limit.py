"""The limit on the records of one OTLP request, in either encoding."""

from mcpolly.events.refusals import TooLarge
from mcpolly.web.limits import Limits

_RECORD_NAMES = {"traces": "spans", "logs": "log records", "metrics": "metrics"}


def check_record_count(signal: str, record_count: int, limits: Limits) -> None:
    """Raise `TooLarge` if `record_count` is over `limits.max_otlp_records`."""
    if record_count > limits.max_otlp_records:
        raise TooLarge(
            f"The body has over {limits.max_otlp_records:,} {_RECORD_NAMES[signal]}. Send smaller "
            "batches; in the Collector, set send_batch_max_size."
        )
