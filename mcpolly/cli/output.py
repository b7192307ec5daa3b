"""What commands put out, and where: tables, JSON, local times, progress and files."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic_core import to_json
from rich.cells import cell_len

from mcpolly.events.log import Progress, unwatched
from mcpolly.events.text import mend, one_line, printable


def local(time: str | None) -> str:
    return (
        datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z") if time else ""
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(text: str) -> None:
    click.echo(printable(mend(text)), err=True)


def listing[M: BaseModel](
    items: Sequence[M], columns: dict[str, Callable[[M], object]], *, json: bool, empty: str
) -> None:
    """Plain aligned columns, one item a line, so that they can be piped."""
    if json:
        click.echo(to_json(items, indent=2))
        return
    if not items:
        click.echo(empty, err=True)
        return
    rows = [list(columns)]
    rows += [[one_line(str(cell(item)), 80) for cell in columns.values()] for item in items]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Progress]:
    """Shown on a terminal only, and on standard error."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    from rich import console, progress

    screen = console.Console(stderr=True)
    with progress.Progress(console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


def vet_output(output: Path, database: Path, *, force: bool) -> None:
    if not output.parent.is_dir():
        raise click.ClickException(f"The folder {output.parent} does not exist.")
    ours = (Path(f"{database}{end}") for end in ("", "-wal", "-shm", ".signing-key"))
    is_linked = output.exists() and database.exists() and output.samefile(database)
    if is_linked or output.resolve() in ours:
        raise click.ClickException(f"{output} is part of the database. Choose another name.")
    if output.exists() and not force:
        raise click.ClickException(f"{output} exists. Choose another name, or pass --force.")
