"""The stops that the server has reported, stored so that they hold while it is unreachable.

Each report of a stop is an empty file with a unique name, which holds the data. A reply removes
only files that existed before its request was sent, so concurrent hooks need no lock and no clock:
a reply that is processed late cannot remove a newer stop.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcpolly.hook.connections import own_folder

MAX_STOP_COUNT = 1000


class Sender(NamedTuple):
    """The session that sent an event, and its subagent or the empty string."""

    session_id: str
    subagent_id: str

    @classmethod
    def from_payload(cls, client: str, payload: dict[str, Any]) -> Sender:
        """Read the ids from the fields in which `client` sends them."""
        session_id, subagent_id = payload.get("session_id"), payload.get("agent_id")
        if client == "cursor":
            session_id = payload.get("conversation_id") or session_id
            if subagent_id := payload.get("subagent_id"):
                session_id = payload.get("parent_conversation_id") or session_id
        return cls(str(session_id or ""), str(subagent_id or ""))


class RememberedStop(NamedTuple):
    """A stop's file name, split at its dots. `subagent_hash` is empty for a whole session."""

    session_hash: str
    subagent_hash: str
    key_hash: str
    agent_id: str
    nonce: str


class StopStore:
    """The remembered stops of one client, under any address and key."""

    def __init__(self, client: str) -> None:
        self._directory = own_folder("XDG_STATE_HOME", ".local/state") / "stops" / client

    def find_stops(self, sender: Sender) -> list[RememberedStop]:
        """Return the stops of `sender`'s session and of `sender` itself, the session's first."""
        if not (stops := self._list_stops()):
            return []
        session_hash = _hash_text(sender.session_id)
        subagent_hashes = ("", _hash_text(sender.subagent_id))
        return sorted(
            stop
            for stop in stops
            if stop.session_hash == session_hash and stop.subagent_hash in subagent_hashes
        )

    def apply_header(
        self, header: str, sender: Sender, key: str, earlier_stops: list[RememberedStop]
    ) -> None:
        """Store what a live reply's `MCPolly-Stop` header says. An unknown value changes nothing.

        `earlier_stops` is the result of `find_stops` from before the request was sent with `key`.
        """
        if header == "none":
            self._remove_stops(stop for stop in earlier_stops if stop.key_hash == _hash_text(key))
        elif match := re.fullmatch(r"(session|subagent); agent=([\w-]{1,64})", header, re.ASCII):
            scope, agent_id = match.groups()
            new_stop = RememberedStop(
                session_hash=_hash_text(sender.session_id),
                subagent_hash=_hash_text(sender.subagent_id) if scope == "subagent" else "",
                key_hash=_hash_text(key),
                agent_id=agent_id,
                nonce=os.urandom(8).hex(),
            )
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            self._get_path(new_stop).touch(0o600)
            self._remove_stops(stop for stop in earlier_stops if stop.agent_id == agent_id)
            self._evict_excess_stops()

    def mark_used(self, stop: RememberedStop) -> None:
        """Make `stop` the last to be evicted."""
        with suppress(OSError):
            os.utime(self._get_path(stop))

    def list_paths(self, excluded_keys: Iterable[str]) -> list[Path]:
        """Return the files of all stops, except those received with one of `excluded_keys`."""
        key_hashes = set(map(_hash_text, excluded_keys))
        stops = self._list_stops()
        return [self._get_path(stop) for stop in stops if stop.key_hash not in key_hashes]

    def _list_stops(self) -> list[RememberedStop]:
        try:
            names = os.listdir(self._directory)  # noqa: PTH208
        except OSError:
            return []
        field_count = len(RememberedStop._fields)
        split_names = (name.split(".") for name in names)
        return [RememberedStop(*parts) for parts in split_names if len(parts) == field_count]

    def _evict_excess_stops(self) -> None:
        stops = self._list_stops()
        if len(stops) > MAX_STOP_COUNT:
            # If a concurrent hook removes a file meanwhile, the next stop evicts instead.
            with suppress(FileNotFoundError):
                stops.sort(key=lambda stop: self._get_path(stop).stat().st_mtime_ns)
                self._remove_stops(stops[:-MAX_STOP_COUNT])

    def _remove_stops(self, stops: Iterable[RememberedStop]) -> None:
        for stop in stops:
            self._get_path(stop).unlink(missing_ok=True)

    def _get_path(self, stop: RememberedStop) -> Path:
        return self._directory / ".".join(stop)


def _hash_text(text: str) -> str:
    # Most hooks find no stop, and skip this import.
    from hashlib import sha256

    return sha256(text.encode(errors="replace")).hexdigest()[:20]
