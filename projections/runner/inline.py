"""Inline projections: folded as each event is appended, and committed with it."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from mcpolly.events.database import Sql, Transaction, marks
from mcpolly.events.event import Event, Recorded
from mcpolly.events.refusals import Unavailable
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.projections.projection import Projection
from mcpolly.projections.runner.generations import live
from mcpolly.projections.runner.workspace import Workspace


async def outdated(sql: Sql, projections: Sequence[Projection[Any]]) -> list[Projection[Any]]:
    """The inline projections that are missing, of another version, or behind the log."""
    rows = await sql.fetch(
        "SELECT projection, version FROM generations WHERE state = 'live' "
        "AND position = (SELECT coalesce(max(position), 0) FROM events)"
    )
    return [it for it in projections if it.inline and (it.name, it.version) not in rows]


class _Workspaces(dict[Projection[Any], Workspace[Any]]):
    def __missing__(self, projection: Projection[Any]) -> Workspace[Any]:
        raise Unavailable(
            f"Another version of MCPolly has changed the {projection.name} projection in this "
            "database. Restart, with one version for the server and the command line."
        )


class Inline:
    """Used only by the writer and its jobs."""

    def __init__(self, projections: Sequence[Projection[Any]]) -> None:
        self._projections = projections
        self._workspaces = _Workspaces()
        self._interested = defaultdict[type[Event], list[Projection[Any]]](list)
        for projection in projections:
            for event in projection.events if projection.inline else ():
                self._interested[event].append(projection)

    async def reload(self, sql: Transaction) -> None:
        generations, unusable = await live(sql), await outdated(sql, self._projections)
        self._workspaces = _Workspaces(
            (it, Workspace(it, generations[it.name]))
            for it in self._projections
            if it.inline and it not in unusable
        )

    async def refresh(self, sql: Transaction, foreign: Sequence[Recorded]) -> None:
        """Read again only the rows that another process has changed."""
        current = await sql.fetch(
            "SELECT projection, number FROM generations WHERE state = 'live' AND position = ?",
            foreign[-1].position if foreign else -1,
        )
        # An erasure changes rows that are not its events' subjects.
        if any(it.stream == LOG_STREAM for it in foreign) or not set(current).issuperset(
            (it.name, workspace.generation.number) for it, workspace in self._workspaces.items()
        ):
            await self.reload(sql)
            return
        changed = defaultdict[Projection[Any], set[Hashable]](set)
        for record in foreign:
            for projection in self._interested[type(record.event)]:
                changed[projection].add(projection.subject(record))
        for projection, keys in changed.items():
            if workspace := self._workspaces.get(projection):
                await workspace.reload(sql, keys)

    async def apply(self, sql: Transaction, record: Recorded) -> None:
        for projection in self._interested[type(record.event)]:
            workspace = self._workspaces[projection]
            if (key := projection.subject(record)) is not None:
                if projection.state and key not in workspace.cache:
                    await workspace.load(sql, (key,))
                if projection.has_slow_fold:
                    await asyncio.to_thread(workspace.apply, key, record)
                else:
                    workspace.apply(key, record)

    def save(self, sql: Transaction, head: int) -> None:
        for workspace in self._workspaces.values():
            workspace.save(sql)
        names = [projection.name for projection in self._workspaces]
        sql.execute(
            "UPDATE generations SET position = ? "
            f"WHERE state = 'live' AND projection IN ({marks(len(names))})",
            head,
            *names,
        )

    async def get[R](self, sql: Transaction, projection: Projection[R], key: Hashable) -> R | None:
        """A state row at the head. Later events of this batch change it in place."""
        workspace: Workspace[R] = self._workspaces[projection]
        if key not in workspace.cache:
            await workspace.load(sql, (key,))
        return workspace.cache[key]

    async def preload(
        self, sql: Transaction, projection: Projection[Any], keys: Iterable[Hashable]
    ) -> None:
        """Fetch many state rows in one query, ahead of `get`."""
        await self._workspaces[projection].load(sql, keys)

    def expose(self, sql: Transaction, projection: Projection[Any]) -> None:
        """Let this transaction's queries see what the batch has done to a projection so far."""
        self._workspaces[projection].save(sql)
