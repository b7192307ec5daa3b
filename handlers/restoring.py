"""Restore a database from a backup or from a whole export."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from mcpolly.events.alerts import rule_stream
from mcpolly.events.chain import Link
from mcpolly.events.copying import copy_log_to_file
from mcpolly.events.cursors import close_history
from mcpolly.events.event import Recorded
from mcpolly.events.export_loading import load_export
from mcpolly.events.log import Log, holds_a_log, read_log
from mcpolly.events.places import Place, Postgres, connect, path_of
from mcpolly.events.private_files import private_file
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Conflict, Invalid, Refusal
from mcpolly.events.schema import MIGRATIONS, bring_up, format_of
from mcpolly.events.signing import Signer, key_path
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.staging import holds_data, staging
from mcpolly.events.upkeep import LOG_STREAM, LogRestored
from mcpolly.events.verify import verify_log
from mcpolly.handlers.alerts.attempts import Result, give_up
from mcpolly.handlers.alerts.rules import next_version
from mcpolly.handlers.arguments import MAX_NUMBER
from mcpolly.handlers.backing_up import check_integrity
from mcpolly.handlers.carry_over import read_later_events, reapply_event
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.logins import AdminAccess, reset_access, set_up
from mcpolly.handlers.moving import complete_copy, transfer
from mcpolly.handlers.recorder import open_recorder
from mcpolly.projections.rules import RULES, latest_rules, rules_with_mail


@dataclass
class Restored:
    events: int = 0
    # The public key that an export is signed with.
    signer: str | None = None
    # Where the database that it replaced is now.
    kept: Path | None = None
    # How many events that one had and this lacks, or None if it was no copy of this log.
    left_out: int | None = None
    # Later erasures and revocations, from that one and from the backups beside it.
    carried_over: list[Recorded] = field(default_factory=list)
    # Those that could not be read, or whose later events do not all verify.
    unreadable: list[Path] = field(default_factory=list)
    access: AdminAccess | None = None
    disabled_rules: int = 0


async def restore(source: Path, place: Place, public_key: str | None, *, force: bool) -> Restored:
    database = path_of(place)
    if isinstance(place, Postgres):
        if await holds_a_log(place):
            raise Conflict(
                f"{place} holds a log already. To replace it, stop its nodes, run `mcpolly backup` "
                "so that its erasures and revocations are carried over, and drop the schema."
            )
    elif holds_data(database) and not force:
        raise Conflict(f"{database} exists. Pass --force to replace it; it is then kept aside.")
    elif database.exists() and source.samefile(database):
        raise Invalid("That file is the database itself. Name a backup or an export.")
    is_backup, restored = backups.is_database(source), Restored()
    if is_backup and public_key:
        raise Invalid("--public-key is for an export: a backup is not signed.")
    with staging(database) as stage:
        if is_backup:
            await _copy_backup(source, stage.path)
        else:
            restored.signer = await load_export(source, stage.path, public_key)
            if not public_key:
                _refuse_stranger(restored.signer, database)
        async with read_log(stage.path) as log:
            restored.events = (await verify_log(log)).position
            replaced = await _collect_later_events(log, database, restored)
        async with open_recorder(stage.path) as recorder:
            await _settle(Context(recorder, HOST), restored, replaced, is_backup=is_backup)
        if isinstance(place, Postgres):
            await transfer(stage.path, place)
        else:
            restored.kept = stage.swap(keep=True)
    return restored


def _refuse_stranger(signer: str | None, database: Path) -> None:
    """Once restored, a forgery would be exported under this server's own signature."""
    if key_path(database).exists() and signer != Signer(database).public_key:
        raise NotVerified(
            f"It is signed with the key {signer}, which is not this server's. If you know that "
            "key from elsewhere and trust it, name it with --public-key."
        )


async def _copy_backup(source: Path, path: Path) -> None:
    """Copy the log in `source` to `path`, without the file's projections, views and triggers."""
    async with read_log(await _migrate_copy_if_outdated(source, path)) as log:
        await check_integrity(log)
        await copy_log_to_file(log, path)
    if pem := backups.key_in(source):
        with private_file(key_path(path)) as file:
            file.write(pem)


async def _migrate_copy_if_outdated(source: Path, staged_path: Path) -> Path:
    """Return `source`, or if it has an older format, a migrated copy beside `staged_path`."""
    async with read_log(source) as log:
        schema_version = await format_of(log.database)
    if schema_version == len(MIGRATIONS):
        return source
    if schema_version < 1:
        raise NotVerified(f"The database is damaged: it has the format {schema_version}.")
    copy_path = staged_path.with_name(f"{staged_path.name}.migrated")
    await asyncio.to_thread(backups.copy, source, copy_path, with_key=False)
    async with connect(copy_path) as database, database.transaction() as transaction:
        await bring_up(transaction)
    return copy_path


async def _collect_later_events(log: Log, database: Path, restored: Restored) -> Link | None:
    """Add to `restored` what other copies of `log` must carry over.

    Return the head of `database`, if it is such a copy.
    """
    replaced_head = None
    # An earlier restore may have set the newest log aside, so the backups count too.
    for path in filter(Path.exists, (*backups.backups_of(database), database)):
        try:
            later = await read_later_events(path, log)
        except Refusal:
            restored.unreadable.append(path)
            continue
        if later is None:
            continue
        restored.carried_over += later.events
        if not later.is_verified:
            restored.unreadable.append(path)
        if path == database:
            replaced_head = later.head
            restored.left_out = later.head.position - later.shared_position
    return replaced_head


async def _settle(
    context: Context, restored: Restored, end: Link | None, *, is_backup: bool
) -> None:
    async def record(change: Change) -> None:
        event = LogRestored(source="backup" if is_backup else "export")
        if end:
            event.replaced_position, event.replaced_hash = end.position, end.hash.hex()
        await change.append(LOG_STREAM, event)
        distinct = {(it.time, it.stream): it for it in restored.carried_over}.values()
        restored.carried_over = [it for it in distinct if await reapply_event(change, it)]
        for rule in () if is_backup else await latest_rules(change.sql(RULES), MAX_NUMBER, 0):
            version = await next_version(change, rule)
            version.enabled = False
            await change.append(rule_stream(rule.id), version)
            restored.disabled_rules += 1

    await context.change(record)
    await complete_copy(context.recorder)
    for rule, _ in await rules_with_mail(context.log.database):
        await give_up(context, rule.id, Result("failed", "Not sent: it is from before a restore."))
    # An export holds no secrets, so none of its keys could work.
    issue = set_up if is_backup else reset_access
    restored.access = await issue(context.recorder, HOST, {"all_keys": True})
    await context.recorder.writer.run(close_history)
