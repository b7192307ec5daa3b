import asyncio


async def next_position(reply):
    return int((await reply.content.readuntil(b"\n\n")).split()[1])


async def test_a_burst_of_events_is_a_few_messages_ending_at_the_head(api):
    agent = await api.register()
    async with api.client.get("/live", headers=api.headers) as reply:
        heard = [await next_position(reply)]
        await asyncio.gather(*(api.status(agent) for _ in range(90)))
        while heard[-1] < 92:
            heard.append(await next_position(reply))

    assert (heard[0], heard[-1]) == (2, 92)
    assert len(heard) < 45
