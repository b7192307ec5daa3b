"""`mcpolly keys` and `mcpolly reset`."""

import sys
from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, database, listening, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host

_OWNER_HELP = "A person's or a service's name, or another key's id. One owner's keys share agents."


@click.group()
@database
def keys() -> None:
    """Create, list, update and revoke API keys."""


@keys.command()
@click.option("--label", help="What the key is for.")
@click.option(
    "--role",
    type=click.Choice(["agent", "viewer", "operator", "auditor", "admin"], case_sensitive=False),
    default="agent",
    show_default=True,
)
@click.option("--collections", metavar="A,B", help="It sees only the skills in these.")
@click.option("--owner", metavar="NAME", help=f"{_OWNER_HELP} By default, the key itself.")
@on_host
async def create(
    host: Host, label: str | None, role: str, collections: str | None, owner: str | None
) -> None:
    """Print a new key. It is not shown again."""
    from mcpolly.handlers.keys import create_key

    if not (log := (await host.open(create=True)).log).head:
        click.echo(f"This is the first key of a new database, {log.database.name}.", err=True)
    issued = await host.call(
        create_key, label=label, role=role, collections=collections, owner=owner
    )
    if role == "operator" and not owner:
        click.echo(
            "This key is its own owner, so it controls no agent. Run `mcpolly keys update "
            f"{issued.id} --owner NAME` with an owner from `mcpolly keys list`.",
            err=True,
        )
    click.echo(issued.key)


@keys.command("list")
@as_json
@on_host
async def list_(host: Host, json: bool) -> None:
    """List the keys, newest first."""
    from mcpolly.cli.output import listing, local
    from mcpolly.handlers.keys import list_keys

    listing(
        await host.call(list_keys),
        {
            "ID": lambda key: key.id,
            "LABEL": lambda key: key.label,
            "ROLE": lambda key: key.role,
            "OWNER": lambda key: "(itself)" if key.owner == key.id else key.owner,
            "COLLECTIONS": lambda key: ",".join(key.collections or ()),
            "ENDS IN": lambda key: key.key_prefix,
            "STATE": lambda key: "revoked" if key.revoked else "active",
            "LAST USED": lambda key: local(key.last_used_at),
        },
        json=json,
        empty="There are no keys. Make one with `mcpolly keys create`.",
    )


@keys.command("update")
@click.argument("key_id", metavar="ID")
@click.option("--owner", metavar="NAME", required=True, help=_OWNER_HELP)
@on_host
async def update_key_owner(host: Host, key_id: str, owner: str) -> None:
    """Give a key to another owner, with the agents and documents that it created."""
    from mcpolly.handlers.keys import update_key

    key = await host.call(update_key, key_id=key_id, owner=owner)
    click.echo(f"The key {key.label} now belongs to {key.owner_label}.")


@keys.command()
@click.argument("key_id", metavar="ID")
@on_host
async def revoke(host: Host, key_id: str) -> None:
    """Revoke a key, with its logins and open streams."""
    from mcpolly.handlers.keys import revoke_key

    await host.call(revoke_key, key_id=key_id)
    click.echo("Revoked.")


@click.command()
@click.option("--all-keys", is_flag=True, help="Revoke every key, which disconnects all agents.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@listening
@on_host
async def reset(host: Host, all_keys: bool, yes: bool) -> None:
    """Replace the admin keys, and end every login. No event is lost."""
    from mcpolly.handlers.logins import reset_access

    await host.open()
    if not yes and (all_keys or sys.stdin.isatty()):
        which = "every key" if all_keys else "the admin keys"
        click.confirm(f"Revoke {which} and end every login?", abort=True)
    access = await host.call(reset_access, all_keys=all_keys)
    click.echo(access.notice(host.settings.address(host.settings.port)))
