"""`mcpolly hook`: pass one event of a coding client to the server, and print the reply.

The client waits for it, so it imports only the standard library unless it must spool, waits for
the server for less than a second, and exits with 0. Whatever can hang runs in a thread, which is
abandoned at its deadline.
"""

import gc
import json
import os
from collections.abc import Callable
from importlib import import_module
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcpolly.hook.connections import Connection
    from mcpolly.hook.courier import Answer
    from mcpolly.hook.spool import Event, Spool
    from mcpolly.hook.stops import RememberedStop, StopStore

CLIENTS = ("claude-code", "cursor", "codex", "gemini")

# Deadlines, in seconds from the start. The rest of one second is for Python to start.
_BACKLOG_DEADLINE = 0.3
_PRELOAD_DEADLINE = 0.4
_INPUT_DEADLINE = 0.5
_REPLY_DEADLINE = 0.78
_SPOOL_DEADLINE = 0.86
# Local work gets longer, or an overloaded machine would miss a stop or lose the event. Codex, with
# the shortest timeout, ignores a hook after 3 seconds.
_EXIT_DEADLINE = 2.0
# With no reply to deliver, an early exit gains nothing. The other clients wait for 5 seconds.
_EMPTY_REPLY_EXIT_DEADLINE = 4.5
_SPOOL_WRITER = "mcpolly.hook.spool_writer"
_USAGE = f"Use it as: mcpolly hook {'|'.join(CLIENTS)} [--connection FILE]"


class _Run:
    def __init__(self, arguments: list[str]) -> None:
        self._began = monotonic()
        self._arguments = arguments
        self.reply: dict[str, object] = {}
        self.problem = ""

    def start_thread(self, step: Callable[[], object]) -> Thread:
        """Run `step` in a daemon thread. An exception becomes `problem`."""

        def guarded() -> None:
            try:
                step()
            except Exception as error:
                self.problem = str(error) or type(error).__name__

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def join_thread(self, thread: Thread, deadline: float) -> bool:
        """Wait for `thread` until `deadline`, and return whether it has finished."""
        thread.join(max(0, self._began + deadline - monotonic()))
        return not thread.is_alive()

    def report(self) -> None:
        from mcpolly.hook import connections, payload
        from mcpolly.hook.spool import Event, Spool
        from mcpolly.hook.stops import Sender, StopStore

        client, file = _parse_arguments(self._arguments)
        fields = self._read_payload()
        store, sender = StopStore(client), Sender.from_payload(client, fields)
        earlier_stops = store.find_stops(sender)

        def deny_if_stopped(stops: list[RememberedStop], url: str, cause: str) -> bool:
            self.reply = _build_denial(client, fields, store, stops, url, cause)
            return bool(self.reply)

        # Each denial stands if the next step raises or runs past the exit deadline.
        deny_if_stopped(earlier_stops, "", "The server is unreachable: no connection is saved")
        connection = connections.load(file) if file else connections.find(client)
        url = connection.url
        deny_if_stopped(earlier_stops, url, "The server is unreachable: the hook timed out")
        event, spool = Event.now(payload.shortened(fields)), Spool(client, url)
        answer = self._send_event(event, spool, connection, client)

        if not answer.is_accepted:
            cause = f"The server is unreachable or rejects the hook: {url} {answer.account}"
            is_denied = deny_if_stopped(store.find_stops(sender), url, cause)
            self.problem = f"{url} {answer.account}. The event is kept for later."
            if error_message := (answer.reply or {}).get("error"):
                # `repr` escapes the control characters that a terminal would interpret.
                self.problem += f" Error: {error_message!r:.600}"
            self._spool_event(event, connection, client, is_denied)
            return
        is_stopped = answer.stop_header.startswith(("session", "subagent"))
        if is_stopped:
            self.reply = answer.reply or self.reply
        store.apply_header(answer.stop_header, sender, connection.key, earlier_stops)
        cause = (
            "The server has reported no resume to the key that received the stop. If that key was "
            f"replaced, `mcpolly disconnect {client}` clears the stop"
        )
        if not is_stopped and deny_if_stopped(store.find_stops(sender), url, cause):
            # The server has recorded the tool as started, and any message as delivered.
            self._spool_event(event, connection, client, is_denied=True)
        elif not is_stopped:
            self.reply = answer.reply or {}
        if spool.list_due_names():
            from mcpolly.hook.background import start_background_process

            start_background_process("mcpolly.hook.backlog", [client, *connection])

    def _read_payload(self) -> dict[str, Any]:
        from mcpolly.hook import payload

        received = bytearray()
        reader = self.start_thread(lambda: payload.receive(received))
        # A client may leave the pipe open after the payload, or may still be writing.
        if not self.join_thread(reader, _INPUT_DEADLINE) and b"}" not in received[-3:]:
            self.join_thread(reader, _EXIT_DEADLINE)
        return payload.parse(received)

    def _send_event(
        self, event: Event, spool: Spool, connection: Connection, client: str
    ) -> Answer:
        """Send the start of the spool and then `event`, and return the answer to `event`."""
        from mcpolly.hook import backlog
        from mcpolly.hook.courier import Answer, Courier

        if spool.list_untried_names():
            courier, deadline = Courier(connection, client), self._began + _BACKLOG_DEADLINE
            flush = self.start_thread(lambda: backlog.send(spool, courier, deadline))
            self.join_thread(flush, _BACKLOG_DEADLINE)
        # A hook that started slowly still gives the server time to report a stop or a resume.
        delay = max(0, monotonic() - self._began - _INPUT_DEADLINE)
        answers: list[Answer] = []
        request = self.start_thread(lambda: answers.append(Courier(connection, client).post(event)))
        if not self.join_thread(request, _PRELOAD_DEADLINE):
            # Spooling is now likely, and its imports would not fit after the reply deadline.
            self.start_thread(lambda: import_module(_SPOOL_WRITER))
            self.join_thread(request, _REPLY_DEADLINE + delay)
        return answers[0] if answers else Answer(None, "did not answer in time")

    def _spool_event(
        self, event: Event, connection: Connection, client: str, is_denied: bool
    ) -> None:
        """Spool `event`, in a background process if this one does not finish in time."""
        from mcpolly.hook.background import start_background_process

        arguments = [client, *connection, event.micros, event.id, event.body.decode(), is_denied]

        def write_event() -> None:
            if evicted_count := import_module(_SPOOL_WRITER).spool_event(*arguments):
                self.problem += f" The spool is full; oldest events dropped: {evicted_count}."

        has_time = monotonic() < self._began + _SPOOL_DEADLINE
        if not (has_time and self.join_thread(self.start_thread(write_event), _SPOOL_DEADLINE)):
            # If both finish, they write the same file.
            start_background_process(_SPOOL_WRITER, arguments)


def _parse_arguments(arguments: list[str]) -> tuple[str, str | None]:
    match arguments:
        case [client] if client in CLIENTS:
            return client, None
        case [client, "--connection", file] if client in CLIENTS:
            return client, file
    raise ValueError(_USAGE)


def _build_denial(
    client: str,
    fields: dict[str, Any],
    store: StopStore,
    stops: list[RememberedStop],
    url: str,
    cause: str,
) -> dict[str, Any]:
    """Return the reply that enforces the first of `stops`, or `{}` if the event is not halted."""
    if not stops:
        return {}
    from mcpolly.handlers.capture.halt_replies import END_TURN_INSTRUCTION, build_halt_reply

    store.mark_used(stops[0])
    agent_id = stops[0].agent_id
    page = f"press Resume at {url}/agents/{agent_id} or " if url else ""
    user_message = (
        f"Stopped from MCPolly. {cause}. To continue, {page}run `mcpolly resume {agent_id}` on the "
        "server."
    )
    model_message = f"Stopped from MCPolly. {END_TURN_INSTRUCTION}"
    return build_halt_reply(client, fields, user_message, model_message)


def main(arguments: list[str]) -> None:
    try:
        gc.disable()
        run = _Run(arguments)
        reporter = run.start_thread(run.report)
        if not run.join_thread(reporter, _EXIT_DEADLINE) and not run.reply:
            run.join_thread(reporter, _EMPTY_REPLY_EXIT_DEADLINE)
        os.write(1, f"{json.dumps(run.reply)}\n".encode())
        if run.problem:
            os.write(2, f"mcpolly hook: {run.problem}\n".encode(errors="replace"))
    finally:
        os._exit(0)
