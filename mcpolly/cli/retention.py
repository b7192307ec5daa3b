"""`mcpolly retention`."""

from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, database, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host


@click.group()
@database
def retention() -> None:
    """Show the retention period, and confirm a pass that is waiting."""


@retention.command("status")
@as_json
@on_host
async def show_status(host: Host, json: bool) -> None:
    """Show the period that the server last ran with, and the pass that is waiting."""
    from mcpolly.cli.output import counted, local
    from mcpolly.handlers.retention import get_retention

    status = await host.call(get_retention)
    if json:
        click.echo(status.model_dump_json(indent=2))
        return
    if not status.days:
        click.echo("Retention is off. To turn it on, start the server with MCPOLLY_RETENTION_DAYS.")
        return
    click.echo(f"The text of activity is kept for {counted(status.days, 'day')}.")
    if not (pending := status.pending):
        click.echo("No pass is waiting.")
        return
    click.echo(
        f"A pass is waiting. {pending.explanation}\n"
        f"At {local(pending.runs_at)} it will erase the text of "
        f"{counted(pending.event_count, 'event')} recorded before {local(pending.cutoff)}.\n"
        "To cancel it, correct the clock or the setting. To run it now: mcpolly retention confirm"
    )


@retention.command("confirm")
@on_host
async def confirm_pass(host: Host) -> None:
    """Let the waiting pass run now. It cannot be undone."""
    from mcpolly.cli.output import counted, local
    from mcpolly.handlers.retention import confirm_retention

    confirmed = await host.call(confirm_retention)
    click.echo(
        f"Confirmed. The server erases the text of {counted(confirmed.event_count, 'event')} "
        f"recorded before {local(confirmed.cutoff)}, now or when it next starts."
    )
