"""`mcpolly resume`."""

from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host


@click.command("resume")
@click.argument("agent")
@on_host
async def resume_session(host: Host, agent: str) -> None:
    """Lift the stop of a coding session or subagent, given by its id or name."""
    from mcpolly.handlers.stops import resume_agent

    result = await host.call(resume_agent, agent_id=agent)
    click.echo(f"Resumed. The agent's own stop is lifted, and its state is {result.state}.")
