"""`mcpolly serve` and `mcpolly demo`."""

from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import listening, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host


@click.command()
@listening
@on_host
async def serve(host: Host) -> None:
    """Run the server."""
    from mcpolly import server

    await server.serve(await host.open(create=True, upgrade=True), host.settings)


@click.command()
@listening
@on_host
async def demo(host: Host) -> None:
    """Serve a throwaway database, with a day of simulated agents that go on working."""
    import tempfile
    from pathlib import Path

    from mcpolly import server
    from mcpolly.demo import BANNER
    from mcpolly.demo.alerts import demo_rules
    from mcpolly.demo.fleet import Simulation
    from mcpolly.demo.knowledge import add_documents
    from mcpolly.demo.skills import add_skills
    from mcpolly.handlers.recorder import open_recorder

    simulation = Simulation()
    with tempfile.TemporaryDirectory(prefix="mcpolly-demo-") as folder:
        path = Path(folder, "mcpolly.db")
        clock, embedder = simulation.clock, host.settings.embedder()
        async with open_recorder(path, create=True, clock=clock, embedder=embedder) as recorder:
            await simulation.live_a_day(recorder)
            recorder.start(simulation.go_on(recorder))
            await add_documents(recorder)
            await add_skills(recorder)
            async with demo_rules(recorder):
                await server.serve(recorder, host.settings, BANNER)
