"""How many events a second `eventsourcing` replays from SQLite. Takes a database path."""

import sys
import time
from pathlib import Path

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

AGENTS, EVENTS_EACH = 1000, 200


class Agent(Aggregate):
    @event("StatusPosted")
    def post_status(self, state, message):
        self.state, self.message = state, message


def fill(application):
    for _ in range(AGENTS):
        agent = Agent()
        for n in range(EVENTS_EACH - 1):
            agent.post_status(
                "running", f"Ran step {n} of the nightly build, and all its checks passed"
            )
        application.save(agent)


def replay(application):
    agents, position = {}, 0
    while notifications := application.recorder.select_notifications(position + 1, 1000):
        for notification in notifications:
            it = application.mapper.to_domain_event(notification)
            agents[it.originator_id] = it.mutate(agents.get(it.originator_id))
        position = notifications[-1].id
    assert (len(agents), position) == (AGENTS, AGENTS * EVENTS_EACH)
    return position


new = not Path(sys.argv[1]).exists()
store = Application(
    env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": sys.argv[1]}
)
if new:
    fill(store)
started = time.perf_counter()
print(replay(store) / (time.perf_counter() - started))
