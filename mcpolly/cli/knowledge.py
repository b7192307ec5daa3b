"""`mcpolly index` and `mcpolly search`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host
    from mcpolly.handlers.knowledge.indexing import IndexFileResult

_NAMES_SHOWN = 10


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--type", "source_type", required=True, help="Such as prd or design.")
@click.option("--prefix", metavar="NAME", help="Name each document NAME/its path.")
@click.option("--replace", is_flag=True, help="Replace documents that came from other directories.")
@on_host
async def index(
    host: Host, paths: tuple[str, ...], source_type: str, prefix: str | None, replace: bool
) -> None:
    """Index files, and the Markdown and text files in folders."""
    from mcpolly.cli.files import gather
    from mcpolly.cli.output import counted, progress_bar, warn
    from mcpolly.events.refusals import Conflict, Invalid, TooLarge
    from mcpolly.handlers.knowledge.indexing import Source

    await host.open()
    # A bad type is wrong usage, and not a fault of each file.
    Source.read({"source_name": "any", "source_type": source_type})
    found, results = gather(map(Path, paths)), []
    with progress_bar("Indexing", len(found.files)) as progress:
        for done, (name, path) in enumerate(found.files.items(), 1):
            source_name = f"{prefix.rstrip('/')}/{name}" if prefix else name
            try:
                results.append(await _index_file(host, source_type, source_name, path, replace))
            except (Conflict, Invalid, TooLarge) as refusal:
                found.problems[path] = str(refusal)
            except OSError as error:
                found.problems[path] = f"{error.strerror}."
            progress(done)
    for path, problem in found.problems.items():
        warn(f"Not indexed: {path}: {problem}")
    if others := found.others:
        more = f" and {len(others) - _NAMES_SHOWN:,} more" if others[_NAMES_SHOWN:] else ""
        warn(f"Passed over as not Markdown or text: {', '.join(others[:_NAMES_SHOWN])}{more}")
    if not found.files:
        raise click.ClickException("There is no Markdown or text file there.")
    if notices := [it.notice for it in results if it.notice]:
        warn(notices[-1])
    chunks, same = sum(it.chunks_indexed for it in results), sum(not it.changed for it in results)
    unchanged = f", with no change to {same:,}" if same else ""
    click.echo(
        f"Indexed {counted(len(results), 'document')} in {counted(chunks, 'chunk')}{unchanged}."
    )
    if found.problems or not results:
        raise SystemExit(1)


async def _index_file(
    host: Host, source_type: str, name: str, path: Path, replace: bool
) -> IndexFileResult:
    from mcpolly.cli.output import warn
    from mcpolly.handlers.knowledge.drafts import text_of
    from mcpolly.handlers.knowledge.indexing import index_file

    with path.open("rb") as file:
        content = text_of(file)
    # Once the embedder has failed, waiting for it again would only slow the rest.
    wait = 0 if (await host.open()).vectors.embedder.problem else 3600
    result = await host.call(
        index_file,
        source_type=source_type,
        source_name=name,
        content=content,
        wait_seconds=wait,
        source_path=str(path.resolve()),
        replace=replace,
    )
    if result.replaced_unknown_source:
        warn(
            f"Replaced the document {name}, whose source file was not recorded. "
            "Its page in the dashboard has the earlier version."
        )
    if result.redacted_lines:
        warn(f"Redacted in {path}: line {', '.join(map(str, result.redacted_lines))}")
    return result


@click.command()
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--type", "source_type", help="Only documents of this type.")
@click.option("--top-k", "-n", type=int, default=5, show_default=True, help="How many passages.")
@as_json
@on_host
async def search(
    host: Host, words: tuple[str, ...], source_type: str | None, top_k: int, json: bool
) -> None:
    """Find passages in the indexed documents, best first."""
    from mcpolly.cli.output import listing, warn
    from mcpolly.handlers.knowledge.retrieval import search_embeddings
    from mcpolly.handlers.operation import note_of

    query = " ".join(words)
    hits = await host.call(search_embeddings, query=query, source_type=source_type, top_k=top_k)
    if note := note_of(hits):
        warn(note)
    listing(
        hits,
        {
            "SOURCE": lambda hit: f"{hit.source_name}:{hit.first_line}",
            "TYPE": lambda hit: hit.source_type,
            "HEADING": lambda hit: hit.heading,
            "TEXT": lambda hit: hit.content,
        },
        json=json,
        empty="No passage matches.",
    )
