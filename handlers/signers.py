"""The key that this node signs with. Nodes of one log must all have the same."""

from mcpolly.events.batch import Batch
from mcpolly.events.database import Database, Sql
from mcpolly.events.refusals import Unavailable
from mcpolly.events.signing import Signer, key_path
from mcpolly.handlers.recorder import Recorder


async def signer_of(recorder: Recorder) -> Signer:
    """On a shared database, the first node to ask records its public key for the others."""
    database = recorder.log.database

    async def record(batch: Batch) -> None:
        if not await _recorded(batch.sql):
            batch.sql.execute("UPDATE log SET public_key = ?", Signer(database.path).public_key)

    if database.is_shared and not await _recorded(database):
        await recorder.writer.run(record, alone=True)
    await refuse_other_key(database)
    return Signer(database.path)


async def refuse_other_key(database: Database) -> None:
    path, wanted = key_path(database.path), await _recorded(database)
    if wanted and not (path.exists() and Signer(database.path).public_key == wanted):
        fault = "is not the key of this log" if path.exists() else "is missing"
        raise Unavailable(
            f"This node cannot sign: {path} {fault}. Copy that file from another node, "
            "or set MCPOLLY_DATA_DIR to the folder that has it."
        )


async def _recorded(sql: Sql) -> str | None:
    [(public_key,)] = await sql.fetch("SELECT public_key FROM log")
    return public_key and str(public_key)
