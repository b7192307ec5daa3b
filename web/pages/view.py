"""One request for a page: who asks, for what moment, in which time zone, and its links."""

from datetime import UTC, datetime, tzinfo
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from aiohttp import web
from markupsafe import Markup

from mcpolly.events.refusals import Invalid
from mcpolly.events.text import mend, quote
from mcpolly.events.times import SECOND, from_rfc3339, rfc3339, to_datetime, to_micros
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.table import OPERATIONS
from mcpolly.web.site import CALLER, SITE, root

PAGE_SIZE = 50

_ROLES = {operation.name: operation.roles for operation in OPERATIONS}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def duration(seconds: float) -> str:
    """To two units at most, and to one from ten of the larger up."""
    if seconds < 1:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    (unit, size), *smaller = (it for it in _UNITS if it[1] <= seconds)
    whole, rest = divmod(int(seconds), size)
    if smaller and whole < 10 and rest >= smaller[0][1]:
        return f"{whole} {unit} {rest // smaller[0][1]} {smaller[0][0]}"
    return f"{whole} {unit}"


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        return UTC


class View:
    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.site = request.app[SITE]
        self.caller = request.get(CALLER)
        self.root = root(request)
        path, prefix = request.rel_url.raw_path, self.site.prefix
        self.path = path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
        self.query = {name: value for name, value in request.query.items() if value.strip()}
        # The page's script reports the browser's zone, so that every time is drawn here, once.
        self.zone_name = mend(request.cookies.get("mcpolly_zone", "UTC"))
        self.zone = _zone(self.zone_name)
        self.theme = request.cookies.get("mcpolly_theme")
        # What "ago" counts back from. A replay sets it to its moment.
        self.now = self.site.recorder.writer.now()
        self.past = False

    async def call[T](self, operation: Operation[T], /, **given: Any) -> T:
        assert self.caller
        return await operation(self.site.recorder, self.caller, given)

    def may(self, operation: str) -> bool:
        return self.caller is not None and self.caller.role in _ROLES[operation]

    def time(self, name: str) -> str | None:
        """A time from the query, where one without a zone is the reader's own."""
        text = self.query.get(name, "").strip()
        try:
            typed = datetime.fromisoformat(text)
            return (
                text
                if typed.tzinfo or text.isdecimal()
                else rfc3339(to_micros(typed.replace(tzinfo=self.zone)))
            )
        except ValueError, OverflowError, OSError:
            # The operation reads it, or says what is wrong with it.
            return text or None

    def number(self, name: str) -> int:
        text = self.query.get(name, "0")
        if not text.isdecimal() or len(text) > 15:
            raise Invalid(f"{name} must be a whole number, not {quote(text)}.")
        return int(text)

    def choice(self, name: str, choices: Any) -> str:
        """One of `choices`, the first by default."""
        return self.query[name] if self.query.get(name) in choices else str(next(iter(choices)))

    def link(self, path: str, /, **query: Any) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "", 0)}
        return f"{self.root}{path}?{urlencode(given, safe=':/')}" if given else self.root + path

    def here(self, /, **changes: Any) -> str:
        return self.link(self.path, **self.query | changes)

    def agent_link(self, agent_id: str, **query: Any) -> str:
        """It stays in the same moment, unless told otherwise."""
        return self.link(f"/agents/{agent_id}", **{"at": self.query.get("at")} | query)

    def local(self, time: str | int, form: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
        moment = to_datetime(time) if isinstance(time, int) else datetime.fromisoformat(time)
        return moment.astimezone(self.zone).strftime(form)

    def lasting(self, since: str) -> str:
        return duration(max(1, (self.now - from_rfc3339(since)) // SECOND))

    def ago(self, time: str) -> Markup:
        seconds = (self.now - from_rfc3339(time)) // SECOND
        span = " ".join(duration(abs(seconds)).split()[:2])
        words = "now" if abs(seconds) < 5 else f"{span} ago" if seconds > 0 else f"in {span}"
        return Markup('<time datetime="{}" title="{}">{}</time>').format(
            time, self.local(time), words
        )
