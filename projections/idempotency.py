"""The idempotency keys that have been used, and what each one recorded."""

from dataclasses import dataclass
from typing import cast

from mcpolly.events.agents import Report
from mcpolly.events.event import EVENT_TYPES, Recorded
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Receipt:
    key: str
    arguments: str
    position: int


def subject(record: Recorded) -> str | None:
    digests = cast(Report, record.event).idempotency
    return digests and digests.partition(".")[0]


def fold(record: Recorded, _: Receipt | None) -> tuple[Receipt]:
    key, arguments = str(cast(Report, record.event).idempotency).split(".")
    return (Receipt(key, arguments, record.position),)


RECEIPTS = Projection(
    "idempotency",
    version=1,
    events=tuple(it for it in EVENT_TYPES.values() if issubclass(it, Report)),
    fold=fold,
    state=Table("receipts", Receipt, key="key"),
    subject=subject,
)
