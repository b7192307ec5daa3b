"""Feed stored events to generations that are behind: the work of rebuilds and background runs."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from mcpolly.events.database import MissingTable, Sql, Transaction
from mcpolly.events.event import Recorded
from mcpolly.events.refusals import Conflict, Refusal
from mcpolly.events.replay import read_pages
from mcpolly.projections.projection import TextIndex
from mcpolly.projections.runner.generations import advance
from mcpolly.projections.runner.workspace import Workspace

# A save holds the write lock, so these bound how long callers wait.
_ROWS_PER_SAVE = 20_000
_EVENTS_PER_SAVE = 100_000
_INDEXED_TEXT_PER_SAVE = 300_000


class Stalled(Refusal):
    """A fold raised. It will do so again, since folds are pure, so the event is never skipped."""

    def __init__(self, projection: str, position: int, error: Exception) -> None:
        # The error's own message is left out: it may quote text, which must stay erasable.
        super().__init__(
            f"The {projection} projection fails at position {position} with {type(error).__name__}."
        )
        self.position = position


def _taken_over(projection: str) -> Conflict:
    return Conflict(
        f"Another process, or an erasure, took over the {projection} projection. Try again."
    )


class Replay:
    """Generations that stand at one position, and move on together so events are read once."""

    def __init__(self, workspaces: Sequence[Workspace[Any]]) -> None:
        self.workspaces = workspaces
        self.position = workspaces[0].generation.position
        self._types = {cls for it in workspaces for cls in it.projection.events}
        feeds = [table for it in workspaces for table in it.projection.feeds]
        self._indexes_text = any(isinstance(table, TextIndex) for table in feeds)
        self._with_text = {cls for it in workspaces for cls in it.projection.copies_text}

    async def fold(self, sql: Sql, through: int) -> None:
        """Fold in memory, up to a position or until there is enough to save. This needs no lock."""
        last, text_size = min(through, self.position + _EVENTS_PER_SAVE), 0
        reading = read_pages(sql, self.position, last, self._types, self._with_text)
        async with aclosing(reading) as pages:
            async for page in pages:
                await self._apply(sql, page.records())
                self.position = page.end
                text_size += page.text_size if self._indexes_text else 0
                if self._unsaved() >= _ROWS_PER_SAVE or text_size >= _INDEXED_TEXT_PER_SAVE:
                    return

    def _unsaved(self) -> int:
        return sum(workspace.unsaved for workspace in self.workspaces)

    async def _apply(self, sql: Sql, records: list[Recorded]) -> None:
        for workspace in self.workspaces:
            projection = workspace.projection
            wanted, subject = set(projection.events), projection.subject
            events = [it for it in records if type(it.event) in wanted]
            keys = list(map(subject, events))
            try:
                await workspace.load(sql, set(keys) - {None})
            except MissingTable:
                raise _taken_over(projection.name) from None
            apply = workspace.apply
            try:
                for key, record in zip(keys, events, strict=True):
                    if key is not None:
                        apply(key, record)
            except Exception as error:
                raise Stalled(projection.name, record.position, error) from error

    async def save(self, sql: Transaction, lease_until: int | None = None) -> None:
        """Write what has been folded, with its checkpoint."""
        for workspace in self.workspaces:
            generation = workspace.generation
            if not await advance(sql, generation, self.position, lease_until):
                raise _taken_over(generation.projection)
        for workspace in self.workspaces:
            workspace.generation.position = self.position
            workspace.save(sql)
        await sql.flush()
