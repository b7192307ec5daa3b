"""Import a database of the Rust server."""

import asyncio
import itertools
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mcpolly.events.cursors import close_history
from mcpolly.events.log import Progress, read_log, unwatched
from mcpolly.events.refusals import Conflict
from mcpolly.events.selection import Selection
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.file import claim
from mcpolly.events.sqlite.staging import staging
from mcpolly.events.upkeep import LOG_STREAM, LogImported
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.importing.retelling import IMPORTER, Retelling
from mcpolly.handlers.importing.source import Source
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.keys import create_key
from mcpolly.handlers.recorder import open_recorder
from mcpolly.projections.names import ids_and_names

_AT_ONCE = 500


@dataclass
class Imported:
    rows: dict[str, int]
    # None if the same rows had been imported before.
    admin_key: str | None = None
    # What could not be taken over as it was.
    notes: list[str] = field(default_factory=list)


async def import_rust(source: Source, database: Path, progress: Progress = unwatched) -> Imported:
    """All of it is imported, or nothing."""
    imported = Imported(source.counts())
    exists = await asyncio.to_thread(database.exists)
    if exists and await _has_it(database, source):
        return imported
    with staging(database) as stage:
        if exists:
            await asyncio.to_thread(backups.copy, database, stage.path, with_key=False)
        async with open_recorder(stage.path, create=True) as recorder:
            context, retelling = Context(recorder, IMPORTER), Retelling(source, imported.notes)
            facts, done = source.facts(), 0
            while some := list(itertools.islice(facts, _AT_ONCE)):
                await context.change(partial(retelling.tell, some))
                progress(done := done + len(some))

            async def finish(change: Change) -> None:
                await change.append(LOG_STREAM, LogImported(rows=imported.rows))
                await close_history(change.batch)

            await context.change(finish)
            admin = {"label": "admin", "role": "admin"}
            imported.admin_key = (await create_key(recorder, HOST, admin)).key
        stage.swap(keep=False)
    return imported


async def _has_it(database: Path, source: Source) -> bool:
    """Refuses a log that holds anything which the import would be mixed with."""
    claim(database, create=False)
    async with read_log(database) as log:
        earlier = await log.positions(
            0, log.head, Selection(type=LogImported.type), 1, latest_first=True
        )
        agents = {id_ for id_, _ in await ids_and_names(log.database)}
        if earlier:
            [record] = await log.load(earlier)
            if record.event == LogImported(rows=source.counts()) and source.agent_ids() <= agents:
                return True
            raise Conflict(
                f"{database} holds the import of another database, or of an earlier state of this "
                "one. Import into a new file, with --database."
            )
        if agents:
            raise Conflict(
                f"{database} holds other agents. Import into a new file, with --database."
            )
    return False
