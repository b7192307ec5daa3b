import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpolly.events.log import open_log
from mcpolly.events.refusals import Unavailable
from tests.support.sql import run_sql

pytestmark = pytest.mark.sqlite


async def opens(path, create=True):
    async with open_log(path, create=create) as log:
        return log.id


async def refusal(path, create=True):
    before = path.read_bytes() if path.is_file() else None
    with pytest.raises(Unavailable) as caught:
        await opens(path, create)
    assert (path.read_bytes() if path.is_file() else None) == before
    return str(caught.value)


async def test_a_missing_database_is_not_created_unasked(database):
    assert "no database at" in await refusal(database, create=False)


async def test_a_missing_folder_or_a_folder_itself_is_named(tmp_path):
    assert "does not exist" in await refusal(tmp_path / "absent" / "x.db")
    assert "is a folder" in await refusal(tmp_path)


async def test_other_files_are_left_untouched(database):
    database.write_text("These are my notes, not a database.\n" * 50)
    assert "not a SQLite database" in await refusal(database)

    database.unlink()
    run_sql(database, "CREATE TABLE invoices (id)")
    assert "another application's" in await refusal(database)


@pytest.mark.parametrize("create", [True, False])
async def test_zero_byte_file_is_rejected_and_left_unchanged(database, create):
    database.touch()

    assert "0 bytes" in await refusal(database, create)


def test_concurrent_creators_open_one_log(database):
    with ThreadPoolExecutor(4) as threads:
        log_ids = set(threads.map(lambda _: asyncio.run(opens(database)), range(4)))

    assert len(log_ids) == 1


async def test_a_file_from_a_newer_release_is_left_untouched(database):
    await opens(database)
    run_sql(database, "UPDATE log SET format = 99")

    assert "newer MCPolly" in await refusal(database)


async def test_a_read_only_database_is_named(database, monkeypatch):
    await opens(database)
    database.chmod(0o400)
    # Root may write anything, so the answer that any other user gets is supplied.
    monkeypatch.setattr(os, "access", lambda path, mode: bool(path.stat().st_mode & 0o200))
    assert "read-only" in await refusal(database)
