"""Reactors: what a server does of its own accord, and records as events. No replay runs them."""

from functools import partial

from mcpolly.handlers.alerts.firing import Firing
from mcpolly.handlers.alerts.outbox import Outbox
from mcpolly.handlers.assistant.presence import end_abandoned_turns
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import ITSELF
from mcpolly.handlers.leading import Duties, lead
from mcpolly.handlers.persistence import keep_trying
from mcpolly.handlers.recorder import Recorder
from mcpolly.handlers.retention_reactor import run_erasure_loop
from mcpolly.handlers.silence import Patience, Uptime, Watch


def start_reactors(
    recorder: Recorder, patience: Patience, address: str, retention_days: int | None = None
) -> None:
    """With the background projections, whenever this server has the lead.

    `address` is where people reach it, for the links in alerts.
    """

    def duties() -> Duties:
        context, uptime = Context(recorder, ITSELF), Uptime(recorder.clock)
        # Each keeps nothing that the log does not, so after a fault it starts afresh.
        return {
            "silence": lambda: Watch(context, patience, uptime).run(),
            "alerts": lambda: Firing(context, uptime).run(),
            "outbox": lambda: Outbox(context, address).run(),
            "erasure": lambda: run_erasure_loop(context, retention_days),
            "abandoned turns": lambda: end_abandoned_turns(context),
            **recorder.background_work(),
        }

    recorder.start(keep_trying("leading", partial(lead, recorder, duties)))
