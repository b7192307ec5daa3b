import asyncio

import pytest
from tenacity import wait_fixed

from mcpolly.handlers.alerts import lane
from mcpolly.handlers.reactors import start_reactors
from tests.support.reactors import USUAL


@pytest.fixture
async def sending(recorder, api, monkeypatch):
    """Runs the reactors, with short back-offs. Await it for the history once none is pending."""
    monkeypatch.setattr(lane, "BACK_OFF", wait_fixed(0.02))
    start_reactors(recorder, USUAL, "https://polly.example/at")

    async def settled(count=1):
        async with asyncio.timeout(30):
            while True:
                history = await api.get("/alerts/history", limit=1000)
                if sum(it["delivery_status"] != "pending" for it in history) >= count:
                    return history[::-1]
                await asyncio.sleep(0.02)

    return settled
