"""Show the retention period, and confirm a pass that is waiting."""

from pydantic import ConfigDict, Field

from mcpolly.events.log import Log
from mcpolly.events.refusals import Conflict
from mcpolly.events.retention import DelayCause, RetentionPassAnnounced, RetentionPassConfirmed
from mcpolly.events.times import rfc3339
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.handlers.arguments import Arguments, Model, Time
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.handlers.retention_checkpoint import ANNOUNCEMENT_DELAY, fetch_checkpoint
from mcpolly.projections.retention import RETENTION, fetch_retention_state

_EXPLANATIONS: dict[DelayCause, str] = {
    "first_pass": "Retention was turned on, or the database was upgraded, restored or moved.",
    "shorter_period": "MCPOLLY_RETENTION_DAYS is shorter than before.",
    "clock_jump": "The server's clock jumped, or the server was not running.",
}


class PendingPass(Model):
    cause: DelayCause
    explanation: str = Field(description="The cause, as a sentence")
    event_count: int = Field(description="How many events will lose their text")
    cutoff: str = Field(description="They were recorded before this time")
    runs_at: str = Field(description="When the wait ends, if the server keeps running")


class RetentionStatus(Model):
    days: int | None = Field(description="The period that the server last ran with")
    pending: PendingPass | None


async def load_announcement(log: Log, position: int) -> RetentionPassAnnounced:
    """Return the committed announcement at `position`."""
    [record] = await log.load([position])
    assert isinstance(record.event, RetentionPassAnnounced)
    return record.event


async def fetch_retention_status(log: Log, now: int) -> RetentionStatus:
    """Return the retention period, and the announced pass if it is still unconfirmed."""
    state = await fetch_retention_state(log.database)
    if not state.announcement_position or state.confirmation_position:
        return RetentionStatus(days=state.days, pending=None)
    announcement = await load_announcement(log, state.announcement_position)
    waited_time = (await fetch_checkpoint(log.database)).waited_time
    pending = PendingPass(
        cause=announcement.cause,
        explanation=_EXPLANATIONS[announcement.cause],
        event_count=announcement.event_count,
        cutoff=rfc3339(announcement.cutoff),
        runs_at=rfc3339(now + max(0, ANNOUNCEMENT_DELAY - waited_time)),
    )
    return RetentionStatus(days=state.days, pending=pending)


class RetentionArguments(Arguments):
    model_config = ConfigDict(extra="forbid")


@operation(ADMINS, route="GET /retention")
async def get_retention(context: Context, _: RetentionArguments) -> RetentionStatus:
    """Get the retention period, and the pass that waits after a clock jump or a shorter period."""
    return await fetch_retention_status(context.log, context.now)


class ConfirmationArguments(RetentionArguments):
    cutoff: Time | None = Field(None, description="Confirm only if the pending pass has this one")


class ConfirmedPass(Model):
    event_count: int
    cutoff: str


@operation(ADMINS, route="POST /retention/confirm")
async def confirm_retention(change: Change, arguments: ConfirmationArguments) -> ConfirmedPass:
    """Let the pending retention pass run now. It erases only what was announced."""
    state = await fetch_retention_state(change.sql(RETENTION))
    position = state.announcement_position
    if not position or state.confirmation_position:
        raise Conflict("No retention pass is waiting for confirmation.")
    announcement = await change.batch.event_at(position)
    assert isinstance(announcement, RetentionPassAnnounced)
    cutoff = rfc3339(announcement.cutoff)
    if arguments.cutoff is not None and arguments.cutoff != announcement.cutoff:
        raise Conflict(
            f"The pending retention pass has the cutoff {cutoff}, not {rfc3339(arguments.cutoff)}. "
            "Review it, and confirm again."
        )
    await change.append(LOG_STREAM, RetentionPassConfirmed(announcement=position))
    return ConfirmedPass(event_count=announcement.event_count, cutoff=cutoff)
