"""A stand-in for systemctl. It runs the unit's command with its settings, and no sandbox."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["MCPOLLY_UNIT_DIR"])
PID = FOLDER / "pid"


def assignments(path):
    lines = Path(path).read_text().splitlines()
    return dict(it.split("=", 1) for it in lines if "=" in it and it[0] != "#")


def active():
    try:
        return bool(Path("/proc", PID.read_text(), "cmdline").read_bytes())
    except OSError:
        return False


with (FOLDER / "calls").open("a") as calls:
    print(*sys.argv[1:], file=calls)
match sys.argv[1:]:
    case ["show", "--property=Version"]:
        print("Version=252")
    case ["show", "--property=ActiveState", "--value", "mcpolly"]:
        print("active" if active() else "inactive")
    case ["start", "mcpolly"]:
        unit = assignments(FOLDER / "mcpolly.service")
        server = subprocess.Popen(
            unit["ExecStart"].split(),
            cwd=unit["WorkingDirectory"],
            env=os.environ | assignments(unit["EnvironmentFile"]),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        PID.write_text(str(server.pid))
    case ["stop", "mcpolly"]:
        if active():
            os.kill(int(PID.read_text()), signal.SIGTERM)
        while active():
            time.sleep(0.02)
    case ["daemon-reload"] | ["enable" | "reset-failed", "mcpolly"]:
        pass
    case _:
        sys.exit("The stand-in does not know this command.")
