"""Move an instance from a SQLite file to PostgreSQL."""

import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from mcpolly.events.copying import copy_log
from mcpolly.events.erasure import TextErased, next_with_text
from mcpolly.events.log import Log, Progress, holds_a_log, read_log, unwatched
from mcpolly.events.places import Postgres, connect
from mcpolly.events.private_files import own_as, private_file
from mcpolly.events.refusals import Conflict, Invalid
from mcpolly.events.schema import MIGRATIONS, format_of
from mcpolly.events.signing import key_path
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.file import claim
from mcpolly.events.sqlite.staging import settle
from mcpolly.events.verify import verify_log
from mcpolly.handlers import erasure
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import Recorder, open_recorder
from mcpolly.handlers.signers import signer_of
from mcpolly.projections.erasures import finished, unfinished


async def move(source: Path, target: Postgres, progress: Progress = unwatched) -> tuple[int, Path]:
    """Return how many events were moved, and where the file now is. A database becomes a backup.

    Left in its place, it would take a revocation or an erasure that was meant for the nodes.
    """
    claim(source, create=False, read_only=True)
    if backups.enclosed_key(source):
        return await transfer(source, target, progress), source
    kept, mark = backups.new_name(target.path, "moved"), settle(source)
    events = await transfer(source, target, progress)
    if settle(source) != mark:
        raise _changed(source, f"Drop the schema {target.schema}, and move it again.")
    shutil.move(source, kept)
    own_as(kept.parent, kept)
    backups.seal(kept, key_path(target.path).read_bytes())
    return events, kept


async def transfer(source: Path, target: Postgres, progress: Progress = unwatched) -> int:
    """All events arrive, or none."""
    async with read_log(source) as log:
        if await format_of(log.database) < len(MIGRATIONS):
            raise Invalid(f"{source} has an older format. Start the server on it once, first.")
        # The copy is verified too, but by then the target has the signing key.
        await verify_log(log)
        if not await _has_arrived(log, target):
            _bring_key(source, target)
            await _copy(log, target, progress)
    async with open_recorder(target) as recorder:
        await signer_of(recorder)
        await complete_copy(recorder, progress)
        # This also gives the planner its statistics.
        await recorder.log.database.clear_deleted()
    return log.head


async def complete_copy(recorder: Recorder, progress: Progress = unwatched) -> None:
    """Build the background projections of a copied log, and remove all text that it has erased."""
    background = [projection for projection in recorder.projections if not projection.inline]
    await recorder.rebuilder.rebuild(background, HOST.actor, progress)
    context, database = Context(recorder, HOST), recorder.log.database
    # An export or a backup that ran during an erasure has the text that it read first.
    for record in await recorder.log.load(await finished(database)):
        assert isinstance(record.event, TextErased)
        if await next_with_text(database, record.event, 0, 1):
            await context.change(partial(erasure.begin, erasure=record.event))
    for position in await unfinished(database):
        await recorder.eraser.finish(position)


def _used(target: Postgres) -> Conflict:
    return Conflict(f"{target} holds a log already. Choose another schema, or drop that one.")


def _changed(source: Path, remedy: str) -> Conflict:
    return Conflict(f"{source} was written to meanwhile. {remedy}")


async def _has_arrived(log: Log, target: Postgres) -> bool:
    """A move that was cut short after its copy can be finished."""
    if not await holds_a_log(target):
        return False
    async with read_log(target) as there:
        if there.id != log.id or await there.link(log.head) != await log.link(log.head):
            raise _used(target)
    return True


def _bring_key(source: Path, target: Postgres) -> None:
    path, pem = key_path(target.path), backups.key_in(source)
    if pem and not path.exists():
        with private_file(path) as file:
            file.write(pem)
        own_as(target.path, path)
    elif pem and path.read_bytes() != pem:
        raise Conflict(f"{path} is another signing key than this log's. Move it away first.")


async def _copy(log: Log, target: Postgres, progress: Progress) -> None:
    async with connect(target, create=True) as database, database.transaction() as sql:
        if await format_of(sql):
            raise _used(target)
        if await copy_log(log, lambda: nullcontext(sql), progress) != log.head:
            raise _changed(log.database.path, "Stop its server first.")
