"""Which server to report to, and with which key. The two always come from the same place."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit


class Connection(NamedTuple):
    url: str
    key: str


def own_folder(variable: str, default: str) -> Path:
    """Ours, within an XDG base folder."""
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / default) / "mcpolly"


def saved_in() -> Path:
    return own_folder("XDG_CONFIG_HOME", ".config") / "connections"


def checked_url(address: str) -> str:
    with suppress(ValueError):
        url = urlsplit(address.strip())
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if usable and "@" not in url.netloc and re.fullmatch(r"[!-~]+", url.netloc + url.path):
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/mcp')}"
    # The value is not shown, because it may hold a password or a misplaced key.
    raise ValueError(
        "The address must be like http://localhost:3000 or https://example.org/mcpolly, "
        "with no user or password."
    )


def checked_key(key: str) -> str:
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise ValueError("The key has characters that no key has. Copy it again.")
    return key.strip()


def load(file: str | Path) -> Connection:
    try:
        saved = json.loads(Path(file).read_bytes())
        return Connection(checked_url(saved["url"]), checked_key(saved["key"]))
    except OSError, ValueError, LookupError, TypeError:
        raise ValueError(f"No connection is saved in {file}. Run `mcpolly connect`.") from None


def find(client: str) -> Connection:
    """A project's settings can set variables, so they never send a saved key somewhere new."""
    url, key = os.environ.get("MCPOLLY_URL"), os.environ.get("MCPOLLY_API_KEY")
    if url and key:
        given = Connection(checked_url(url), checked_key(key))
        saved = []
        for file in saved_in().glob("*.json"):
            with suppress(ValueError):
                saved.append(load(file))
        if given in saved or all(it.key != given.key for it in saved):
            return given
    return load(saved_in() / f"{client}.json")
