"""Back up a database of either kind into one verified file, and prune the old ones."""

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog

from mcpolly.events.copying import copy_log_to_file
from mcpolly.events.log import Log, read_log
from mcpolly.events.places import Place, Postgres, path_of
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Refusal, Unavailable
from mcpolly.events.signing import Signer, key_path
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.file import damage_in
from mcpolly.events.sqlite.staging_directories import stage_backup
from mcpolly.events.verify import verify_log
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.signers import signer_of
from mcpolly.projections.erasures import unfinished

logger = structlog.get_logger()


async def back_up(place: Place, target: Path) -> None:
    """The file appears only when it is whole and verified."""
    database = path_of(place)
    with stage_backup(database, target) as copy:
        if isinstance(place, Postgres):
            await _copy_out(place, copy)
        else:
            _create_signing_key(database)
            await asyncio.to_thread(backups.copy, database, copy, with_key=True)
        async with read_log(copy) as log:
            await check_integrity(log)
            await verify_log(log)
            with suppress(Refusal):
                if await unfinished(log.database):
                    logger.warning(
                        "an erasure is unfinished, so this backup holds some of its text"
                    )


def _create_signing_key(database: Path) -> None:
    """Create a missing key, so that a restored server signs with the same one as this server."""
    try:
        Signer(database)
    except Unavailable as error:
        if key_path(database).exists():
            raise
        # The disk may be full. Nothing is signed with a key that does not exist, so none is lost.
        logger.warning("this backup has no signing key: none could be created", cause=str(error))


async def prune_backups(latest: Path, database: Path, kind: str, keep: int) -> int:
    """Only those of the same log are deleted. Return how many others there are."""
    wanted, made = await _log_id(latest), backups.backups_of(database, kind)
    same = [it for it in made if it != latest and await _log_id(it) == wanted]
    for old in same[::-1][keep - 1 :]:
        old.unlink()
    return len(made) - len(same) - 1


async def _log_id(path: Path) -> str | None:
    with suppress(Refusal):
        async with read_log(path) as log:
            return log.id
    return None


async def _copy_out(place: Postgres, copy: Path) -> None:
    """It has no projections, which a restore builds."""
    async with open_recorder(place, upgrade=False) as recorder:
        await signer_of(recorder)
        await copy_log_to_file(recorder.log, copy)
    backups.seal(copy, key_path(place.path).read_bytes())


async def check_integrity(log: Log) -> None:
    """Raise `NotVerified` if SQLite finds damage in the file of `log`."""
    if damage := await damage_in(log.database):
        raise NotVerified(f"The database is damaged: {damage}.")
