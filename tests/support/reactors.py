"""The reactors that depend on time, stepped by hand on the tests' clock."""

from mcpolly.handlers.alerts.firing import Firing
from mcpolly.handlers.alerts.history import list_alerts
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST, ITSELF
from mcpolly.handlers.silence import Patience, Uptime, Watch

USUAL = Patience(silent_after_seconds=600, stop_timeout_seconds=300)


def start_background_work(recorder):
    """Without the reactors, and without waiting for the lead."""
    for work in recorder.background_work().values():
        recorder.start(work())


class Reactors:
    def __init__(self, recorder, clock, patience=USUAL):
        self.recorder, self.clock, self.patience = recorder, clock, patience
        self.context = Context(recorder, ITSELF)

    async def restart(self):
        """Lose all that they had in memory, as a killed server does."""
        uptime = Uptime(self.clock)
        self.watch = Watch(self.context, self.patience, uptime)
        self.firing = Firing(self.context, uptime)
        await self.firing.resume()

    async def wait(self, seconds=0):
        """Let time pass with the server up."""
        while True:
            await self.watch.look()
            await self.firing.step()
            if seconds <= 0:
                return
            self.clock.advance(min(seconds, 10))
            seconds -= 10

    async def history(self, **query):
        """Oldest first."""
        await self.wait()
        found = await list_alerts(self.recorder, HOST, {"limit": 1000, **query})
        return [it.model_dump() for it in reversed(found)]

    async def fired(self, field="message", **query):
        history = await self.history(**query)
        return [it[field] for it in history if it["delivery_status"] != "suppressed"]
