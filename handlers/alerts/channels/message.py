"""What a channel is given to send, and the ways in which it can fail."""

import re
from dataclasses import dataclass, field

from mcpolly.events.text import printable
from mcpolly.handlers.alerts.notices import Notice

# A digest shows this many of its alerts, the most severe.
SHOWN = 8

_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")


class Failure(Exception):
    """Trying again would not help. The text is shown to viewers, so it has no part of the URL."""


class Gone(Failure):
    """The URL must not be used again."""


class Passing(Failure):
    """Worth trying again, after `wait` seconds if the receiver named a time."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


@dataclass(frozen=True)
class Message:
    id: str
    notices: list[Notice]
    count: int
    # Where people reach this server.
    address: str
    url: str = field(repr=False)
    secret: bytes | None = field(repr=False)

    @property
    def heading(self) -> str:
        if self.count == 1:
            return self.notices[0].summary
        shown = f"; the {SHOWN} most severe follow" if self.count > SHOWN else ""
        return f"{self.count:,} alerts{shown}"

    def link(self, notice: Notice) -> str:
        return self.address + notice.path

    @property
    def history(self) -> str:
        return f"{self.address}/alerts#history"


def harmless(text: str) -> str:
    """An agent's text, with a space of no width in whatever a chat could take for a mention."""
    return _MENTION.sub("\\g<0>\u200b", printable(text))


def cut(text: str, limit: int) -> str:
    """The limit is in UTF-16 units, the stricter of the two ways that services count."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    return units[: 2 * limit - 2].decode("utf-16-le", errors="ignore") + "…"
