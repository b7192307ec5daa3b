"""Where a log is kept: in a SQLite file, or in a schema of a PostgreSQL database."""

import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from mcpolly.events.database import Database
from mcpolly.events.refusals import Invalid, Unavailable
from mcpolly.events.sqlite import database as sqlite

_SCHEMA = re.compile(r"(?!pg_|public$)[a-z_][a-z0-9_]{0,62}")
# libpq's own options, which the driver would send to the server. MCPolly has its own timeouts.
_IGNORED = re.compile(
    r"schema=|connect_timeout=|keepalives\w*=|fallback_application_name=|sslsni="
    r"|(?:channel_binding|gssencmode)=(?!require)"
)


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)
    schema: str
    # No such file need exist: this node's own files are named after it.
    path: Path

    @classmethod
    def at(cls, url: str, path: Path) -> Self:
        """libpq's form of URL, which may also have `schema=NAME`."""
        start, _, query = url.partition("?")
        options = [it for it in query.split("&") if it]
        schemas = [it for it in options if it.startswith("schema=")]
        schema = schemas[-1].removeprefix("schema=") if schemas else "mcpolly"
        if not _SCHEMA.fullmatch(schema):
            raise Invalid(
                "The schema must be MCPolly's own, named in lower-case letters, digits and _."
            )
        try:
            parts = urlsplit(start)
        except ValueError:
            parts = None
        # Otherwise part of the password would be taken for a host or a name, and be shown.
        if not parts or "#" in url or url.count("@") > min(1, parts.netloc.count("@")):
            raise Invalid(
                "The PostgreSQL URL is ambiguous. In its user and password, write @ as %40, "
                "/ as %2F, ? as %3F, # as %23, and brackets as %5B and %5D."
            )
        if "channel_binding=require" in options:
            raise Invalid(
                "The PostgreSQL driver has no channel binding. Use sslmode=verify-full in place "
                "of channel_binding=require."
            )
        rest = "&".join(it for it in options if not _IGNORED.match(it))
        return cls(f"postgresql:{start.partition(':')[2]}?{rest}", schema, path)

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}?schema={self.schema}"


Place = Path | Postgres


def path_of(place: Place) -> Path:
    return place if isinstance(place, Path) else place.path


def connect(
    place: Place, *, create: bool = False, read_only: bool = False
) -> AbstractAsyncContextManager[Database]:
    if isinstance(place, Path):
        return sqlite.connect(place, create=create, read_only=read_only)
    if not find_spec("asyncpg"):
        raise Unavailable("PostgreSQL needs a driver. Install MCPolly with its extra, postgres.")
    from mcpolly.events.postgres import database as postgres

    return postgres.connect(place, create=create, read_only=read_only)
