"""Decide how long a rule's earlier alerts suppress a signal from the same agent."""

from mcpolly.events.agents import FAILED, FINISHED
from mcpolly.events.times import MINUTE
from mcpolly.handlers.alerts.conditions import RANKS, Signal, has_cooldown_per_error
from mcpolly.handlers.alerts.memory import ErrorAlert, Pair
from mcpolly.projections.pauses import Pause

# For each rule and agent. Beyond it the oldest is evicted, so its error may be sent again early.
MAX_FINGERPRINT_COUNT = 1000

_END_STATES = (*FAILED, *FINISHED)
_ERROR_STATES = (*FAILED, "warning")
# An offline rule delays its alert instead, and a new error group is never a repeat.
_CONDITIONS_WITHOUT_COOLDOWN = ("agent_offline", "new_error_group")


def compute_cooldown_end(pair: Pair, signal: Signal, time: int) -> int:
    """Return the end of the cooldown that applies to `signal` at `time`, or 0 if none applies."""
    rule = pair.rule.saved
    # A budget fires only once, and a loop that begins again must be stopped again.
    if signal.spent is not None or (rule.stops and rule.threshold):
        return 0
    if rule.meaning in _CONDITIONS_WITHOUT_COOLDOWN:
        return 0
    last_alert: Pause | ErrorAlert | None = pair.pause
    is_state_change = signal.state != pair.pause.state
    if signal.fingerprint and has_cooldown_per_error(rule):
        last_alert = pair.error_alerts.get(signal.fingerprint)
        # Errors that alternate also alternate the state, without the agent having recovered.
        if last_alert and last_alert.state == signal.state and pair.pause.state in _ERROR_STATES:
            is_state_change = False
    # An alert in the future is from before the clock was set back.
    if last_alert is None or last_alert.fired_at > time:
        return 0
    if RANKS[signal.severity] > RANKS[last_alert.severity]:
        return 0
    if is_state_change and signal.state in _END_STATES and rule.condition == "any_status":
        return 0
    return last_alert.fired_at + rule.silence_minutes * MINUTE


def start_error_cooldown(pair: Pair, signal: Signal, fired_at: int) -> None:
    """Record an alert under `signal.fingerprint`, if any, and evict expired or excess entries."""
    rule = pair.rule.saved
    if not (signal.fingerprint and has_cooldown_per_error(rule)):
        return
    alerts = pair.error_alerts
    # Reinsertion keeps the dictionary ordered by the time of firing.
    alerts.pop(signal.fingerprint, None)
    alerts[signal.fingerprint] = ErrorAlert(fired_at, signal.severity, signal.state)
    expiry_time = fired_at - rule.silence_minutes * MINUTE
    while True:
        fingerprint, oldest_alert = next(iter(alerts.items()))
        if len(alerts) <= MAX_FINGERPRINT_COUNT and oldest_alert.fired_at > expiry_time:
            return
        del alerts[fingerprint]
