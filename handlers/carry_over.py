"""Find the erasures and revocations that a restore would undo, and apply them again."""

from dataclasses import dataclass
from pathlib import Path

from mcpolly.events.access import KeyRevoked, LoginClosed
from mcpolly.events.chain import Link
from mcpolly.events.erasure import TextErased, next_with_text
from mcpolly.events.event import Recorded
from mcpolly.events.log import Log, latest, read_log
from mcpolly.events.proof import Chain, NotVerified
from mcpolly.events.selection import Selection
from mcpolly.events.verify import matches_hash, verify_events
from mcpolly.handlers import erasure
from mcpolly.handlers.context import Change
from mcpolly.projections.access import KEYS, LOGINS

_CARRIED_TYPES = (TextErased, KeyRevoked, LoginClosed)


@dataclass
class LaterEvents:
    """What another copy of a log has after the last position that the two share."""

    shared_position: int
    head: Link
    # The erasures, revocations and ended logins that match their hashes.
    events: list[Recorded]
    # False if its chain is broken after `shared_position`, so that `events` may lack some.
    is_verified: bool


async def read_later_events(path: Path, restored_log: Log) -> LaterEvents | None:
    """Compare the log in `path` with `restored_log`. Return None if it is another log."""
    async with read_log(path) as log:
        shared_position = await restored_log.shared_with(log)
        # No hash covers the id, but two logs never have the same first hash.
        if not shared_position and log.id != restored_log.id:
            return None
        return LaterEvents(
            shared_position,
            await latest(log.database),
            await _load_carried_events(log, shared_position),
            await _is_verified_after(log, await restored_log.link(shared_position)),
        )


async def _load_carried_events(log: Log, shared_position: int) -> list[Recorded]:
    positions = []
    for event_type in _CARRIED_TYPES:
        async for page in log.pages(shared_position, log.head, Selection(type=event_type.type)):
            # Each is checked alone: damage to an earlier event must not bring a revoked key back.
            positions += [
                event.position
                for event in page
                if matches_hash(event, (await log.link(event.position - 1)).hash)
            ]
    records = await log.load(sorted(positions), text=False)
    for record in records:
        if isinstance(event := record.event, TextErased):
            event.ranges = [
                [first, min(last, shared_position)]
                for first, last in event.ranges
                if first <= shared_position
            ]
            event.reason = (
                f"Carried over from position {record.position} of a later copy of the log"
            )
    return records


async def _is_verified_after(log: Log, start: Link) -> bool:
    chain = Chain(log.id, start.position, start.hash)
    try:
        async for page in log.pages(start.position):
            verify_events(chain, page)
        chain.close()
    except NotVerified:
        return False
    return True


async def reapply_event(change: Change, record: Recorded) -> bool:
    """Append the event of `record` again if it has an effect, and return whether it has."""
    if isinstance(event := record.event, TextErased):
        has_text = await next_with_text(change.log.database, event, 0, 1)
        return bool(has_text and await erasure.begin(change, event))
    key = await change.get(KEYS, record.subject_id)
    login = await change.get(LOGINS, record.subject_id)
    has_effect = (key and not key.revoked_at) or (login and login.state != "closed")
    return bool(has_effect and await change.append(record.stream, event))
