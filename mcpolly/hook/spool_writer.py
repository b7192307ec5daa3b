"""Minimize an event and add it to the spool, in the hook or in a background process."""

import json
import sys

from mcpolly.hook.minimization import minimize_payload
from mcpolly.hook.spool import Event, Spool


def spool_event(
    client: str, url: str, key: str, micros: int, event_id: str, body: str, is_denied: bool
) -> int:
    """Spool the minimized `body`, and return how many older events were evicted for it."""
    minimized = minimize_payload(client, json.loads(body), key)
    if is_denied:
        minimized["mcpolly_denied"] = True
    return Spool(client, url).add(Event(micros, event_id, json.dumps(minimized).encode()))


if __name__ == "__main__":
    spool_event(*json.load(sys.stdin))
