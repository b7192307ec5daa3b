import asyncio
import socket

import pytest


@pytest.fixture
async def open_request(api, client):
    """Send a request's head over a new connection, and return its reader and writer."""
    writers = []

    async def send_head(request_line, *headers):
        connection = socket.socket()
        # A client that stops reading then stalls the server after little data.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        connection.connect((client.host, client.port))
        reader, writer = await asyncio.open_connection(sock=connection)
        writers.append(writer)
        lines = (f"{request_line} HTTP/1.1", "Host: x", f"X-API-Key: {api.key}", *headers, "", "")
        writer.write("\r\n".join(lines).encode())
        return reader, writer

    yield send_head
    for writer in writers:
        writer.transport.abort()
