"""Find how much of the log is older than a cutoff, although some of its times may be wrong.

Positions give the true order, so the expired events are always a prefix of the log. The prefix ends
at an event whose time is reliable, which means that no earlier time exceeds it by a minute:

- An event recorded under a slow clock is not reliable. It expires with the next reliable event.
- An event dated in the future was recorded under a fast clock. Its time is ignored, so it does not
  delay the events after it, and it too expires with the next reliable event.
"""

from mcpolly.events.database import Sql
from mcpolly.events.log import latest
from mcpolly.events.times import DAY, MINUTE

_WINDOW_SIZE = 20_000
_EVENTS_IN_WINDOW = "FROM events WHERE position >= ? AND position <= ? AND time >= ? AND time < ?"


async def find_last_expired(database: Sql, first: int, cutoff: int, now: int) -> int | None:
    """Return the last position, from `first` on, that was reliably recorded before `cutoff`."""
    head = (await latest(database)).position
    latest_time, last_expired = 0, None
    for start in range(first, head + 1, _WINDOW_SIZE):
        end = start + _WINDOW_SIZE - 1
        unexpired = await database.fetch(
            f"SELECT position {_EVENTS_IN_WINDOW} ORDER BY position LIMIT 1",
            *(start, end, cutoff, now + DAY),
        )
        window = start, unexpired[0][0] if unexpired else end
        [(window_time,)] = await database.fetch(
            f"SELECT max(time) {_EVENTS_IN_WINDOW}", *window, latest_time, cutoff
        )
        latest_time = window_time or latest_time
        [(position,)] = await database.fetch(
            f"SELECT max(position) {_EVENTS_IN_WINDOW}", *window, latest_time - MINUTE, cutoff
        )
        last_expired = position or last_expired
        if unexpired:
            break
    return last_expired
