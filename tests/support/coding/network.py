"""A network with nothing in it but loopback."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def is_loopback_only():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@contextmanager
def loopback_only():
    """Move this thread, and the threads and processes that it starts, to a new Linux namespace.

    Servers started earlier are out of reach from there, so enter this first.
    """
    if sys.platform != "linux":
        pytest.skip("a network namespace needs Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip(f"a network namespace needs root: {os.strerror(ctypes.get_errno())}")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            if libc.setns(outside.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "could not return to the machine's network")
