"""Digests of the form submissions that any node has accepted. No reply is stored with them."""

from mcpolly.events import secrets
from mcpolly.events.batch import Batch
from mcpolly.events.times import DAY
from mcpolly.handlers.recorder import Recorder

CLAIM_TTL = DAY
# A claim is a row of `secrets` with the id `submission/<time>/<digest>`, so ids sort by age.
_ID_PREFIX = "submission/"


def _format_id_prefix(time: int) -> str:
    return f"{_ID_PREFIX}{time:020d}/"


async def claim_submission(recorder: Recorder, digest: bytes) -> bool:
    """Store `digest` and return True, or return False if it was claimed within `CLAIM_TTL`."""

    async def claim(batch: Batch) -> bool:
        now = recorder.clock()
        oldest_id = _format_id_prefix(now - CLAIM_TTL)
        batch.sql.execute("DELETE FROM secrets WHERE id > ? AND id < ?", _ID_PREFIX, oldest_id)
        if await secrets.owner_of(batch.sql, digest):
            return False
        secrets.keep(batch.sql, _format_id_prefix(now) + digest.hex(), digest)
        return True

    return await recorder.writer.run(claim, alone=True)


async def release_submission(recorder: Recorder, digest: bytes) -> None:
    """Delete the claim of `digest`, so that the submission can be retried."""

    async def release(batch: Batch) -> None:
        if claim_id := await secrets.owner_of(batch.sql, digest):
            secrets.forget(batch.sql, claim_id)

    await recorder.writer.run(release, alone=True)
