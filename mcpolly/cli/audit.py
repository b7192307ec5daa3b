"""`mcpolly export`, `mcpolly verify` and `mcpolly checkpoint`."""

import itertools
import os
import stat
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from mcpolly.cli.options import local_end, local_time, on_host, signed_with

if TYPE_CHECKING:
    from mcpolly.cli.host import Host
    from mcpolly.events.checkpoint import Checkpoint
    from mcpolly.events.log import Progress
    from mcpolly.events.proof import Chain

_FILTERS = ("agent_id", "type", "since", "until")


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path, allow_dash=True),
    default="-",
    help="Write here, not to standard output.",
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@click.option(
    "--after", type=click.IntRange(0), metavar="POSITION", help="Start after this position."
)
@click.option("--through", type=click.IntRange(1), metavar="POSITION", help="End at this position.")
@click.option("--agent", "agent_id", metavar="ID|NAME", help="Withhold the text of other agents.")
@click.option("--type", metavar="TYPE", help="Withhold the text of other event types.")
@click.option("--since", type=local_time, metavar="TIME", help="Withhold earlier text.")
@click.option("--until", type=local_end, metavar="TIME", help="Withhold later text.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="CSV has only the selected events, and is not signed. [default: by the output's name]",
)
@on_host
async def export(host: Host, output: Path, force: bool, **selection: Any) -> None:
    """Write the log as signed JSON Lines, or as CSV. Times without a zone are local."""
    from mcpolly.cli.output import progress_bar
    from mcpolly.handlers.exports import export_log

    log = (await host.open()).log
    selection["format"] = selection["format"] or (
        "csv" if output.suffix.lower() == ".csv" else None
    )
    with (
        _target(output, log.database.path, force=force) as file,
        progress_bar("Exporting", selection["through"] or log.head) as progress,
    ):
        await _write((await host.call(export_log, progress, **selection)).pieces, file)
    if str(output) != "-":
        click.echo(f"Wrote {output}.", err=True)
    if selection["format"] != "csv" and any(selection[it] for it in _FILTERS):
        click.echo(
            "Events outside the filter keep their facts. Only their text is withheld.", err=True
        )


def _target(output: Path, database: Path, *, force: bool) -> AbstractContextManager[IO[bytes]]:
    from mcpolly.cli.output import vet_output
    from mcpolly.events.private_files import private_file

    if str(output) == "-":
        return nullcontext(sys.stdout.buffer)
    if output.exists() and not output.is_file():
        return output.open("wb")
    vet_output(output, database, force=force)
    return private_file(output.resolve())


async def _write(pieces: AsyncIterator[bytes], file: IO[bytes]) -> None:
    """Write each piece while the next is being made."""
    from concurrent.futures import ThreadPoolExecutor

    def write(piece: bytes) -> None:
        file.write(piece)
        file.flush()
        # Syncing it all at the end would hold up the server's own syncs.
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write, b"")
        async for piece in pieces:
            writing.result()
            writing = thread.submit(write, piece)
        writing.result()


@click.command()
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), default="-")
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@on_host
async def checkpoint(host: Host, output: Path, force: bool) -> None:
    """Print the end of the chain, signed, for an auditor to keep off this server."""
    from mcpolly.handlers.exports import get_checkpoint

    made = get_checkpoint.adapter.dump_json(await host.call(get_checkpoint))
    with _target(output, (await host.open()).log.database.path, force=force) as file:
        file.write(made + b"\n")


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@signed_with("everything")
@click.option(
    "--checkpoint",
    "checkpoint_files",
    type=click.File("rb"),
    multiple=True,
    help="An earlier checkpoint, which the log must still contain. Several narrow down a fault.",
)
@on_host
async def verify(
    host: Host, file: IO[bytes] | None, public_key: str | None, checkpoint_files: list[IO[bytes]]
) -> None:
    """Check the hash chain of the database, a backup, or an export, which needs no database."""
    from mcpolly.cli.output import counted
    from mcpolly.events.checkpoint import Checkpoint
    from mcpolly.events.proof import NotVerified

    checkpoints = [Checkpoint.read(it.name, it.read(10_000)) for it in checkpoint_files]
    for it in checkpoints:
        if public_key not in (None, it.public_key):
            raise NotVerified(f"The checkpoint is signed with another key: {it.public_key}.")
    chain = await _chain_of(file, host, public_key, checkpoints)
    if chain.public_key and (others := {it.public_key for it in checkpoints} - {chain.public_key}):
        raise NotVerified(
            f"The chain holds, but the file is signed with the key {chain.public_key}, and a "
            f"checkpoint with {others.pop()}. Unless the server's key was replaced, it is forged."
        )
    click.echo(
        f"Verified {counted(chain.position - chain.after, 'event')} of log {chain.log_id!r}."
    )
    click.echo(f"The chain ends at position {chain.position} with hash {chain.hash.hex()}.")
    if chain.after:
        click.echo(f"It is only a range, which starts after position {chain.after}.")
    for it in checkpoints:
        click.echo(f"It is unchanged up to the checkpoint at position {it.position}.")
    if chain.withheld:
        click.echo(
            f"The filter withholds the text of {counted(chain.withheld, 'event')}, not the facts."
        )
    if chain.erased:
        later = " Some erasures are past the end of this range." if chain.erased_later else ""
        click.echo(f"The text of {counted(chain.erased, 'event')} has been erased.{later}")
    if chain.public_key:
        advice = "" if public_key else " Pass --public-key to require a key that you trust."
        click.echo(f"It is signed with the key {chain.public_key}.{advice}")


async def _chain_of(
    file: IO[bytes] | None, host: Host, key: str | None, checkpoints: list[Checkpoint]
) -> Chain:
    from mcpolly.cli.output import progress_bar
    from mcpolly.events.log import read_log
    from mcpolly.events.sqlite.backups import is_database
    from mcpolly.events.verify import verify_export, verify_log

    path = Path(file.name) if file else None
    if file and path and not (path.is_file() and is_database(path)):
        with progress_bar("Verifying", os.fstat(file.fileno()).st_size) as progress:
            lines = itertools.chain.from_iterable(_runs_of_lines(file, progress))
            return verify_export(lines, key, checkpoints)
    if key and not checkpoints:
        raise click.UsageError(
            "--public-key needs an export or --checkpoint: no database is signed."
        )
    async with read_log(path or host.resolve_database()) as log:
        with progress_bar("Verifying", log.head) as progress:
            return await verify_log(log, checkpoints, progress)


def _runs_of_lines(file: IO[bytes], progress: Progress) -> Iterator[list[bytes]]:
    read = 0
    while lines := file.readlines(1 << 17):
        yield lines
        progress(read := read + sum(map(len, lines)))
