"""`python -m tests.benchmarks.soak [MINUTES]`: all kinds of work at once, and then faults.

It fails if MCPolly's processes ever hold more than 512 MiB together. It needs Linux.
"""

import asyncio
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.processes import Home
from tests.support.receiver import Receiver
from tests.support.soak import Soak

CAP_MIB, PARTS, FAULT_ROUNDS = 512, 5, 5


def _mib(pid):
    """Pages that processes share are divided among them."""
    with suppress(OSError, TypeError):
        return (
            int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024
        )
    return 0


def _sizes(soak):
    pid = soak.server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    wal = Path(f"{soak.home.database}-wal").stat().st_size / 2**20
    return _mib(pid), sum(map(_mib, [pid, *children, *soak.commands])), wal


async def _steadily(soak, minutes):
    print(
        "| Minutes | Reports | Server, MiB | All processes, MiB | WAL, MiB |\n|---|---|---|---|---|"
    )
    highest = 0
    with soak.stalled_readers():
        for part in range(1, PARTS + 1):
            until, samples = time.monotonic() + minutes * 60 / PARTS, []
            while time.monotonic() < until:
                samples.append(_sizes(soak))
                await asyncio.sleep(0.25)
            peaks = list(map(max, zip(*samples, strict=True)))
            cells = (part * minutes / PARTS, soak.done["reports"], *peaks)
            print("| {:g} | {:,} | {:.0f} | {:.0f} | {:.0f} |".format(*cells), flush=True)
            highest = max(highest, peaks[1])
    return highest


async def main(minutes):
    with tempfile.TemporaryDirectory(dir=sys.prefix) as folder, Receiver() as receiver:
        home = Home(Path(folder))
        try:
            soak = Soak(home, receiver, pause=0.5)
            async with soak.running():
                highest = await _steadily(soak, minutes)
                for fault in (soak.kill, soak.fill_disk, soak.kill, soak.jump_clock) * FAULT_ROUNDS:
                    with soak.stalled_readers():
                        await fault()
                        await soak.after(400)
            soak.check()
        finally:
            home.close()
    print(f"Nothing was lost or doubled. Done: {dict(soak.done)}. Statuses: {dict(soak.statuses)}.")
    assert highest <= CAP_MIB, f"The processes held {highest:.0f} MiB."


asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 20))
