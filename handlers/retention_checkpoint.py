"""What the retention reactor has observed of the clock, kept across restarts and leader changes."""

from dataclasses import asdict, dataclass, fields

from mcpolly.events.cursors import cursor_of
from mcpolly.events.database import Sql, Transaction
from mcpolly.events.retention import DelayCause
from mcpolly.events.times import DAY

ANNOUNCEMENT_DELAY = DAY
_NAME_PREFIX = "retention."


def compute_clock_tolerance(days: int) -> int:
    """Return the largest clock change, in microseconds, that a period of `days` tolerates."""
    return min(DAY, days * DAY // 10)


@dataclass
class RetentionCheckpoint:
    """Times are in microseconds. 0 means that there is no value yet."""

    last_check_time: int = 0
    # The shortest period under which a pass may run without an announcement.
    approved_days: int = 0
    # What the clock would read had it not jumped since then.
    approved_time: int = 0
    # What the clock would read had it not jumped since the last announcement.
    announced_time: int = 0
    # How much of `ANNOUNCEMENT_DELAY` has elapsed since the last announcement.
    waited_time: int = 0

    def advance_clock(self, now: int, days: int) -> None:
        """Record the reading `now`, and count the time since the last unless the clock jumped."""
        step = now - self.last_check_time
        if 0 < step <= compute_clock_tolerance(days):
            self.approved_time += step
            self.announced_time += step
        # Nightly downtime counts toward the wait, even if a short period makes it a clock jump.
        if 0 < step < ANNOUNCEMENT_DELAY:
            self.waited_time += step
        self.last_check_time = now

    def approve(self, days: int, time: int) -> None:
        """Accept `days` as the period, and `time` as the correct time at the last check."""
        self.approved_days, self.approved_time = days, time

    def find_delay_cause(self, days: int) -> DelayCause | None:
        """Return why a pass with a period of `days` must be announced, or None if it need not."""
        if not self.approved_days:
            return "first_pass"
        if days < self.approved_days:
            return "shorter_period"
        if abs(self.last_check_time - self.approved_time) > compute_clock_tolerance(days):
            return "clock_jump"
        return None


async def fetch_checkpoint(database: Sql) -> RetentionCheckpoint:
    """Return the stored checkpoint, or an empty one."""
    names = [field.name for field in fields(RetentionCheckpoint)]
    return RetentionCheckpoint(*[await cursor_of(database, _NAME_PREFIX + name) for name in names])


def store_checkpoint(transaction: Transaction, checkpoint: RetentionCheckpoint) -> None:
    """Replace the stored checkpoint. Unlike a reactor's position, its values may decrease."""
    for name, value in asdict(checkpoint).items():
        transaction.execute(
            """INSERT INTO reactors VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET position = excluded.position""",
            *(_NAME_PREFIX + name, value),
        )
