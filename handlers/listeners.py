"""The MCP clients that hold a stream open."""

from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Feed, Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.keys import labels_of
from mcpolly.handlers.operation import ADMINS, operation


class ClientView(Model):
    client: str | None
    protocol_version: str
    key_label: str
    # Null if it may see every skill.
    collections: list[str] | None
    connected_at: str


@operation(ADMINS, route="GET /clients")
async def list_clients(context: Context, given: Feed) -> list[ClientView]:
    """List the MCP clients that listen for changes, the latest to connect first."""
    shown = (await context.recorder.node.clients())[given.offset :][: given.limit]
    labels = await labels_of(context, {it.actor for it in shown})
    return [
        ClientView(
            client=it.name,
            protocol_version=it.version,
            key_label=labels[it.actor],
            collections=it.collections,
            connected_at=rfc3339(it.since),
        )
        for it in shown
    ]
