"""`mcpolly agents` and `mcpolly tail`."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, local_time, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host


@click.command()
@click.option("--state", help="Only agents in this state.")
@click.option(
    "--at", metavar="TIME|POSITION", help="As they were then. Local time, if it has no zone."
)
@as_json
@on_host
async def agents(host: Host, state: str | None, at: str | None, json: bool) -> None:
    """List the agents, the latest to report first."""
    from mcpolly.cli.output import listing, local
    from mcpolly.events.agents import FAILED
    from mcpolly.handlers.agents import list_agents

    moment = at if at is None or at.isdecimal() else local_time(at)
    listing(
        await host.call(list_agents, state=state, at=moment),
        {
            "ID": lambda agent: agent.id,
            "NAME": lambda agent: agent.name,
            "STATE": lambda agent: agent.current_state,
            "LAST SEEN": lambda agent: local(agent.last_update_at),
            "MESSAGE": lambda agent: (
                (agent.current_state in FAILED and agent.last_error_message)
                or agent.last_message
                or ""
            ),
        },
        json=json,
        empty="No agent matches."
        if state
        else f"No agent {'had' if at else 'has'} registered yet.",
    )


@click.command()
@click.option(
    "--lines",
    "-n",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="How far back to start.",
)
@click.option(
    "--after", type=click.IntRange(0), metavar="POSITION", help="Start after this position instead."
)
@click.option("--agent", metavar="ID|NAME", help="Only this agent's events.")
@click.option("--type", "type_", metavar="TYPE", help="Only events of this type.")
@click.option(
    "--follow/--no-follow", "-f", default=True, help="Wait for new events. [default: follow]"
)
@as_json
@on_host
async def tail(
    host: Host,
    lines: int,
    after: int | None,
    agent: str | None,
    type_: str | None,
    follow: bool,
    json: bool,
) -> None:
    """Print the latest events, then new ones as they are recorded."""
    import asyncio
    from json import dumps, loads

    from mcpolly.handlers.audit import follow_events

    stream = await host.call(
        follow_events, after=after, last=lines, agent_id=agent, type=type_, wait=follow
    )
    names: dict[str, str] = {}
    # Ctrl+C is how this command ends.
    with suppress(asyncio.CancelledError):
        async for page in stream.pages:
            for _, document in page:
                # Escaped to ASCII, so that no control character reaches the terminal.
                click.echo(
                    dumps(loads(document)) if json else await _describe(host, document, names)
                )


async def _describe(host: Host, document: bytes, names: dict[str, str]) -> str:
    from mcpolly.cli.output import local
    from mcpolly.handlers.agents import get_agent
    from mcpolly.handlers.audit import EventView

    event = EventView.model_validate_json(document)
    kind, _, subject = event.stream.partition("/")
    if kind == "agent" and subject not in names:
        names[subject] = (await host.call(get_agent, agent_id=subject)).name
    words = (f"{event.position:>6}", local(event.time), f"{event.type:<24}", names.get(subject))
    return "  ".join(filter(None, (*words, event.summary))).rstrip()
