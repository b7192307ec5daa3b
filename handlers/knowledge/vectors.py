"""Keep the vectors in step with the chunks, whenever the embedder is there."""

import asyncio
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from weakref import WeakValueDictionary

import structlog

from mcpolly.events.batch import Batch
from mcpolly.events.event import Event
from mcpolly.events.log import Log
from mcpolly.events.writer import Writer
from mcpolly.handlers.knowledge.embedders import PROBE, Away, Embedded, Embedder
from mcpolly.projections import vectors as stored
from mcpolly.projections.knowledge import (
    KNOWLEDGE,
    Chunk,
    Document,
    changed_since,
    chunk_ids,
    digest,
)
from mcpolly.projections.vectors import Progress, QueryVector

RETRY_SECONDS, SLOWEST_RETRY_SECONDS = 2.0, 30.0

_CHUNKS_A_COMMIT = 32
_DOCUMENTS_AT_ONCE = 200
# An index call, here or in another process, embeds its own document. This lets it.
_GATHER_SECONDS = 1.0
_NEWS = frozenset(KNOWLEDGE.events)


class _Refused(Away):
    """The embedder is there, and fails on particular texts."""


class Vectors:
    def __init__(self, log: Log, writer: Writer, embedder: Embedder) -> None:
        self.embedder = embedder
        self._log = log
        self._sql = log.database
        self._writer = writer
        self._filling = WeakValueDictionary[int, asyncio.Lock]()
        self._news = asyncio.Event()

    async def close(self) -> None:
        await self.embedder.close()

    async def progress(self) -> Progress:
        return await stored.progress_of(self._sql, self.embedder.name)

    async def of_query(self, text: str) -> QueryVector:
        embedded = await self.embedder.query(text)
        return QueryVector(await self._model_of(embedded), embedded.vectors[0])

    async def lacking(self, documents: Collection[Document]) -> dict[int, int]:
        """How many chunks of each have no vector yet."""
        progress = await self.progress()
        recent = [it.key for it in documents if it.changed_from > progress.position]
        return await stored.count_lacking(self._sql, progress.model, recent) if recent else {}

    async def lack(self, version: int) -> bool:
        model = (await self.progress()).model
        return bool(await stored.lacking_vectors(self._sql, model, chunk_ids(version), 1))

    async def are_pending(self) -> bool:
        return await stored.any_lacking(self._sql, await self.progress())

    async def fill(self, document: int, version: int) -> None:
        """Give each chunk of a version its vector. It ends early if the version is replaced."""
        async with self._filling.setdefault(document, asyncio.Lock()):
            model, (start, end) = (await self.progress()).model, chunk_ids(version)
            while chunks := await stored.lacking_vectors(
                self._sql, model, (start, end), _CHUNKS_A_COMMIT
            ):
                if (answering := await self._fill(model, chunks)) == model:
                    start = chunks[-1].id + 1
                else:
                    model, start = answering, chunk_ids(version)[0]
            if await self.lack(version):
                raise _Refused("The embedder fails on some of the chunks.")

    async def follow(self) -> None:
        """For a server: fill what nobody else has, and remove what is no longer used."""
        if not self.embedder.is_set:
            return
        self._log.listeners.append(self._on_commit)
        try:
            pause, cause = RETRY_SECONDS, None
            while True:
                self._news.clear()
                try:
                    await self.catch_up()
                except Away as problem:
                    if cause != (cause := str(problem)):
                        structlog.get_logger().warning("vectors are pending", cause=cause)
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, SLOWEST_RETRY_SECONDS)
                else:
                    pause, cause = RETRY_SECONDS, None
                    # Another process may find that the model has changed, which is no event.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), SLOWEST_RETRY_SECONDS)
                    await asyncio.sleep(_GATHER_SECONDS)
        finally:
            self._log.listeners.remove(self._on_commit)

    async def catch_up(self) -> None:
        """A chunk that the embedder fails on holds up no other, and is tried again next time."""
        refusal, passed = None, 0
        while True:
            before = await self.progress()
            after = max(before.position, passed)
            if not (documents := await changed_since(self._sql, after, _DOCUMENTS_AT_ONCE)):
                break
            for it in documents:
                try:
                    if it.version:
                        await self.fill(it.key, it.version)
                except _Refused as problem:
                    refusal, passed = problem, documents[-1].changed_from
                except Away:
                    await self._tidy(before, documents, filled=False)
                    raise
            # What is unused goes last, since another document may now have the same text.
            await self._tidy(before, documents, filled=not refusal)
            passed = passed and documents[-1].changed_from
        if refusal:
            raise refusal

    async def _tidy(self, before: Progress, documents: list[Document], *, filled: bool) -> None:
        async def step(batch: Batch) -> bool:
            for it in documents:
                if not await stored.drop_unused(batch.sql, before.model, it.key):
                    return False
            if not filled or await stored.progress_of(batch.sql, before.name) != before:
                return True
            if done := not before.model or await stored.drop_other_models(batch.sql, before):
                after = before._replace(position=documents[-1].changed_from)
                stored.save_progress(batch.sql, after)
            return done

        while not await self._writer.run(step, alone=True):
            pass

    async def _fill(self, model: int, chunks: Sequence[Chunk]) -> int:
        """Return the model that answered. If it is not the one expected, few of them are done."""
        known = await stored.cached(self._sql, model, {it.digest for it in chunks})
        wanted = list({it.digest: it.passage for it in chunks if it.digest not in known}.items())
        size = self.embedder.batch
        batches = [dict(wanted[start : start + size]) for start in range(0, len(wanted), size)]
        for batch in batches:
            try:
                embedded = await self.embedder.passages(list(batch.values()))
            except Away:
                # If this works, the fault lies in one of the texts.
                await self.embedder.passages([PROBE])
                batches += [dict([it]) for it in batch.items() if len(batch) > 1]
                continue
            fresh = dict(zip(batch, embedded.vectors, strict=True))
            if self._key(embedded) != model:
                model, known = await self._model_of(embedded), fresh
                break
            known |= fresh
        await self._keep(model, [it for it in chunks if it.digest in known], known)
        return model

    async def _keep(self, model: int, chunks: Sequence[Chunk], vectors: dict[int, bytes]) -> None:
        async def keep(batch: Batch) -> None:
            stored.keep_vectors(batch.sql, model, [(it, vectors[it.digest]) for it in chunks])

        await self._writer.run(keep)

    def _key(self, embedded: Embedded) -> int:
        return digest(f"{self.embedder.name} {embedded.edition}")

    async def _model_of(self, embedded: Embedded) -> int:
        """If it is another than before, every document must be embedded again."""
        fresh = Progress(self.embedder.name, self._key(embedded))

        async def start_again(batch: Batch) -> None:
            stored.save_progress(batch.sql, fresh)

        if (await self.progress()).model != fresh.model:
            await self._writer.run(start_again)
            self._news.set()
        return fresh.model

    def _on_commit(self, types: Set[type[Event]]) -> None:
        if types & _NEWS:
            self._news.set()
