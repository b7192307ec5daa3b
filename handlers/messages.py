"""Operators' messages to an agent's model, delivered by a hook or in the reply to a status."""

from pydantic import Field

from mcpolly.events.agents import agent_stream
from mcpolly.events.messages import MessageDelivered, MessageMissed, MessageSent
from mcpolly.events.refusals import Conflict, Invalid
from mcpolly.events.text import Message
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Feed, Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.lookup import OneAgent, find_agent
from mcpolly.handlers.operation import OPERATORS, VIEWERS, operation
from mcpolly.projections.agents import Agent
from mcpolly.projections.messages import MESSAGES, latest_letters, letters_for

# Together they fit in the 10,000 characters that Claude Code takes from a hook.
MAX_CHARACTERS, MAX_WAITING = 1800, 5


class NewMessage(OneAgent):
    message: Message = Field(description="The model reads this as coming from its operator")


class MessageView(Model):
    id: str
    message: str
    created_at: str
    delivered_at: str | None


@operation(OPERATORS, route="POST /agents/{agent_id}/messages", status=201)
async def send_message(change: Change, given: NewMessage) -> MessageView:
    """Send an agent a message. It arrives with its next hook, or the reply to its next status."""
    agent = await find_agent(change, given.agent_id)
    if agent.followed_by == "assistant":
        raise Conflict("The assistant takes no messages. Ask it in its conversation.")
    if (length := len(given.message)) > MAX_CHARACTERS:
        raise Invalid(f"message has {length:,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if agent.unread >= MAX_WAITING:
        raise Conflict(f"{agent.unread} messages already wait for this agent. Let it read them.")
    record = await change.append(agent_stream(agent.id), MessageSent(message=given.message))
    return MessageView(
        id=change.log.id_at(record.position),
        message=given.message,
        created_at=rfc3339(record.at),
        delivered_at=None,
    )


class MessageFeed(Feed, OneAgent):
    pass


@operation(VIEWERS, route="GET /agents/{agent_id}/messages")
async def list_messages(context: Context, given: MessageFeed) -> list[MessageView]:
    """List the messages to an agent, latest first."""
    log, agent = context.log, await find_agent(context, given.agent_id)
    letters = await latest_letters(log.database, agent.key, given.limit, given.offset)
    texts = await log.texts("message", (it.position for it in letters))
    return [
        MessageView(
            id=log.id_at(it.position),
            message=texts.get(it.position, ""),
            created_at=rfc3339(it.sent_at),
            delivered_at=rfc3339(it.delivered_at) if it.delivered_at else None,
        )
        for it in letters
    ]


async def deliver(change: Change, agent: Agent, carrier: str | None) -> list[str]:
    """The messages for a reply. A retried request, known by `carrier`, gets the same ones again."""
    texts: list[str] = []
    for letter in await letters_for(change.sql(MESSAGES), agent.key, carrier):
        texts += (await change.batch.event_at(letter.position)).values(("message",)).values()
        if letter.delivered_at is None:
            delivered = MessageDelivered(sent=letter.position, carrier=carrier)
            await change.append(agent_stream(agent.id), delivered)
    return texts


async def take_back(change: Change, agent: Agent, carrier: str) -> None:
    """The reply to this request never arrived, so its messages wait for the next."""
    for letter in await letters_for(change.sql(MESSAGES), agent.key, carrier):
        if letter.delivered_at:
            await change.append(agent_stream(agent.id), MessageMissed(sent=letter.position))
