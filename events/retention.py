"""The retention period, and the passes that wait before they erase. The stream is `log`."""

from typing import Literal

from mcpolly.events.event import Event, event

DelayCause = Literal["first_pass", "shorter_period", "clock_jump"]


@event("retention.period_set")
class RetentionPeriodSet(Event):
    """The server started with another retention period. Without `days`, retention is off."""

    days: int | None = None


@event("retention.clock_jumped")
class ClockJumped(Event):
    """The clock is far from `previous_time`, its last reading: it was set, or no server ran."""

    previous_time: int


@event("retention.pass_announced")
class RetentionPassAnnounced(Event):
    """A pass will erase text older than `cutoff`, up to position `through`, after a day's wait."""

    cause: DelayCause
    cutoff: int
    through: int
    event_count: int


@event("retention.pass_confirmed")
class RetentionPassConfirmed(Event):
    """An admin ended the wait of the pass announced at position `announcement`."""

    announcement: int


@event("retention.pass_closed")
class RetentionPassClosed(Event):
    """The pass announced at position `announcement` started, or a correction cancelled it."""

    announcement: int
    outcome: Literal["started", "cancelled"]
