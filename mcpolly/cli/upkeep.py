"""`mcpolly backup`, `restore`, `import`, `move` and `doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, on_host, signed_with

if TYPE_CHECKING:
    from mcpolly.cli.host import Host

_NEW_KEY = "Here is a new admin key, shown only this once:\n\n    {}\n"
_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="As FILE.")
@click.option("--keep", type=click.IntRange(1), help="Without FILE: delete all but this many.")
@click.option(
    "--series",
    type=click.Choice(["backup", "upgrade"]),
    default="backup",
    help="Without FILE: how the name ends. --keep counts each series by itself.",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@on_host
async def backup(
    host: Host, file: Path | None, output: Path | None, keep: int | None, series: str, force: bool
) -> None:
    """Write a verified copy, with the secrets and the signing key. The server may stay up."""
    from mcpolly.cli.output import vet_output
    from mcpolly.events.log import read_log
    from mcpolly.events.places import path_of
    from mcpolly.events.sqlite import backups
    from mcpolly.events.sqlite.file import claim
    from mcpolly.handlers.backing_up import back_up, prune_backups

    place = host.resolve_database()
    database, file = path_of(place), file or output
    if file and (keep or series != "backup"):
        raise click.UsageError("--keep and --series are for the default folder, so give no FILE.")
    # Before the folder of backups is made.
    if isinstance(place, Path):
        claim(place, create=False, read_only=True)
    else:
        async with read_log(place):
            pass
    if file:
        vet_output(file, database, force=force)
    await back_up(place, target := file or backups.new_name(database, series))
    if keep and (others := await prune_backups(target, database, series, keep)):
        click.echo(f"Backups that are of another log, or unreadable, are kept: {others}.", err=True)
    click.echo(target)


@click.command()
@click.argument("file", type=_EXISTING)
@click.option("--force", is_flag=True, help="Replace the database, which is then kept aside.")
@signed_with("an export")
@on_host
async def restore(host: Host, file: Path, force: bool, public_key: str | None) -> None:
    """Make the database from a backup or a whole export. The server must be stopped."""
    from mcpolly.cli.output import counted
    from mcpolly.handlers import restoring

    done = await restoring.restore(file, host.resolve_database(), public_key, force=force)
    click.echo(f"Verified and restored {counted(done.events, 'event')}.")
    if done.signer:
        click.echo(f"It was signed with the key {done.signer}.")
    if done.kept:
        click.echo(f"The replaced database is kept as {done.kept}.")
        if done.left_out is None:
            click.echo("It was another log, or unreadable, so none of its events is here.")
        elif done.left_out:
            later = counted(done.left_out, "later event")
            click.echo(f"It alone has {later}. A checkpoint that covers any no longer verifies.")
    if done.carried_over:
        click.echo(f"Later erasures and revocations that were applied: {len(done.carried_over):,}.")
    for path in done.unreadable:
        click.echo(
            f"{path} could not be read or verified. "
            "Repeat any erasure or revocation that only it had."
        )
    if done.disabled_rules:
        rules = counted(done.disabled_rules, "alert rule")
        click.echo(f"Disabled until each is given its URL again: {rules}.")
    if done.access:
        click.echo(f"No admin key worked in it. {_NEW_KEY.format(done.access.key)}")


@click.command("import")
@click.argument("file", type=_EXISTING)
@on_host
async def import_(host: Host, file: Path) -> None:
    """Import a database of the Rust MCPolly, which is only read. The server must be stopped."""
    from mcpolly.cli.output import progress_bar, warn
    from mcpolly.handlers.importing import import_rust
    from mcpolly.handlers.importing.source import open_source

    if not isinstance(database := host.resolve_database(), Path):
        raise click.UsageError("Import into a SQLite file with --database, then `mcpolly move` it.")
    with (
        open_source(file) as source,
        progress_bar("Importing", sum(source.counts().values())) as progress,
    ):
        done = await import_rust(source, database, progress)
    if not done.admin_key:
        click.echo("It has been imported already. Nothing was added.")
        return
    for note in dict.fromkeys(done.notes):
        warn(note)
    click.echo(
        f"Imported from {', '.join(f'{count:,} {table}' for table, count in done.rows.items())}."
    )
    click.echo(f"Its keys are now agent keys. {_NEW_KEY.format(done.admin_key)}")


@click.command()
@click.argument("file", type=_EXISTING)
@on_host
async def move(host: Host, file: Path) -> None:
    """Move a SQLite database into PostgreSQL, which --database names. Stop its server first."""
    from mcpolly.cli.output import counted, progress_bar
    from mcpolly.events.log import read_log
    from mcpolly.events.places import Postgres
    from mcpolly.events.signing import key_path
    from mcpolly.handlers import moving

    if not isinstance(place := host.settings.place(), Postgres):
        raise click.UsageError("Set MCPOLLY_DATABASE_URL, or --database, to a postgresql:// URL.")
    async with read_log(file) as log:
        total = log.head
    with progress_bar("Moving", total) as progress:
        events, kept = await moving.move(file.resolve(), place, progress)
    click.echo(f"Verified and moved {counted(events, 'event')} to {place}.")
    click.echo(f"Every node needs a copy of the signing key, {key_path(place.path)}.")
    click.echo(f"The old log is in {kept}, which no later erasure will reach.")
    click.echo("Set MCPOLLY_DATABASE_URL for every node, and wherever you run commands.")


@click.command()
@as_json
@on_host
async def doctor(host: Host, json: bool) -> None:
    """Check the database, chain, projections, embedder, disk and settings, and say what to do."""
    from pydantic_core import to_json

    from mcpolly.doctor import examine
    from mcpolly.events.text import printable

    findings = []
    async for it in examine(host.settings):
        findings.append(it)
        if not json:
            remedy = f"\n{'':21}{it.remedy}" if it.remedy else ""
            click.echo(printable(f"{it.verdict:<9}{it.subject:<12}{it.detail}{remedy}"))
    if json:
        click.echo(to_json(findings, indent=2))
    if any(it.verdict == "failed" for it in findings):
        raise SystemExit(1)
