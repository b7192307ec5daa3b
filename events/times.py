"""Times: microseconds since the epoch inside, RFC 3339 in UTC outside."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

Clock = Callable[[], int]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def system_clock() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    """A time without a zone is read as UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def from_rfc3339(text: str) -> int:
    return to_micros(datetime.fromisoformat(text))


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def rfc3339(micros: int) -> str:
    """Always six decimals: this exact form is hashed into the chain."""
    digits = str(micros % MINUTE + 100_000_000)
    return f"{_whole_minutes(micros // MINUTE)}:{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=64)
def _whole_minutes(minutes: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(minutes * 60))
