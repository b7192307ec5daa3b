"""Small reads, made on the event loop. On a busy server, a trip to a thread costs a whole turn."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import apsw

from mcpolly.events.database import Row

_MOST_STEPS, _LONGEST_QUERY = 4000, 2000
_SECONDS_A_TURN = 0.002


class QuickReads:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._turn_began: float | None = None
        connection.set_progress_handler(lambda: True, _MOST_STEPS)

    def attempt(self, sql: str, args: Sequence[Any]) -> list[Row] | None:
        """The rows, or None if the read is large, fails, or should give others a turn."""
        # A long query lists many keys, and one step of a full-text query can take any time.
        if len(sql) > _LONGEST_QUERY or " MATCH " in sql or not self._has_time():
            return None
        try:
            return self._connection.execute(sql, args).fetchall()
        except apsw.Error:
            return None

    def _has_time(self) -> bool:
        now = time.monotonic()
        if self._turn_began is None:
            self._turn_began = now
            asyncio.get_running_loop().call_soon(self._end_turn)
        return now - self._turn_began < _SECONDS_A_TURN

    def _end_turn(self) -> None:
        self._turn_began = None
