"""What admins and auditors do to the log as a whole. The stream is `log`."""

from typing import Any, Literal

from mcpolly.events.event import Event, event

LOG_STREAM = "log"


@event("log.projections_rebuilt")
class ProjectionsRebuilt(Event):
    """Rebuilt projections replaced the live ones."""

    names: list[str]


@event("log.exported")
class LogExported(Event):
    """An export began."""

    after: int
    through: int | None = None
    filter: dict[str, Any] | None = None
    csv: Literal[True] | None = None


@event("log.restored")
class LogRestored(Event):
    """The log was restored, as far as the event before this one."""

    source: Literal["backup", "export"]
    # The end of the same log in the database that it replaced.
    replaced_position: int | None = None
    replaced_hash: str | None = None


@event("log.imported")
class LogImported(Event):
    """A database of the Rust server was imported."""

    # How many rows each of its tables had.
    rows: dict[str, int]
