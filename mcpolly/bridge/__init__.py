"""The `mcpolly_mcp` command: relay MCP from stdio to a server's `/mcp`, and outlive its outages.

Every client starts its own copy, so this imports neither the MCP SDK nor the rest of MCPolly.
"""

import argparse
import asyncio
import os
import re
import signal
import sys
from contextlib import suppress

import aiohttp
from yarl import URL

from mcpolly.bridge.relay import Bridge
from mcpolly.bridge.upstream import CONNECT_SECONDS, Upstream

_DEFAULT_URL = "http://localhost:3000"
_HELP = f"""\
Relay MCP between a client on stdio and a MCPolly server. An MCP client starts this command.

environment:
  MCPOLLY_URL        the server's address (default: {_DEFAULT_URL})
  MCPOLLY_API_KEY    a key from `mcpolly keys create` (required)"""


def _endpoint(address: str) -> URL:
    with suppress(ValueError):
        url = URL(address)
        # The resolver raises on a host that it cannot encode, so find that out now.
        if url.scheme in ("http", "https") and (url.raw_host or "").encode("idna"):
            prefix = url.raw_path.rstrip("/").removesuffix("/mcp")
            return url.with_path(f"{prefix}/mcp", encoded=True, keep_query=True)
    # The value is not shown, because it may hold a password or a misplaced key.
    sys.exit(f"mcpolly_mcp: MCPOLLY_URL is not an http or https address such as {_DEFAULT_URL}.")


async def _run(url: URL, key: str, seconds: float) -> None:
    # Each request gets a new connection. A kept one can die unnoticed, and sending again on another
    # could store a report twice.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True, limit=0),
        timeout=aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS),
    ) as session:
        await Bridge(Upstream(session, url, key)).run()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="mcpolly_mcp", description=_HELP, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=30,
        metavar="SECONDS",
        help="how long to wait for each answer (default: %(default)s)",
    )
    seconds = parser.parse_args().timeout
    if not 0 < seconds < float("inf"):
        parser.error(f"--timeout must be a number above 0, not {seconds:g}")
    url = _endpoint(os.environ.get("MCPOLLY_URL", "").strip() or _DEFAULT_URL)
    key = os.environ.get("MCPOLLY_API_KEY", "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        fault = "has characters that no key has" if key else "is not set"
        sys.exit(f"mcpolly_mcp: MCPOLLY_API_KEY {fault}. Make a key with `mcpolly keys create`.")
    # A KeyboardInterrupt would wait for the thread that is blocked on stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(_run(url, key, seconds))
