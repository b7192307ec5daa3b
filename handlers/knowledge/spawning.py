"""Start an agent in a role, with the passages that bear on its task."""

import re

from pydantic import Field

from mcpolly.events.text import Message
from mcpolly.handlers.arguments import Arguments, Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.knowledge.retrieval import MAX_QUESTION, Hit, find
from mcpolly.handlers.operation import REPORTERS, Tool, operation
from mcpolly.handlers.reports import Registered, Registration, Status, post_status, register_agent

_WORDS, _WIDTH = 4, 40


class Task(Arguments):
    task: Message = Field(description="What the agent is to do")


class Spawned(Model):
    agent_id: str
    agent_name: str
    context_chunks: list[Hit]
    notice: str | None


async def _spawn(context: Context, role: str, task: str, wanted: dict[str | None, int]) -> Spawned:
    words = re.findall(r"[^\W_]+", " ".join(task.lower().replace("'", "").split()[:_WORDS]))
    name = f"{role}-{'-'.join(words)[:_WIDTH]}".rstrip("-")
    found = [await find(context, task[:MAX_QUESTION], *it) for it in wanted.items()]

    async def start(change: Change) -> Registered:
        registration = Registration.read({"name": name, "description": task})
        agent = await register_agent.function(change, registration)
        status = Status.read({"agent_id": agent.id, "state": "starting", "message": task})
        await post_status.function(change, status)
        return agent

    agent = await context.change(start)
    return Spawned(
        agent_id=agent.id,
        agent_name=agent.name,
        context_chunks=[hit for hits in found for hit in hits],
        notice=found[0].note,
    )


@operation(REPORTERS, tool=Tool(changes=True))
async def spawn_product_manager(context: Context, given: Task) -> Spawned:
    """Register a product manager agent for a task, and get the passages that bear on it. Nothing
    runs by itself: do the task, and report under the returned agent_id."""
    return await _spawn(context, "product-manager", given.task, {None: 5})


@operation(REPORTERS, tool=Tool(changes=True))
async def spawn_product_designer(context: Context, given: Task) -> Spawned:
    """Register a product designer agent for a task, and get the PRD and design passages that bear
    on it. Nothing runs by itself: do the task, and report under the returned agent_id."""
    return await _spawn(context, "product-designer", given.task, {"prd": 3, "design": 3})
