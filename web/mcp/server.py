"""Every MCP method but `tools/call`, answered by the SDK's own server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
import mcp_types
from mcp.extensions.skills.server import Skills
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.connection import Connection
from mcp.server.models import InitializationOptions
from mcp.server.runner import serve_one
from mcp.server.subscriptions import ListenHandler, SubscriptionBus
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.inbound import InboundModernRoute
from mcp.shared.transport_context import TransportContext

from mcpolly.events.version import VERSION
from mcpolly.handlers.context import Context
from mcpolly.web.clients import INSTRUCTIONS
from mcpolly.web.mcp import resources, skill_files
from mcpolly.web.mcp.tools import list_tools

Notify = Callable[[str, Mapping[str, Any] | None], Awaitable[None]]


@dataclass
class _Exchange:
    """The SDK's view of one HTTP request. A stateless server can ask the client nothing."""

    request_id: mcp_types.RequestId
    sink: Notify | None
    transport: TransportContext = field(
        default_factory=lambda: TransportContext(kind="streamable-http", can_send_request=False)
    )
    cancel_requested: anyio.Event = field(default_factory=anyio.Event)
    message_metadata: None = None
    can_send_request: bool = False

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        if self.sink:
            await self.sink(method, params)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """No method here reports progress."""


class McpServer(Server[Context]):
    """The context takes the place of the SDK's lifespan state, so that handlers can see it."""

    def __init__(self, changes: SubscriptionBus) -> None:
        super().__init__(
            "mcpolly",
            version=VERSION,
            instructions=INSTRUCTIONS,
            on_list_tools=_list_tools,
            on_list_resources=resources.list_resources,
            on_list_resource_templates=resources.list_templates,
            on_read_resource=resources.read_resource,
            on_list_prompts=skill_files.list_prompts,
            on_get_prompt=skill_files.get_prompt,
            on_subscriptions_listen=ListenHandler(changes),
        )
        skills = Skills(
            list_skills=skill_files.list_skills,
            get_skill=skill_files.get_entry,
            read_directory=skill_files.read_directory,
        )
        # `apply_extensions` would take over the lifespan state.
        self.extensions[skills.identifier] = skills.settings()
        for it in skills.methods():
            self.add_request_handler(it.method, it.params_type, it.handler)

    def create_initialization_options(self, *args: Any, **kwargs: Any) -> InitializationOptions:
        return super().create_initialization_options(
            NotificationOptions(tools_changed=True, prompts_changed=True, resources_changed=True)
        )

    async def answer(
        self,
        message: dict[str, Any],
        client: InboundModernRoute,
        context: Context,
        sink: Notify | None = None,
    ) -> dict[str, Any]:
        connection = Connection.from_envelope(
            client.protocol_version, client.client_info, client.client_capabilities
        )
        return await serve_one(
            self,
            _Exchange(message["id"], sink),
            message["method"],
            message.get("params"),
            connection=connection,
            lifespan_state=context,
        )


async def _list_tools(
    request: ServerRequestContext[Context], _: mcp_types.PaginatedRequestParams | None
) -> mcp_types.ListToolsResult:
    context = request.lifespan_context
    return mcp_types.ListToolsResult(tools=await list_tools(context.recorder, context.caller))
