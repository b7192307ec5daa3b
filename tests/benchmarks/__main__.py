"""`python -m tests.benchmarks [GROUP…]` prints a Markdown table. It needs Linux."""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    alerts,
    assistant,
    capture,
    dashboard,
    doors,
    ingest,
    knowledge,
    postgres,
    skills,
    upkeep,
)
from tests.benchmarks.bench import Bench

# Those that write to the large log come last.
GROUPS = {
    it.__name__: it
    for it in (
        *(ingest.ingest, ingest.disk, capture.capture, knowledge.knowledge),
        *(skills.skills, assistant.assistant, upkeep.start, upkeep.replay),
        *(
            dashboard.pages,
            postgres.postgres,
            doors.doors,
            dashboard.live,
            alerts.alerts,
            upkeep.during,
        ),
    )
}

if unknown := set(sys.argv[1:]) - GROUPS.keys():
    sys.exit(f"There is no group {', '.join(unknown)}. Choose from {', '.join(GROUPS)}.")
if missing := [it for it in ("wrk", "curl", "chromium", "pg_ctl") if not shutil.which(it)]:
    sys.exit(f"Install {' and '.join(missing)} first.")

print("| Work | Measured | Target | |\n|---|---|---|---|")
# Not in /tmp, which is often in memory, where an fsync costs nothing.
with tempfile.TemporaryDirectory(dir=sys.prefix) as folder:
    bench = Bench(Path(folder))
    for name, group in GROUPS.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            group(bench)
