"""A short run of what `make soak` does at length."""

import sys

import pytest

from tests.support.soak import Soak

pytestmark = pytest.mark.system


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
async def test_no_fault_loses_or_doubles_a_report_or_an_alert(home, receiver):
    soak = Soak(home, receiver, pause=0.1, env={"MCPOLLY_EMBEDDING_MODEL": "none"})

    async with soak.running():
        for fault in (soak.jump_clock, soak.fill_disk, soak.kill):
            with soak.stalled_readers():
                await fault()
                await soak.after(400)

    soak.check()
