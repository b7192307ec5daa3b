"""Start and stop the server, through systemd or as a background process, and wait for /ready."""

import errno
import fcntl
import http.client
import os
import re
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from prefix import Failed, Prefix, call

_STOP_SECONDS = 30
_READY_LINE = re.compile(r'^(?=.*is ready).*"port": ?(\d+)\D', re.MULTILINE)


class Address(NamedTuple):
    host: str
    port: int

    def ready(self) -> bool:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        with (
            suppress(OSError, http.client.HTTPException),
            closing(http.client.HTTPConnection(host, self.port, timeout=5)) as connection,
        ):
            connection.request("GET", "/ready")
            return connection.getresponse().status == 200
        return False

    def taken(self) -> bool:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server(self, family=family).close()
        except OSError as error:
            return error.errno == errno.EADDRINUSE
        return False


def health_seconds() -> int:
    value = os.environ.get("MCPOLLY_HEALTH_SECONDS") or "600"
    if not value.isdecimal() or int(value) == 0:
        raise Failed(f"MCPOLLY_HEALTH_SECONDS is {value!r}. Set it to a number of seconds.")
    return int(value)


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


class Service(ABC):
    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix

    @abstractmethod
    def running(self) -> bool: ...

    @abstractmethod
    def launch(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def last_words(self) -> str: ...

    def address(self) -> Address:
        settings = self.prefix.settings()
        port = settings.get("PORT") or "3000"
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise Failed(f"PORT is {port!r}. Set it to 1-65535 in {self.prefix.settings_file}.")
        return Address(settings.get("MCPOLLY_BIND") or "127.0.0.1", int(port))

    def refuse_a_stranger(self) -> None:
        """Its answers would pass for ours, and it may be a server on the same database."""
        address = self.address()
        if not self.running() and address.taken():
            raise Failed(
                f"Another process listens on port {address.port}. "
                f"Stop it, or change PORT in {self.prefix.settings_file}."
            )

    def start(self) -> None:
        self.refuse_a_stranger()
        if not self.running():
            self.launch()
        self.wait_until_ready()

    def ready(self) -> bool:
        return self.address().ready()

    def wait_until_ready(self) -> None:
        seconds = health_seconds()
        if not _within(seconds, lambda: not self.running() or self.ready()):
            raise Failed(f"The server was not ready in {seconds} s.\n{self.last_words()}")
        if not self.running():
            raise Failed(f"The server exited.\n{self.last_words()}")


class Systemd(Service):
    @staticmethod
    def is_up() -> bool:
        with suppress(Failed, FileNotFoundError):
            return bool(systemctl("show", "--property=Version"))
        return False

    def running(self) -> bool:
        return systemctl("show", "--property=ActiveState", "--value", "mcpolly") == "active"

    def launch(self) -> None:
        # A release that kept crashing may have used up the unit's starts.
        with suppress(Failed):
            systemctl("reset-failed", "mcpolly")
        systemctl("start", "mcpolly")

    def stop(self) -> None:
        systemctl("stop", "mcpolly")

    def last_words(self) -> str:
        return "See `journalctl -u mcpolly`."


def systemctl(*arguments: str) -> str:
    return call("systemctl", *arguments, start_new_session=True)


class Background(Service):
    """The server holds a lock on its pid file, so a pid that was reused is never signalled."""

    def __init__(self, prefix: Prefix, name: str = "server") -> None:
        super().__init__(prefix)
        self.pid_file = prefix.run / f"{name}.pid"
        self.log = prefix.run / f"{name}.log"

    def running(self) -> bool:
        with self.pid_file.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def launch(self) -> None:
        self._spawn(self.prefix.current.resolve())

    def _spawn(self, release: Path, **settings: str) -> None:
        options = self.prefix.as_service()
        options["env"] |= settings
        self.log.touch(0o600)
        with (
            self.pid_file.open("w") as pid,
            # Read-only, or the server could choose whom root signals.
            self.pid_file.open() as lock,
            self.log.open("a") as log,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.Popen(
                [release / "bin" / "mcpolly", "serve"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                # The child writes it, since this process may be interrupted at any line.
                preexec_fn=lambda: os.write(pid.fileno(), b"%d\n" % os.getpid()),
                **options,
            )

    def stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.running():
                with suppress(ProcessLookupError):
                    os.killpg(int(self.pid_file.read_text()), number)
            if _within(_STOP_SECONDS, lambda: not self.running()):
                return
        raise Failed(f"The process in {self.pid_file} does not stop.")

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])


class Trial(Background):
    """A server on the real database, at a loopback port that no client knows."""

    def __init__(self, prefix: Prefix) -> None:
        super().__init__(prefix, "trial")

    def check(self, release: Path) -> None:
        self.log.unlink(missing_ok=True)
        try:
            self._spawn(release, PORT="0", MCPOLLY_BIND="127.0.0.1", MCPOLLY_LOG_LEVEL="info")
            self.wait_until_ready()
        finally:
            self.stop()

    def ready(self) -> bool:
        found = _READY_LINE.search(self.log.read_text(errors="replace"))
        return found is not None and Address("127.0.0.1", int(found[1])).ready()


def service_of(prefix: Prefix) -> Service:
    return Systemd(prefix) if prefix.unit_link.is_symlink() else Background(prefix)
