"""The tools of one turn: MCPolly's own and outside servers', under names that any model takes."""

import re
from collections.abc import Sequence

from pydantic_ai.tools import ToolDefinition

from mcpolly.events.conversations import CallEnded, Request
from mcpolly.events.log import latest
from mcpolly.events.refusals import Refusal
from mcpolly.events.text import mend, quote
from mcpolly.handlers.assistant import own_tools
from mcpolly.handlers.assistant.outside import Outside
from mcpolly.handlers.assistant.own_tools import OWN_TOOLS
from mcpolly.handlers.context import Context
from mcpolly.handlers.schemas import argument_schema

_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 2000


class Toolbox:
    def __init__(self, context: Context, servers: Sequence[Outside]) -> None:
        self._context = context
        self._outside: dict[str, tuple[Outside, str]] = {}
        # So that every step of a turn shows the model the same.
        self._read: dict[tuple[int, int], str] = {}
        self.definitions = [
            ToolDefinition(
                name=name,
                description=it.description,
                parameters_json_schema=argument_schema(it.arguments),
            )
            for name, it in OWN_TOOLS.items()
        ]
        for server, tool in ((it, tool) for it in servers if not it.problem for tool in it.tools):
            name = self._free_name(f"{server.server.name}__{tool.name}")
            self._outside[name] = server, tool.name
            description = mend(tool.description or "")[:_LONGEST_DESCRIPTION]
            self.definitions.append(
                ToolDefinition(
                    name=name, description=description, parameters_json_schema=tool.input_schema
                )
            )

    def needs_approval(self, tool: str) -> bool:
        """What a server says of its own tools, such as that one only reads, is not believed."""
        if tool in self._outside:
            server, its_name = self._outside[tool]
            return its_name not in server.server.allowed
        return tool in OWN_TOOLS and OWN_TOOLS[tool].writes

    async def run(self, request: Request, answer: int, call: int) -> CallEnded:
        ended = CallEnded(answer=answer, call=call, outcome="error")
        if request.tool in self._outside:
            server, its_name = self._outside[request.tool]
            ended.outcome, ended.result = await server.call(its_name, request.arguments)
        elif request.tool not in OWN_TOOLS:
            ended.result = f"There is no tool named {quote(request.tool)}."
        else:
            await self._run_own(request, ended)
        return ended

    async def read_again(self, request: Request, ended: CallEnded) -> str:
        if (key := (ended.answer, ended.call)) not in self._read:
            self._read[key] = await own_tools.read_again(self._context, request, ended)
        return self._read[key]

    async def _run_own(self, request: Request, ended: CallEnded) -> None:
        as_of = (await latest(self._context.log.database)).position
        try:
            agent_id = await own_tools.agent_meant(self._context, request)
            result, positions = await own_tools.call(self._context, request, as_of, agent_id)
        except Refusal as refusal:
            ended.result = str(refusal)
            return
        ended.outcome = "success"
        if OWN_TOOLS[request.tool].writes:
            ended.result = result
        else:
            ended.as_of, ended.agent_id, ended.positions = as_of, agent_id, positions
            self._read[ended.answer, ended.call] = result

    def _free_name(self, wanted: str) -> str:
        plain = re.sub(r"^(?=[^A-Za-z])|[^\w-]", "_", wanted, flags=re.ASCII)
        name, number = plain[:_LONGEST_NAME], 1
        while name in self._outside:
            number += 1
            name = f"{plain[: _LONGEST_NAME - 4]}_{number}"
        return name
