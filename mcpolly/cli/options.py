"""Options that several commands share, and the step from click into the event loop."""

import functools
import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import click

OVERRIDES = "mcpolly.overrides"


def _setting[F: Callable[..., Any]](flag: str, variable: str, **details: Any) -> Callable[[F], F]:
    """An option that stands in for a variable, before or after the command's name."""

    def keep(context: click.Context, _: click.Parameter, value: object) -> None:
        if value is not None:
            context.meta.setdefault(OVERRIDES, {})[variable] = value

    return click.option(flag, expose_value=False, callback=keep, **details)


def database[F: Callable[..., Any]](command: F) -> F:
    text = "A SQLite file or a PostgreSQL URL. [default: mcpolly.db]"
    return _setting("--database", "MCPOLLY_DATABASE_URL", metavar="PATH", help=text)(command)


def listening[F: Callable[..., Any]](command: F) -> F:
    _setting("--host", "MCPOLLY_BIND", metavar="ADDRESS", help="[default: 127.0.0.1]")(command)
    return _setting("--port", "PORT", type=int, metavar="N", help="[default: 3000]")(command)


def as_json[F: Callable[..., Any]](command: F) -> F:
    return click.option("--json", "json", is_flag=True, help="Print JSON.")(command)


def signed_with[F: Callable[..., Any]](what: str) -> Callable[[F], F]:
    text = f"The key that {what} must be signed with."
    return click.option("--public-key", type=_public_key, metavar="HEX", help=text)


def _public_key(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", key := text.strip().lower()):
        raise click.BadParameter(f"a public key has 64 hex digits, and this is {text[:80]!r}.")
    return key


def local_end(text: str) -> datetime:
    """A date alone takes in its whole day."""
    with suppress(ValueError):
        text = f"{date.fromisoformat(text)}T23:59:59.999999"
    return local_time(text)


def local_time(text: str) -> datetime:
    """A time of day alone is the last time that it came round."""
    try:
        if ":" not in text[:3]:
            return datetime.fromisoformat(text).astimezone()
        now, of_day = (
            datetime.now().astimezone(),
            time.fromisoformat(f"0{text}" if text[1:2] == ":" else text),
        )
        today, yesterday = (
            datetime.combine(now.date() - timedelta(back), of_day).astimezone() for back in (0, 1)
        )
        return today if today <= now else yesterday
    except ValueError, OverflowError:
        raise click.BadParameter(f"{text!r} is not a time like 2027-01-02T03:12.") from None


def on_host(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Run an async command, whose first argument is the `Host`."""

    @database
    @functools.wraps(command)
    def run(**options: Any) -> None:
        from mcpolly.cli.host import run_on_host

        run_on_host(command, click.get_current_context().meta.get(OVERRIDES, {}), options)

    return run
