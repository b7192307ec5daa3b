"""A program that checks an Apprise URL, and sends a message to it if given one."""

import json
import os
import socket
import sys
from enum import IntEnum
from typing import Any

from mcpolly.handlers.alerts.addresses import is_off_limits

_RAW_HTTP = ("NotifyJSON", "NotifyXML", "NotifyForm")


class Verdict(IntEnum):
    """The exit status. Any other is a failure to send."""

    DONE = 0
    UNKNOWN = 10
    RAW = 11
    OFF_LIMITS = 12


def _check_connections(event: str, arguments: tuple[Any, ...]) -> None:
    """Many services take any host, so each connection is checked as a webhook's is."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        found = socket.getaddrinfo(arguments[1][0], None)
        if any(is_off_limits(str(it[4][0])) for it in found):
            os._exit(Verdict.OFF_LIMITS)


def main() -> int:
    import apprise

    job = json.load(sys.stdin.buffer)
    sys.addaudithook(_check_connections)
    service = apprise.Apprise.instantiate(job.pop("url"))
    if service is None:
        return Verdict.UNKNOWN
    if type(service).__name__ in _RAW_HTTP:
        return Verdict.RAW
    if is_off_limits(service.host or ""):
        return Verdict.OFF_LIMITS
    service.redirects = False
    return int(bool(job) and not apprise.Apprise(service).notify(**job, body_format="text"))


if __name__ == "__main__":
    sys.exit(main())
