import asyncio

import pytest

from mcpolly.events.database import MissingTable
from tests.support.sql import run_sql

COUNT_UP = """WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?)
    SELECT n FROM numbers"""

pytestmark = pytest.mark.sqlite


async def test_a_large_read_comes_back_whole(recorder):
    for count in (3, 50_000, 3):
        rows = await recorder.log.database.fetch(COUNT_UP, count)
        assert rows == [(n + 1,) for n in range(count)]


async def test_a_run_of_small_reads_lets_other_tasks_run(recorder):
    other = asyncio.create_task(asyncio.sleep(0))
    for _ in range(20_000):
        await recorder.log.database.fetch("SELECT 1")
    assert other.done()


async def test_a_read_that_was_cut_short_does_not_pin_the_wal(recorder):
    database = recorder.log.database
    await database.fetch(f"SELECT count(*) FROM generations, ({COUNT_UP})", 50_000)
    run_sql(database.path, "CREATE TABLE touched (n)")
    assert await database.clear_deleted()


async def test_a_small_read_that_fails_is_explained(recorder):
    with pytest.raises(MissingTable):
        await recorder.log.database.fetch("SELECT * FROM nothing_of_ours")
