import signal
import socket
import sys
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest

from tests.benchmarks.bench import memory_mib
from tests.support.processes import Home


@pytest.fixture
def server(tmp_path):
    home = Home(tmp_path)
    yield home.serve(env={"MCPOLLY_EMBEDDING_MODEL": "none"})
    home.close()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_400_simultaneous_rejected_uploads_take_under_30_mib(server):
    request = b"POST /api/v1/status HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n"
    initial_mib = memory_mib(server.process.pid, "VmHWM")

    with ExitStack() as stack:
        connections = []
        for _ in range(400):
            client = HTTPConnection("127.0.0.1", server.port)
            client.request("GET", "/health")
            client.getresponse().read()
            connections.append(stack.enter_context(client.sock))
        # Every connection is then readable in the same iteration of the event loop.
        server.process.send_signal(signal.SIGSTOP)
        for connection in connections:
            connection.send(request.ljust(300_000), socket.MSG_DONTWAIT)
        server.process.send_signal(signal.SIGCONT)
        status_lines = {connection.recv(12) for connection in connections}

    assert status_lines == {b"HTTP/1.1 401"}
    assert memory_mib(server.process.pid, "VmHWM") - initial_mib < 30
