"""The retention period in force, and the pass that is waiting, in a single row."""

from dataclasses import dataclass

from mcpolly.events.database import Sql
from mcpolly.events.event import Recorded
from mcpolly.events.retention import (
    ClockJumped,
    RetentionPassAnnounced,
    RetentionPassClosed,
    RetentionPassConfirmed,
    RetentionPeriodSet,
)
from mcpolly.projections.projection import Projection, Table

_ROW_ID = 1


@dataclass(slots=True)
class RetentionState:
    id: int = _ROW_ID
    days: int | None = None
    # The clock has run steadily since this event.
    clock_jump_position: int | None = None
    announcement_position: int | None = None
    confirmation_position: int | None = None


def apply_event(record: Recorded, state: RetentionState | None) -> tuple[RetentionState]:
    """Return `state` updated with one retention event."""
    state = state or RetentionState()
    match record.event:
        case RetentionPeriodSet(days=days):
            state.days = days
        case ClockJumped():
            state.clock_jump_position = record.position
        case RetentionPassAnnounced():
            state.announcement_position = record.position
        case RetentionPassConfirmed():
            state.confirmation_position = record.position
        case RetentionPassClosed():
            state.announcement_position = state.confirmation_position = None
    return (state,)


RETENTION = Projection(
    "retention",
    version=1,
    events=(
        RetentionPeriodSet,
        ClockJumped,
        RetentionPassAnnounced,
        RetentionPassConfirmed,
        RetentionPassClosed,
    ),
    fold=apply_event,
    state=Table("retention", RetentionState, key="id"),
    subject=lambda _: _ROW_ID,
)


async def fetch_retention_state(database: Sql) -> RetentionState:
    """Return the current state. It is empty if retention has never been on."""
    return await RETENTION.get(database, _ROW_ID) or RetentionState()
