"""The streams that tell clients of both eras when the tools change."""

import pytest
from mcp_types.methods import parse_server_notification

from tests.support.api import Api
from tests.web.mcp.wire import Wire, next_message

CHANGED = "notifications/tools/list_changed"

pytestmark = pytest.mark.timeout(60)


async def test_every_listener_hears_each_change(wire, change_tools):
    streams = [await wire.listen(), await wire.listen()]

    for _ in range(2):
        await change_tools()
        for stream in streams:
            message = await next_message(stream)
            assert message["method"] == CHANGED
            parse_server_notification(CHANGED, wire.version, message.get("params"))


async def test_a_revoked_key_loses_its_stream_and_others_keep_theirs(api, wire, change_tools):
    issued = await api.post("/keys", 201)
    lost = await Wire(Api(api.client, issued["key"]), wire.version).listen()
    kept = await wire.listen()

    await api.delete(f"/keys/{issued['id']}", 204)

    assert await next_message(lost) is None
    await change_tools()
    assert (await next_message(kept))["method"] == CHANGED


async def test_streams_end_when_the_server_closes(wire):
    stream = await wire.listen()

    await wire.client.app.shutdown()

    assert await next_message(stream) is None
