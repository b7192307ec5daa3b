"""Accept connections, and bound what each one buffers before its request is admitted."""

import asyncio

from aiohttp import web

# The event loop would read 256 KB from every ready connection before any handler can reject one.
_MIN_READ_BYTES, _MAX_READ_BYTES = 8 * 1024, 256 * 1024
_TOTAL_READ_BYTES = 8 * 1024 * 1024
# aiohttp pauses a connection that has buffered over twice this, and so after one full read.
BODY_BUFFER_BYTES = 3 * 1024


class BoundedReadSite(web.TCPSite):
    """A listening socket whose connections read less at a time, the more of them are open."""

    async def start(self) -> None:
        """Start listening."""
        await web.BaseSite.start(self)
        create_handler, buffer = self._runner.server, _ReadBuffer()
        assert create_handler is not None
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _BoundedReadProtocol(create_handler(), buffer),
            self._host,
            self._port,
            backlog=self._backlog,
        )


class _ReadBuffer:
    """All connections share it, because its data is copied right after each read."""

    def __init__(self) -> None:
        self.data = memoryview(bytearray(_MAX_READ_BYTES))
        self.connection_count = 0


class _BoundedReadProtocol(asyncio.BufferedProtocol):
    """Chooses the size of each read, and forwards everything to `handler`."""

    def __init__(self, handler: asyncio.Protocol, buffer: _ReadBuffer) -> None:
        self._handler = handler
        self._buffer = buffer

    def get_buffer(self, sizehint: int) -> memoryview:
        read_size = max(_MIN_READ_BYTES, _TOTAL_READ_BYTES // self._buffer.connection_count)
        return self._buffer.data[:read_size]

    def buffer_updated(self, nbytes: int) -> None:
        self._handler.data_received(self._buffer.data[:nbytes].tobytes())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._buffer.connection_count += 1
        self._handler.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._buffer.connection_count -= 1
        self._handler.connection_lost(exc)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()
