"""Knowledge: search at two sizes, and memory and writes while it embeds.

The documents are the source files of Python's standard library, which every machine has.
"""

import asyncio
import itertools
import random
import re
import signal
import sysconfig
import time
from pathlib import Path
from urllib.parse import quote

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.knowledge.embedders import Embedded, Embedder
from mcpolly.handlers.knowledge.embedders.model_files import DEFAULT_MODEL, find
from mcpolly.handlers.knowledge.indexing import index_document
from mcpolly.handlers.recorder import open_recorder
from tests.benchmarks import load
from tests.benchmarks.bench import memory_mib, row, seconds
from tests.benchmarks.reader import Reader, p95
from tests.support.sql import run_sql


def _documents():
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    random.Random(5).shuffle(paths)
    texts = (it.read_text(errors="ignore") for it in paths if "site-packages" not in it.parts)
    texts = [it for it in texts if 500 < len(it) < 500_000 and it.isascii()]
    for number, text in enumerate(itertools.cycle(texts)):
        # Comments are not headings. Each round through the files differs from the last.
        content = text.replace("#", "//").replace("self", f"self{number // len(texts)}")
        yield {"source_type": f"type{number % 3}", "source_name": str(number), "content": content}


def _questions():
    text = "".join(it["content"] for it in itertools.islice(_documents(), 100))
    return random.Random(6).sample(re.findall(r'"""([A-Z][\w ,]{30,100})\.', text), 100)


class _Recycling(Embedder):
    """Passes for the real model, and hands out its vectors in turn, to fill a database quickly."""

    name, batch = DEFAULT_MODEL, 32

    def __init__(self, vectors):
        super().__init__()
        self._vectors, self._edition = itertools.cycle(vectors), find(DEFAULT_MODEL).checksum

    async def _embed(self, texts):
        return Embedded(self._edition, [next(self._vectors) for _ in texts])


async def _pad(path, documents, chunks):
    embedder = _Recycling([it for (it,) in run_sql(path, "SELECT vector FROM embeddings")])
    async with open_recorder(path, embedder=embedder) as recorder:
        while chunks > 0:
            chunks -= (await index_document(recorder, HOST, next(documents))).chunks_indexed
        await recorder.vectors.catch_up()


def _search(reader, size, goal=None):
    paths = [f"/api/v1/embeddings/search?q={quote(it)}" for it in _questions()]
    assert b'"hybrid"' in reader.open(paths[0]).read()
    worst = max(
        p95([seconds(lambda it=it + scope: reader.open(it).read()) for it in paths])
        for scope in ("", "&source_type=type1")
    )
    target = (f"≤ {goal} ms", worst <= goal) if goal else ()
    row(f"Knowledge search, {size}", f"p95 {worst:.0f} ms", *target)


def _memory(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(memory_mib(it, "VmHWM") for it in (pid, *children))


def knowledge(bench):
    sample, documents = bench.sample("knowledge", 200), _documents()
    with sample.serving() as server:
        reader, chunks, started = Reader(server, sample.key), 0, time.monotonic()
        while chunks < 5000:
            chunks += reader.call("/embeddings/index", **next(documents))["chunks_indexed"]
        row("Indexing", f"{chunks / (time.monotonic() - started):.0f} chunks a second")
        _search(reader, "5,000 chunks", 25)
    asyncio.run(_pad(sample.home.database, documents, 50_000 - chunks))
    with bench.moved(sample) as (moved, _), moved.serving() as server:
        _search(Reader(server, sample.key), "50,000 chunks, on PostgreSQL", 80)
    with sample.serving() as server:
        reader = Reader(server, sample.key)
        _search(reader, "50,000 chunks", 80)
        writes = load.start(
            bench.folder, server.url, sample.key, load.over_mcp(sample.agents), 64, 60
        )
        try:
            for version in ("old", "new"):
                text = "".join(it["content"] for it in itertools.islice(documents, 400))
                large = {"source_type": "large", "source_name": "large", "wait_seconds": 10}
                reader.call("/embeddings/index", content=(version + text)[:5_000_000], **large)
        finally:
            writes.send_signal(signal.SIGINT)
        it, memory = load.finish(writes), _memory(server.process.pid)
        row(
            "Writes while 5 MB is indexed, then replaced",
            f"{it.rate:,.0f} a second, {it.failed} failed, p99 {it.p99_ms:.0f} ms",
            "none fails, p99 ≤ 250 ms",
            it.failed == 0 and it.p99_ms <= 250,
        )
        row("Memory then, peaks of server and worker", f"{memory:.0f} MiB", "≤ 350", memory <= 350)
        _search(reader, "50,000 chunks, while embedding")
