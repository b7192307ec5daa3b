"""What `mcpolly doctor` checks. It appends nothing, and each fault comes with its remedy."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from mcpolly.events.alerts import RuleSaved
from mcpolly.events.log import Log, read_log
from mcpolly.events.places import path_of
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Refusal
from mcpolly.events.schema import MIGRATIONS, format_of
from mcpolly.events.selection import Selection
from mcpolly.events.signing import Signer, key_path
from mcpolly.events.sqlite.backups import backups_of
from mcpolly.events.sqlite.file import claim, damage_in
from mcpolly.events.text import ERASED, quote
from mcpolly.events.times import system_clock
from mcpolly.events.upkeep import LogExported
from mcpolly.events.verify import verify_log
from mcpolly.handlers.alerts.problems import find_rule_problems
from mcpolly.handlers.knowledge.embedders import PROBE, Away
from mcpolly.handlers.retention import fetch_retention_status
from mcpolly.handlers.signers import refuse_other_key
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.erasures import unfinished
from mcpolly.projections.rules import latest_rules
from mcpolly.projections.runner.generations import is_current, live
from mcpolly.settings import Settings

_LEAST_FREE = 100 * 10**6
_FAR_BEHIND = 100_000
_EMBEDDER_SECONDS = 60
_RESTORE = "Stop the server, and run `mcpolly restore --force` with a backup."


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None


async def examine(settings: Settings) -> AsyncIterator[Finding]:
    place = settings.place()
    path = path_of(place)
    try:
        if isinstance(place, Path):
            claim(path, create=False)
        async with read_log(place) as log:
            async for finding in _log(log):
                yield finding
    except Refusal as refusal:
        yield Finding("database", "failed", f"{place} cannot be used.", str(refusal))
    yield await _embedder(settings)
    if isinstance(place, Path) and path.parent.is_dir():
        yield _disk(path)
    for finding in [*_settings(settings, path)] or [Finding("settings", "ok", "Nothing is amiss.")]:
        yield finding


async def _log(log: Log) -> AsyncIterator[Finding]:
    sql = log.database
    if sql.is_shared:
        if await sql.fetch("SHOW fsync") != [("on",)]:
            detail = "PostgreSQL has fsync off, so a power cut loses acknowledged events."
            yield Finding("database", "failed", detail, "Turn it on in postgresql.conf.")
    elif damage := await damage_in(sql):
        yield Finding("database", "failed", f"It is damaged: {damage}.", _RESTORE)
        return
    if await format_of(sql) < len(MIGRATIONS):
        yield Finding(
            "database", "warning", "Its format is older.", "Start the server to migrate it."
        )
        return
    yield Finding("database", "ok", f"{sql.name}, {await sql.size() / 1e6:,.1f} MB.")
    try:
        yield Finding("chain", "ok", f"All {(await verify_log(log)).position:,} events verify.")
    except NotVerified as failure:
        yield Finding("chain", "failed", str(failure), f"Keep a copy as evidence. {_RESTORE}")
    if finding := await _signing_key(log):
        yield finding
    faults = [it async for it in _projections(log)]
    for finding in faults or [
        Finding(
            "projections", "ok", "All are current. `mcpolly projections check` compares their rows."
        )
    ]:
        yield finding
    with suppress(Refusal):
        if await unfinished(sql):
            yield Finding(
                "erasure", "warning", "One is unfinished.", "A running server finishes it."
            )
        async for finding in _check_alert_rules(log):
            yield finding
        if pending := (await fetch_retention_status(log, system_clock())).pending:
            detail = f"{pending.explanation} Events that will lose text: {pending.event_count:,}."
            yield Finding("retention", "warning", detail, "See `mcpolly retention status`.")


async def _check_alert_rules(log: Log) -> AsyncIterator[Finding]:
    rules = await latest_rules(log.database, 1000, 0)
    if failure_count := sum(rule.outcome not in (None, "sent") for rule in rules):
        detail = f"Rules whose last delivery failed: {failure_count:,}."
        yield Finding("alerts", "warning", detail, "The page /alerts shows why.")
    problems = await find_rule_problems(log, rules, system_clock())
    for record in await log.load(rule.saved_from for rule in rules if rule.id in problems):
        if isinstance(record.event, RuleSaved) and record.event.enabled:
            problem = problems[record.subject_id]
            detail = f"Rule {quote(record.event.name or ERASED)}: {problem.cause}"
            yield Finding("alerts", "warning", detail, problem.remedy)


async def _signing_key(log: Log) -> Finding | None:
    path = log.database.path
    remedy = "Restore a backup, which holds it. Or delete it, and give auditors the new public key."
    try:
        await refuse_other_key(log.database)
    except Refusal as refusal:
        return Finding("signing key", "failed", "It is missing, or another log's.", str(refusal))
    if key_path(path).exists():
        try:
            Signer(path)
        except Refusal:
            return Finding("signing key", "failed", f"{key_path(path)} cannot be used.", remedy)
    elif await log.positions(0, log.head, Selection(type=LogExported.type), 1, latest_first=True):
        return Finding(
            "signing key", "warning", "It is missing, so a new one will be made.", remedy
        )
    return None


async def _projections(log: Log) -> AsyncIterator[Finding]:
    generations = await live(log.database)
    for it in PROJECTIONS:
        generation, rebuild = (
            generations.get(it.name),
            f"Run `mcpolly projections rebuild {it.name}`.",
        )
        if not generation or not is_current(it, generation):
            yield Finding("projections", "failed", f"{it.name} is of another version.", rebuild)
        elif generation.stall:
            yield Finding("projections", "failed", generation.stall, f"Upgrade MCPolly. {rebuild}")
        elif (lag := log.head - generation.position) > (0 if it.inline else _FAR_BEHIND):
            yield Finding("projections", "warning", f"{it.name} is {lag:,} events behind.", rebuild)
        else:
            try:
                for table in it.tables:
                    await log.database.fetch(f"SELECT 1 FROM {table.name} LIMIT 1")
            except Refusal:
                yield Finding("projections", "failed", f"{it.name} has lost a table.", rebuild)


async def _embedder(settings: Settings) -> Finding:
    embedder = settings.embedder()
    if not embedder.is_set:
        return Finding("embedder", "ok", "None is set, so search is by keyword.")
    try:
        async with asyncio.timeout(_EMBEDDER_SECONDS):
            await embedder.passages([PROBE])
    except (Away, TimeoutError) as problem:
        remedy = str(problem) or "It did not answer in a minute. Check the network, and try again."
        return Finding("embedder", "warning", "Search is by keyword only.", remedy)
    finally:
        await embedder.close()
    return Finding("embedder", "ok", f"{embedder.name} answers.")


def _disk(database: Path) -> Finding:
    free, size = shutil.disk_usage(database.parent).free, 0
    with suppress(OSError):
        size = database.stat().st_size
    detail = f"{free / 1e9:,.1f} GB free. Backups beside it: {len(backups_of(database))}."
    remedy = "Free some space: delete old backups, or set MCPOLLY_RETENTION_DAYS."
    if free < _LEAST_FREE:
        return Finding("disk", "failed", detail, remedy)
    if free < size + _LEAST_FREE:
        return Finding("disk", "warning", f"{detail} Another would not fit.", remedy)
    return Finding("disk", "ok", detail)


def _settings(settings: Settings, database: Path) -> Iterator[Finding]:
    is_local = settings.host == "localhost"
    with suppress(ValueError):
        is_local = ip_address(settings.host).is_loopback
    if not is_local and not (settings.public_url and settings.public_url.scheme == "https"):
        remedy = "Put a TLS proxy in front, and set MCPOLLY_PUBLIC_URL to its https address."
        yield Finding("settings", "warning", "Keys would cross the network unencrypted.", remedy)
    if (handover := Path(f"{database}.setup.txt")).exists():
        yield Finding(
            "settings", "warning", f"{handover} may hold a key.", "Read it, then delete it."
        )
    for path in (database, key_path(database)):
        if os.name == "posix" and path.is_file() and path.stat().st_mode & 0o077:
            yield Finding(
                "settings", "warning", f"Others can read {path}.", "Run `chmod 600` on it."
            )
