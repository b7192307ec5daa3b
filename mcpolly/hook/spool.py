"""Events that wait for their server. Each is a file, so adding one needs no lock."""

import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from mcpolly.hook.connections import own_folder

MAX_EVENTS = 20_000
MAX_BYTES = 16 * 2**20
MIN_RETRY_DELAY_SECONDS = 60
MAX_RETRY_DELAY_SECONDS = 3600


class Event(NamedTuple):
    micros: int
    id: str
    body: bytes

    @classmethod
    def now(cls, body: bytes) -> Event:
        return cls(time.time_ns() // 1000, os.urandom(16).hex(), body)


class Spool:
    """One for each client and address, so that no server gets another's events."""

    def __init__(self, client: str, url: str) -> None:
        name = f"{client}-{zlib.crc32(url.encode()):08x}{zlib.adler32(url.encode()):08x}"
        self.folder = own_folder("XDG_STATE_HOME", ".local/state") / "spool" / name

    def names(self) -> list[str]:
        """Oldest first. A name is the event's time, id, size and, if deferred, retry time."""
        try:
            names = os.listdir(self.folder)  # noqa: PTH208
        except OSError:
            return []
        return sorted(it for it in names if it[:1].isdigit() and it.endswith(".event"))

    def list_untried_names(self) -> list[str]:
        """Return the names of the events that were never deferred, oldest first."""
        return [name for name in self.names() if not is_deferred(name)]

    def list_due_names(self) -> list[str]:
        """Return the names of all events but those whose retry time is to come, oldest first."""
        now = time.time()
        # A retry time beyond the longest delay was set by a wrong clock.
        return [
            name
            for name in self.names()
            if not (
                is_deferred(name) and 0 < int(name.split(".")[3]) - now <= MAX_RETRY_DELAY_SECONDS
            )
        ]

    def defer(self, name: str) -> None:
        """Set the event's retry time. The delay is its age, within limits, so it doubles."""
        micros, event_id, size, *_ = name.split(".")
        now = int(time.time())
        age_seconds = now - int(micros) // 10**6
        delay = min(max(age_seconds, MIN_RETRY_DELAY_SECONDS), MAX_RETRY_DELAY_SECONDS)
        deferred_name = f"{micros}.{event_id}.{size}.{now + delay}.event"
        with suppress(FileNotFoundError):
            (self.folder / name).replace(self.folder / deferred_name)

    def add(self, event: Event) -> int:
        """Store `event`, and return how many of the oldest events were evicted for it."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self.folder / f"{event.micros:020}.{event.id}.{len(event.body)}.event"
        draft = path.with_suffix(f".{os.getpid()}.draft")
        try:
            with open(draft, "xb", opener=_private) as file:
                file.write(event.body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        size = evicted_count = 0
        for count, name in enumerate(reversed(self.names()), 1):
            size += int(name.split(".")[2])
            if count > MAX_EVENTS or size > MAX_BYTES:
                self.remove(name)
                evicted_count += 1
        return evicted_count

    def read(self, name: str) -> Event | None:
        micros, event_id, *_ = name.split(".")
        try:
            return Event(int(micros), event_id, (self.folder / name).read_bytes())
        except FileNotFoundError:
            return None

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def turn(self, deadline: float) -> Iterator[bool]:
        """The sole right to send, if it comes in time. It ends with the process at the latest."""
        with open(self.folder / "lock", "ab", opener=_private) as file:
            while not (ours := _lock(file.fileno())) and time.monotonic() < deadline:
                time.sleep(0.005)
            yield ours


def is_deferred(name: str) -> bool:
    """Return whether the spooled event `name` has a retry time."""
    return name.count(".") == 4


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _lock(descriptor: int) -> bool:
    with suppress(BlockingIOError, PermissionError):
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
