"""What an event is: a typed, versioned record of permanent facts and erasable text."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, Any, ClassVar, dataclass_transform

import orjson

from mcpolly.events.refusals import Unavailable

# A field of this type is stored apart. It reads as None when absent, erased or not asked for.
Text = Annotated[str | None, "erasable"]


@dataclass(slots=True, kw_only=True)
class Event:
    type: ClassVar[str]
    version: ClassVar[int]
    fact_fields: ClassVar[tuple[str, ...]]
    text_fields: ClassVar[tuple[str, ...]]

    # Set only when the event reached us late.
    occurred_at: int | None = None

    @classmethod
    def upcast(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Turn the fields of `version` into those of the next. Override when raising a version."""
        raise NotImplementedError

    def values(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


# The actor of what the server does of its own accord.
SERVER = "server"


EVENT_TYPES: dict[str, type[Event]] = {}


@dataclass_transform(kw_only_default=True)
def event[E: Event](name: str, version: int = 1) -> Callable[[type[E]], type[E]]:
    """Declare an event type under the name that the log stores."""

    def declare(plain: type[E]) -> type[E]:
        cls = dataclass(slots=True, kw_only=True)(plain)
        fields = dataclasses.fields(cls)
        cls.type, cls.version = name, version
        cls.fact_fields = tuple(field.name for field in fields if field.type != Text)
        cls.text_fields = tuple(field.name for field in fields if field.type == Text)
        EVENT_TYPES[name] = cls
        return cls

    return declare


def decode(name: str, version: int, data: str, text: str | None) -> Event:
    """Read a stored event as today's version of its type."""
    cls = EVENT_TYPES.get(name)
    if cls is None or version > cls.version:
        raise Unavailable(f"A newer MCPolly wrote {name} version {version}. Upgrade this one.")
    fields = orjson.loads(data)
    if text:
        fields |= orjson.loads(text)
    while version < cls.version:
        fields = cls.upcast(version, fields)
        version += 1
    return cls(**fields)


@lru_cache(maxsize=8192)
def stream_key(stream: str) -> int:
    """A stream as 64 bits, which projections store in place of its 42 characters."""
    return int.from_bytes(blake2b(stream.encode(), digest_size=8).digest(), signed=True)


class Recorded:
    """An event at its place in the log. `at` is when it happened, and `key` its stream's key."""

    __slots__ = ("actor", "at", "event", "key", "position", "stream", "time")

    def __init__(self, position: int, time: int, stream: str, actor: str, event: Event) -> None:
        self.position = position
        self.time = time
        self.at = event.occurred_at or time
        self.stream = stream
        self.key = stream_key(stream)
        self.actor = actor
        self.event = event

    @property
    def subject_id(self) -> str:
        """The id of the agent, key or login that the event is about."""
        return self.stream.partition("/")[2]
