"""What an admin tells an agent. The stream is the agent's."""

from mcpolly.events.event import Event, Text, event


@event("agent.message_sent")
class MessageSent(Event):
    """An admin wrote a message for an agent's model."""

    message: Text = None


@event("agent.message_delivered")
class MessageDelivered(Event):
    """The message at position `sent` went out in a reply."""

    sent: int
    # A digest of the idempotency key of the request that was answered.
    carrier: str | None = None


@event("agent.message_missed")
class MessageMissed(Event):
    """That reply proved not to have arrived, so the message waits for the next."""

    sent: int
