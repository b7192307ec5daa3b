"""Files that only their owner may read, and that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def private_file(path: Path, *, replace: bool = True) -> Iterator[IO[bytes]]:
    """Write a file with mode 0600. Without `replace`, an existing one raises `FileExistsError`."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        (os.replace if replace else os.link)(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def own_as(model: Path, path: Path) -> None:
    """Root may be working on the database of a service's user, who must go on using its files."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        owner = (model if model.exists() else model.parent).stat()
        os.chown(path, owner.st_uid, owner.st_gid)
