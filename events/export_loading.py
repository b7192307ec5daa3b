"""Turn a whole export back into a log, hash for hash."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from mcpolly.events.chain import canonical
from mcpolly.events.log import latest, open_log
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Invalid
from mcpolly.events.times import from_rfc3339
from mcpolly.events.verify import verify_export

_BYTES_AT_ONCE = 1 << 21


async def load_export(source: Path, path: Path, public_key: str | None) -> str | None:
    """Return the public key that it is signed with."""
    with source.open("rb") as file:
        chain = verify_export(file, public_key)
    if chain.after or chain.through or chain.is_filtered:
        raise Invalid("This export is filtered, or is a range. Only a whole one can be restored.")
    async with open_log(path, create=True) as log:
        for events in _events_in(source):
            async with log.database.transaction() as sql:
                sql.execute("UPDATE log SET id = ?", chain.log_id)
                sql.insert("events", list(map(_event_row, events)))
                texts = [
                    (it["position"], bytes.fromhex(it["salt"]), canonical(it["text"]).decode())
                    for it in events
                    if it["salt"]
                ]
                sql.insert("texts", texts)
                sql.insert(
                    "erased", [(it["position"], it["erased_by"]) for it in events if not it["salt"]]
                )
        if (await latest(log.database)).hash != chain.hash:
            raise NotVerified("The file changed while it was being read.")
    return chain.public_key


def _events_in(export: Path) -> Iterator[list[dict[str, Any]]]:
    with export.open("rb") as file:
        while lines := file.readlines(_BYTES_AT_ONCE):
            # Only the header can start with a byte order mark.
            stripped = (it.removeprefix(b"\xef\xbb\xbf") for it in lines)
            found = map(orjson.loads, itertools.filterfalse(bytes.isspace, stripped))
            yield [it for it in found if "position" in it]


def _event_row(it: dict[str, Any]) -> tuple[Any, ...]:
    return (
        *(it["position"], from_rfc3339(it["time"]), it["stream"], it["type"], it["version"]),
        *(it["actor"], canonical(it["data"]).decode()),
        *(bytes.fromhex(it["text_hash"]), bytes.fromhex(it["hash"])),
    )
