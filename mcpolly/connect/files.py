"""People's own files: read, shown and written with their encoding, mode and links intact."""

import difflib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from mcpolly.events.private_files import private_file
from mcpolly.events.redaction import redact
from mcpolly.events.text import mend, printable

_BOM = "\ufeff"
_WIDEST = 400


class Trouble(Exception):
    """Why nothing can be done, and what to do about it."""


@dataclass(frozen=True)
class Content:
    """A file. `text` has no byte order mark, and has LF where all its lines end in CRLF."""

    text: str = ""
    mode: int | None = None
    bom: bool = False
    crlf: bool = False

    @property
    def exists(self) -> bool:
        return self.mode is not None

    def encoded(self) -> bytes:
        text = self.text.replace("\n", "\r\n") if self.crlf else self.text
        return (_BOM * self.bom + text).encode(errors="surrogateescape")


def read(path: Path) -> Content:
    try:
        text = path.read_bytes().decode(errors="surrogateescape")
        mode = stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        return Content()
    except OSError as error:
        raise Trouble(f"{path} cannot be read: {error.strerror}. Nothing was changed.") from None
    if "\0" in text:
        raise Trouble(f"{path} is not UTF-8 text. Save it as UTF-8. Nothing was changed.")
    crlf = 0 < text.count("\r\n") == text.count("\n")
    plain = text.replace("\r\n", "\n") if crlf else text
    return Content(plain.removeprefix(_BOM), mode, text.startswith(_BOM), crlf)


def usual_mode() -> int:
    os.umask(mask := os.umask(0o077))
    return 0o666 & ~mask


@dataclass(frozen=True)
class Change:
    path: Path
    before: Content
    after: Content

    def shown(self) -> str:
        """A diff with no secrets in it, ours or the neighbouring lines'."""
        old, new = self.before, self.after
        verb = "Change" if old.exists and new.exists else "Create" if new.exists else "Delete"
        lines = [f"{verb} {self.path}"]
        if old.mode and new.mode and old.mode != new.mode:
            lines[0] += f" (mode {old.mode:o} becomes {new.mode:o})"
        lines += [
            *difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), n=0, lineterm="")
        ][2:]
        masked = (printable(redact(mend(line))) for line in lines)
        return "\n".join(it if len(it) <= _WIDEST else f"{it[:_WIDEST]}…" for it in masked)


def carry_out(changes: list[Change]) -> None:
    """All of them, or none."""
    for change in changes:
        if (mode := change.before.mode) is not None and not mode & stat.S_IWUSR:
            raise Trouble(
                f"{change.path} is read-only. Make it writable, or configure the client by hand "
                "with `mcpolly connect --print`. Nothing was changed."
            )
    for count, change in enumerate(changes):
        try:
            _write(change.path, change.after)
        except OSError as error:
            for done in changes[:count]:
                _write(done.path, done.before)
            reason = f"{change.path} cannot be written: {error.strerror}. Nothing was changed."
            raise Trouble(reason) from None


def _write(path: Path, content: Content) -> None:
    if content.mode is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    owner = path.stat() if path.exists() else None
    with private_file(path) as file:
        file.write(content.encoded())
    path.chmod(content.mode)
    if owner and owner.st_uid != path.stat().st_uid:
        os.chown(path, owner.st_uid, owner.st_gid)
