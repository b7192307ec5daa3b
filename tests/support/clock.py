"""A clock that moves only when told to."""

from datetime import datetime

from mcpolly.events.times import SECOND, to_micros


class Clock:
    def __init__(self):
        self.now = to_micros(datetime.fromisoformat("2027-01-02T03:00:00Z"))

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += int(seconds * SECOND)
