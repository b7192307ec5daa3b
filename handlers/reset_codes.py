"""Codes that show that a person can read what only the host can. Any node accepts one, once."""

from mcpolly.events import secrets
from mcpolly.events.batch import Batch
from mcpolly.events.times import MINUTE, rfc3339
from mcpolly.handlers.recorder import Recorder

_LASTS = 15 * MINUTE
# A code's digest is kept under `reset/<time of issue>`.
_OWNER = "reset"


class ResetCodes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._own = ""

    async def has_issued(self) -> bool:
        return await self._time_of(self._own) is not None

    async def notice(self) -> str:
        """Asking again gives the same code, so a stranger cannot spoil the owner's."""

        async def issue(batch: Batch) -> int:
            if (issued := await self._time_of(self._own)) is None:
                self._own, issued = secrets.new_token(), self._recorder.clock()
                for time in await secrets.secrets_under(batch.sql, _OWNER):
                    if not self._is_recent(int(time)):
                        secrets.forget(batch.sql, f"{_OWNER}/{time}")
                secrets.keep_token(batch.sql, f"{_OWNER}/{issued}", self._own)
            return issued

        until = await self._recorder.writer.run(issue, alone=True) + _LASTS
        return (
            "Someone asked to reset the admin key. If it was not you, do nothing.\n"
            f"Reset code, good once and until {rfc3339(until)[:19]}Z:\n\n"
            f"    {self._own}\n"
        )

    async def spend(self, code: str) -> bool:
        async def forget(batch: Batch) -> bool:
            if (issued := await self._time_of(code)) is not None:
                secrets.forget(batch.sql, f"{_OWNER}/{issued}")
            return issued is not None

        # A wrong code never gets as far as the write lock.
        is_right = await self._time_of(code) is not None
        return is_right and await self._recorder.writer.run(forget, alone=True)

    async def _time_of(self, code: str) -> int | None:
        owner = await secrets.owner_of(self._recorder.log.database, secrets.digest(code))
        kind, _, time = (owner or "").partition("/")
        return int(time) if kind == _OWNER and self._is_recent(int(time)) else None

    def _is_recent(self, time: int) -> bool:
        # Another node's clock may be a little ahead.
        return -MINUTE < self._recorder.clock() - time < _LASTS
