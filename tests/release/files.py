"""Read the files of the release, and extract copies that a test may change."""

import json
import lzma
import shutil
from pathlib import Path

from mcpolly.events.signing import key_path

RELEASE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "release-67a6d9b"


def read_json(name):
    return json.loads((RELEASE_DIRECTORY / name).read_text("utf-8"))


def get_key(label):
    return read_json("credentials.json")["keys"][label]["key"]


def extract_database(path):
    """Write the released database to `path`, with its signing key."""
    path.write_bytes(lzma.decompress((RELEASE_DIRECTORY / "mcpolly.db.xz").read_bytes()))
    shutil.copy(RELEASE_DIRECTORY / "test-only.signing-key", key_path(path))
    return path


def extract_backup(path):
    """Write the released backup to `path`."""
    path.write_bytes(lzma.decompress((RELEASE_DIRECTORY / "backup.db.xz").read_bytes()))
    return path
