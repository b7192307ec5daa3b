"""Documents that agents and people index. The stream is `document/<id>`."""

from typing import Any, NamedTuple

import orjson

from mcpolly.events.event import Event, Text, event

MAX_CHUNKS = 2**15


def document_stream(document_id: str) -> str:
    return f"document/{document_id}"


class Part(NamedTuple):
    """Where a chunk is in its document, in characters and in lines."""

    start: int
    end: int
    first_line: int
    last_line: int
    # The headings that it is under, and those of them that are not in its own text.
    heading: str
    context: str


def as_outline(parts: list[Part]) -> str:
    return orjson.dumps(list(map(tuple, parts))).decode()


@event("document.indexed", version=2)
class DocumentIndexed(Event):
    """A document was added, or replaced by this version."""

    chunks: int
    source_type: Text = None
    source_name: Text = None
    content: Text = None
    # Its parts, as a JSON list of lists.
    outline: Text = None
    # For a file that `mcpolly index` read: its absolute path.
    source_path: Text = None

    @classmethod
    def upcast(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has no `source_path`."""
        return fields

    @property
    def parts(self) -> list[Part]:
        return [Part(*it) for it in orjson.loads(self.outline or "[]")]


@event("document.deleted")
class DocumentDeleted(Event):
    """A document was taken out of the index. Its versions stay in the log."""
