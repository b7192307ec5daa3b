"""The command line's door: it opens the database itself, and acts as an admin."""

import asyncio
import gc
import io
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from mcpolly.events.log import Progress, holds_a_log, unwatched
from mcpolly.events.places import Place, path_of
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Refusal, Unavailable, WrongArguments
from mcpolly.events.sqlite.backups import backups_of, folder_of
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.recorder import Recorder, open_recorder
from mcpolly.logs import set_up_logging
from mcpolly.served_database import warn_if_server_uses_other_database
from mcpolly.settings import Settings, read_settings

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop


@dataclass
class Host:
    settings: Settings
    _stack: AsyncExitStack
    _recorder: Recorder | None = None

    def resolve_database(self) -> Place:
        """Return the database's location, and warn if the default is not the server's database."""
        location = self.settings.place()
        if isinstance(location, Path) and not self.settings.database:
            warn_if_server_uses_other_database(location)
        return location

    async def open(self, *, create: bool = False, upgrade: bool = False) -> Recorder:
        if self._recorder is None:
            place, embedder = self.resolve_database(), self.settings.embedder()
            if create:
                await _refuse_to_start_again(place)
            opening = open_recorder(
                place,
                create=create,
                upgrade=upgrade,
                embedder=embedder,
                skills=self.settings.skill_policy(),
            )
            self._recorder = await self._stack.enter_async_context(opening)
        return self._recorder

    async def call[T](
        self, operation: Operation[T], progress: Progress = unwatched, **given: Any
    ) -> T:
        return await operation(await self.open(), HOST, given, progress)


async def _refuse_to_start_again(place: Place) -> None:
    """A service whose database is lost must not carry on with an empty log."""
    path = path_of(place)
    if backups_of(path) and not await holds_a_log(place):
        raise Unavailable(
            f"There is no log at {place}, but {folder_of(path)} has backups. If the log was "
            "moved, set MCPOLLY_DATABASE_URL. If it was lost, run `mcpolly restore`. To begin a "
            "new one, move that folder away."
        )


def run_on_host(
    command: Callable[..., Coroutine[Any, Any, None]],
    overrides: dict[str, Any],
    options: dict[str, Any],
) -> None:
    async def run(settings: Settings) -> None:
        async with AsyncExitStack() as stack:
            await command(Host(settings, stack), **options)

    # What has been imported stays, so neither a collection nor the exit need look at it.
    gc.freeze()
    # SQLite's threads need the GIL for an instant between statements. At the default 5 ms they
    # get it only when the loop is idle, and the two never work at the same time.
    sys.setswitchinterval(50e-6)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        settings = read_settings(**overrides)
        set_up_logging(settings.log_level)
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(run(settings))
    except BrokenPipeError:
        # As after `mcpolly tail | head`. Click ends quietly.
        raise
    except WrongArguments as problem:
        raise click.UsageError(str(problem)) from None
    except NotVerified as failure:
        raise click.ClickException(f"Not verified. {failure}") from None
    except (Refusal, OSError) as problem:
        raise click.ClickException(str(problem)) from None
