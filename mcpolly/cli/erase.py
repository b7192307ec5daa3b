"""`mcpolly erase`."""

from typing import TYPE_CHECKING, Any

import click

from mcpolly.cli.options import on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host
    from mcpolly.handlers.erasure import ErasurePreview


@click.command()
@click.argument("positions", nargs=-1, metavar="[POSITION]...")
@click.option("--agent", "agent_id", metavar="ID|NAME", help="All that it has said, and its name.")
@click.option("--document", metavar="ID|NAME", help="Every version of it.")
@click.option("--type", "source_type", help="The document's type, if several have that name.")
@click.option("--skill", metavar="NAME", help="Every version of it.")
@click.option("--conversation", "conversation_id", metavar="ID", help="One with the assistant.")
@click.option("--reason", required=True, help="It stays in the log, so do not quote the text.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@on_host
async def erase(
    host: Host, positions: tuple[str, ...], reason: str, yes: bool, **names: str | None
) -> None:
    """Remove text for good, by position or range (10-20), or all of one thing's."""
    from mcpolly.cli.output import counted, progress_bar, warn
    from mcpolly.handlers import erasure

    log = (await host.open()).log
    target: dict[str, Any] = {"positions": positions, **names}
    erasure.ErasureRequest.read(target | {"reason": reason})
    shown_notes = []
    if not yes:
        preview = await host.call(erasure.preview_erasure, **target)
        _print_preview(preview)
        shown_notes = preview.notes
        events = counted(preview.event_count, "event")
        click.confirm(f"Erase the text of {events}? It cannot be undone.", abort=True)
    with progress_bar("Erasing", log.head) as progress:
        done = await host.call(erasure.erase, progress, reason=reason, **target)
    click.echo(
        f"Erased the text of {counted(done.events, 'event')}, as event {done.position} records."
    )
    for note in done.notes:
        if note not in shown_notes:
            warn(note)
    if done.backups:
        click.echo("These backups still hold it:\n" + "\n".join(f"  {it}" for it in done.backups))
    click.echo("Exports, and backups kept elsewhere, are not changed.")


def _print_preview(preview: ErasurePreview) -> None:
    from mcpolly.cli.output import counted, listing, local, warn

    listing(
        preview.events,
        {
            "POSITION": lambda event: event.position,
            "TIME": lambda event: local(event.time),
            "TYPE": lambda event: event.type,
            "SUBJECT": lambda event: event.subject,
            "TEXT": lambda event: event.excerpt,
        },
        json=False,
        empty="No selected event has text to erase.",
    )
    if omitted_count := preview.event_count - len(preview.events):
        click.echo(f"… and {counted(omitted_count, 'more event')}")
    for note in preview.notes:
        warn(note)
