"""Send what is spooled, oldest first. What a hook has no time for goes to a process of its own."""

import json
import sys
from time import monotonic, sleep

from mcpolly.hook.connections import Connection
from mcpolly.hook.courier import Courier
from mcpolly.hook.spool import Spool, is_deferred

_BACKGROUND_SECONDS = 600
_ATTEMPT_COUNT = 3


def send(spool: Spool, courier: Courier, deadline: float) -> None:
    """Send the events that were never deferred, until one fails or `deadline` passes."""
    with spool.turn(deadline) as is_locked:
        while is_locked and (names := spool.list_untried_names()):
            for name in names:
                if monotonic() >= deadline or not _send_event(spool, courier, name):
                    return


def _send_event(spool: Spool, courier: Courier, name: str, attempt_count: int = 1) -> bool:
    """Send the event `name`, and return whether it has left the spool."""
    if not (event := spool.read(name)):
        return True
    for attempt in range(attempt_count):
        if attempt:
            sleep(1)
        if courier.post(event, late=True).is_accepted:
            spool.remove(name)
            return True
    return False


def _finish(client: str, url: str, key: str) -> None:
    """Send every due event. One that fails is deferred, unless the server itself is failing."""
    spool, courier = Spool(client, url), Courier(Connection(url, key), client)
    deadline = monotonic() + _BACKGROUND_SECONDS
    # The hook that started this may hold the lock a moment longer.
    with spool.turn(monotonic() + 1) as is_locked:
        while is_locked and (names := spool.list_due_names()):
            for name in names:
                if monotonic() >= deadline:
                    return
                if _send_event(spool, courier, name, 1 if is_deferred(name) else _ATTEMPT_COUNT):
                    continue
                if not courier.whoami().is_accepted:
                    return
                spool.defer(name)


if __name__ == "__main__":
    _finish(*json.load(sys.stdin))
