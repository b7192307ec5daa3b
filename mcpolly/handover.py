"""Secrets for whoever runs the server: on their terminal, or else in a private file."""

import os
import sys
import threading
import webbrowser
from pathlib import Path

import structlog

from mcpolly.events.private_files import private_file

_LATER = "\n----\n"

logger = structlog.get_logger()


def tell_host(database: Path, notice: str, *, first: bool = False) -> None:
    """A service's log is no place for secrets.

    In the file a later notice replaces the last one, but not the first key, which may be unread.
    """
    if sys.stdout.isatty():
        sys.stdout.write(f"\n{notice}\n")
        sys.stdout.flush()
        return
    path = database.with_name(f"{database.name}.setup.txt")
    if not first:
        notice = (path.read_text().partition(_LATER)[0] if path.exists() else "") + _LATER + notice
    with private_file(path) as file:
        file.write(notice.encode())
    what = "the admin key and setup link are" if first else "a reset code is"
    logger.warning(f"{what} in a file: read it, then delete it", file=str(path))


def open_browser(url: str) -> None:
    """On a desktop only. Elsewhere `webbrowser` may start a text browser in the terminal."""
    if sys.platform in ("darwin", "win32"):
        desktop = sys.stdout.isatty()
    else:
        desktop = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if desktop and "SSH_CONNECTION" not in os.environ:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
