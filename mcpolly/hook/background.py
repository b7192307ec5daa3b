"""Start a process that outlives the hook, for work that the hook has no time for."""

import json
import os
import sys


def start_background_process(module: str, arguments: list[object]) -> None:
    """Run `module` detached, with `arguments` as JSON on its standard input."""
    import subprocess

    # The client waits for the hook's pipes to close, so this shares none of them.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.sep,
        start_new_session=True,
    )
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(json.dumps(arguments).encode())
