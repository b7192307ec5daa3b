"""Copy a log into an empty database of either kind, with only what cannot be derived from it.

The copy has the current schema and no projections, and each event is verified as it is copied.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from mcpolly.events.chain import ORIGIN
from mcpolly.events.cursors import ALERTS, HISTORY, cursor_of, move_cursor
from mcpolly.events.database import Sql, Transaction
from mcpolly.events.log import Log, Progress, unwatched
from mcpolly.events.places import connect
from mcpolly.events.proof import Chain
from mcpolly.events.schema import bring_up
from mcpolly.events.verify import verify_events

type TransactionFactory = Callable[[], AbstractAsyncContextManager[Transaction]]

_VECTORS_AT_ONCE = 500


async def copy_log_to_file(log: Log, path: Path) -> int:
    """Copy `log` into a new SQLite file, in short transactions. Return the number of events."""
    async with connect(path, create=True) as database:
        return await copy_log(log, database.transaction)


async def copy_log(
    log: Log, begin_transaction: TransactionFactory, progress: Progress = unwatched
) -> int:
    """Copy `log` and return the number of events, or raise `NotVerified`.

    The log may be growing, so positions of work are read before the events, and secrets after.
    """
    source = log.database
    cursors = {name: await cursor_of(source, name) for name in (ALERTS, HISTORY)}
    embedders = await source.fetch("SELECT name, model, position FROM embedders")
    async with begin_transaction() as target:
        await bring_up(target)
        target.execute("UPDATE log SET id = ?", log.id)
    await _copy_vectors(source, begin_transaction)
    head = await _copy_events(log, begin_transaction, progress)
    # A reset code is for the server that issued it, and may have been used since.
    secrets = await source.fetch(
        "SELECT id, secret, used_at FROM secrets WHERE id NOT LIKE 'reset/%'"
    )
    async with begin_transaction() as target:
        target.insert("secrets", secrets)
        # No hash covers these positions, and one past the head would skip future events.
        for name, position in cursors.items():
            move_cursor(target, name, min(position, head))
        target.insert(
            "embedders", [(name, model, min(position, head)) for name, model, position in embedders]
        )
    return head


async def _copy_events(log: Log, begin_transaction: TransactionFactory, progress: Progress) -> int:
    chain = Chain(log.id, 0, ORIGIN.hash)
    async for events in log.pages():
        verify_events(chain, events)
        texts = [(event.position, event.salt, event.text) for event in events if event.text]
        erased = [(event.position, event.erased_by) for event in events if not event.text]
        async with begin_transaction() as target:
            target.insert("events", [event[:9] for event in events])
            target.insert("texts", texts)
            target.insert("erased", erased)
            await target.flush()
        progress(chain.position)
    chain.close()
    return chain.position


async def _copy_vectors(source: Sql, begin_transaction: TransactionFactory) -> None:
    after = (-(2**63),) * 3
    while rows := await source.fetch(
        """SELECT model, document, digest, kind, vector FROM vectors JOIN embeddings
        USING (model, digest) WHERE (vectors.model, document, vectors.digest) > (?, ?, ?)
        ORDER BY vectors.model, document, vectors.digest LIMIT ?""",
        *(*after, _VECTORS_AT_ONCE),
    ):
        cached = [(model, digest, vector) for model, _, digest, _, vector in rows]
        async with begin_transaction() as target:
            target.insert("embeddings", cached, "ON CONFLICT DO NOTHING")
            statement = f"INSERT INTO vectors VALUES (?, ?, ?, ?, {target.dialect.signs})"
            for row in rows:
                target.execute(statement, *row)
            await target.flush()
        after = rows[-1][:3]
