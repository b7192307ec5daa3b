"""`mcpolly connect`, `disconnect`, and the two commands that they have a client run."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpolly import hook as hooks

if TYPE_CHECKING:
    from mcpolly.connect.plan import Installation, Plan
    from mcpolly.hook.connections import Connection

_PRINT_ONLY = ("vscode", "openhands", "openclaw", "stdio")
_DEFAULT_URL = "http://localhost:3000"

_project = click.option("--project", is_flag=True, help="For the project in this folder only.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("client", type=click.Choice([*hooks.CLIENTS, *_PRINT_ONLY], case_sensitive=False))
@click.option("--url", metavar="URL", help=f"Or MCPOLLY_URL. [default: {_DEFAULT_URL}]")
@click.option("--key", metavar="KEY", help="An agent key. Or MCPOLLY_API_KEY, or it is asked for.")
@click.option("--prompt-key", is_flag=True, help="Ask for the key even if one is saved or set.")
@_project
@click.option("--print", "only_print", is_flag=True, help="Print a snippet, and change nothing.")
@_yes
def connect(
    client: str,
    url: str | None,
    key: str | None,
    prompt_key: bool,
    project: bool,
    only_print: bool,
    yes: bool,
) -> None:
    """Set a coding client up to report: MCP server, hooks, telemetry and instructions."""
    from mcpolly.connect.check import is_exposed, label_of_agent_key
    from mcpolly.connect.plan import Installation

    if prompt_key:
        if key:
            raise click.UsageError("Give --key or --prompt-key, not both.")
        key = click.prompt("Agent key", hide_input=True, err=True)
    url, key = url or os.environ.get("MCPOLLY_URL"), key or os.environ.get("MCPOLLY_API_KEY")
    if only_print and project:
        raise click.UsageError("A snippet holds the key, so it is not for a project's files.")
    if client in _PRINT_ONLY and not only_print:
        raise click.UsageError(f"{client} is set up by hand. Add --print for what to paste.")
    with _explained():
        if only_print:
            _print_snippet(client, url or _DEFAULT_URL, key)
            return
        installation = Installation(client, Path.cwd() if project else None)
        connection = _connection(installation, url, key)
        label = label_of_agent_key(connection, client)
        click.echo(f"{connection.url} accepts the agent key “{label}”.")
        if is_exposed(connection.url):
            click.echo("Over http, the key and all reports cross the network unencrypted.")
        if not _carry_out(installation, lambda: installation.connecting(connection), yes):
            click.echo(f"{client} is already connected. Nothing was changed.")
            return
    if project:
        click.echo("The project's files hold no key, but its hooks name paths on this machine.")
    click.echo(f"Connected. Restart {client}, and its sessions appear at {connection.url}/.")


@click.command()
@click.argument("client", type=click.Choice(hooks.CLIENTS, case_sensitive=False))
@_project
@_yes
def disconnect(client: str, project: bool, yes: bool) -> None:
    """Undo `connect`. The key stays valid until it is revoked."""
    from mcpolly.connect.plan import Installation

    with _explained():
        installation = Installation(client, Path.cwd() if project else None)
        if _carry_out(installation, installation.disconnecting, yes):
            click.echo(f"Disconnected. Restart {client}.")
        else:
            where = "in this project" if project else "for your user"
            click.echo(f"{client} is not connected {where}. Nothing was changed.")


@click.command()
@click.argument("client", type=click.Choice(hooks.CLIENTS))
@click.option("--connection", metavar="FILE", help="The address and key that `connect` saved.")
def hook(client: str, connection: str | None) -> None:
    """Report the hook event on standard input, and print the reply. A client runs this."""
    hooks.main([client, "--connection", connection] if connection else [client])


@click.command()
@click.argument("file")
def relay(file: str) -> None:
    """Run `mcpolly_mcp` with the address and key that `connect` saved. A client runs this."""
    from mcpolly import bridge
    from mcpolly.hook.connections import load

    try:
        os.environ["MCPOLLY_URL"], os.environ["MCPOLLY_API_KEY"] = load(file)
    except ValueError as problem:
        raise click.ClickException(str(problem)) from None
    del sys.argv[1:]
    bridge.main()


@contextmanager
def _explained() -> Iterator[None]:
    from mcpolly.connect.files import Trouble

    try:
        yield
    except Trouble as trouble:
        raise click.ClickException(str(trouble)) from None


def _connection(installation: Installation, url: str | None, key: str | None) -> Connection:
    from mcpolly.hook.connections import Connection, checked_key, checked_url

    saved = installation.record
    url = _checked(checked_url, url or (saved.url if saved else _DEFAULT_URL))
    if not key and saved and saved.url == url:
        key = saved.key
    if not key and not sys.stdin.isatty():
        raise click.UsageError(
            "Give an agent key with --key or MCPOLLY_API_KEY. Make one with `mcpolly keys create`."
        )
    key = key or click.prompt(f"Agent key for {url}", hide_input=True)
    return Connection(url, _checked(checked_key, key))


def _checked(check: Callable[[str], str], value: str) -> str:
    try:
        return check(value)
    except ValueError as problem:
        raise click.UsageError(str(problem)) from None


def _print_snippet(client: str, url: str, key: str | None) -> None:
    from mcpolly.connect.check import label_of_agent_key
    from mcpolly.hook.connections import Connection, checked_key, checked_url
    from mcpolly.web.clients import snippets

    url = _checked(checked_url, url)
    if key:
        label_of_agent_key(Connection(url, key := _checked(checked_key, key)), client)
    [snippet] = (it for it in snippets(url, key or "YOUR_AGENT_KEY") if it.id == client)
    click.echo(snippet.where, err=True)
    click.echo(snippet.text)


def _carry_out(installation: Installation, make: Callable[[], Plan], yes: bool) -> bool:
    """Show the changes, ask, and make them. False if there are none."""
    plan = make()
    for change in plan.changes:
        if change.path != installation.saved_as:
            click.echo(f"\n{change.shown()}")
        else:
            verb = "Keep the address and key in" if change.after.exists else "Delete"
            click.echo(f"\n{verb} {change.path}")
    for note in plan.notes:
        click.echo(f"\n{note}")
    click.echo()
    if not plan.changes:
        return False
    if not yes:
        if not sys.stdin.isatty():
            raise click.ClickException("Nothing was changed. Pass --yes to make these changes.")
        click.confirm("Make these changes?", abort=True)
        # A running client may have rewritten its files while we waited.
        plan = make()
    plan.carry_out()
    return True
