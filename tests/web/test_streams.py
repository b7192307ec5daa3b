import asyncio

from mcpolly.web.site import SITE


async def test_a_reader_that_stops_reading_costs_bounded_memory_and_holds_up_nobody(api, client):
    error = {"agent_id": await api.register(), "message": "x", "stack_trace": "line\n" * 50_000}
    reader, writer = await asyncio.open_connection(client.host, client.port)
    head = f"GET /api/v1/events/stream?after=0 HTTP/1.1\r\nHost: x\r\nX-API-Key: {api.key}\r\n\r\n"
    writer.write(head.encode())
    await reader.readuntil(b"agent.registered")

    for _ in range(4):
        await api.post("/batch", items=[{"tool": "post_error", "arguments": error}] * 30)

    [request] = client.app[SITE].streams.values()
    async with asyncio.timeout(20):
        while not request.protocol.writing_paused:
            await asyncio.sleep(0.01)
    # 36 MB are owed to it.
    assert request.transport.get_write_buffer_size() < 1024 * 1024
    writer.transport.abort()
