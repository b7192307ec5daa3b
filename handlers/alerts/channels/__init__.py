"""Channels: one module for each kind of receiver."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiohttp import ClientSession

from mcpolly.events.alerts import ChannelType
from mcpolly.handlers.alerts.channels import discord, generic, services, slack
from mcpolly.handlers.alerts.channels.message import Message


class Channel(NamedTuple):
    # Returns the seconds that the receiver wants before the next message, or raises a `Failure`.
    send: Callable[[ClientSession, Message], Awaitable[float]]
    # People read it, so alerts that wait together go as one message.
    digests: bool = True


CHANNELS: dict[ChannelType, Channel] = {
    "discord": Channel(discord.send),
    "slack": Channel(slack.send),
    "generic": Channel(generic.send, digests=False),
    "apprise": Channel(services.send),
}
