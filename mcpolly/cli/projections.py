"""`mcpolly projections`."""

from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, database, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host


@click.group()
@database
def projections() -> None:
    """List, rebuild and check what is derived from the log."""


@projections.command("list")
@as_json
@on_host
async def list_(host: Host, json: bool) -> None:
    """Show how far each projection has got."""
    from mcpolly.cli.output import listing
    from mcpolly.handlers.upkeep import list_projections

    listing(
        await host.call(list_projections),
        {
            "NAME": lambda it: it.name,
            "VERSION": lambda it: it.version,
            "MODE": lambda it: it.mode,
            "POSITION": lambda it: it.position,
            "LAG": lambda it: it.lag,
            "STATE": lambda it: it.condition,
        },
        json=json,
        empty="There are no projections.",
    )


@projections.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@on_host
async def rebuild(host: Host, names: tuple[str, ...]) -> None:
    """Rebuild these projections, or all, from the log. The server may stay up."""
    from mcpolly.cli.output import progress_bar
    from mcpolly.handlers.upkeep import rebuild_projections

    with progress_bar("Rebuilding", (await host.open(upgrade=True)).log.head) as progress:
        done = await host.call(rebuild_projections, progress, names=names)
    click.echo(
        f"Rebuilt {', '.join(done.names)} from {done.events:,} events in {done.seconds:.2f} s."
    )


@projections.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@as_json
@on_host
async def check(host: Host, names: tuple[str, ...], json: bool) -> None:
    """Rebuild aside and compare with the live ones, which stay as they are."""
    from mcpolly.cli.output import listing, progress_bar
    from mcpolly.handlers.upkeep import check_projections

    with progress_bar("Checking", (await host.open()).log.head) as progress:
        verdicts = await host.call(check_projections, progress, names=names)
    listing(
        verdicts,
        {"NAME": lambda it: it.name, "RESULT": lambda it: "differs" if it.difference else "ok"},
        json=json,
        empty="There are no projections.",
    )
    if wrong := [it for it in verdicts if it.difference]:
        details = "".join(f"{it.difference}.\n" for it in wrong)
        remedy = f"Run `mcpolly projections rebuild {' '.join(it.name for it in wrong)}`."
        raise click.ClickException(details + remedy)
