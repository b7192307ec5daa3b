import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from mcpolly.events.version import VERSION
from tests.deploy.installation import ROOT, Installation

_WITHOUT_PIP = """
import sys
if sys.orig_argv[1:3] == ["-m", "venv"]:
    sys.argv.append("--without-pip")
"""
_BEFORE_SERVING = """
_serve = serve
async def serve(recorder, settings):
    import sys, time
    from mcpolly.handlers.keys import create_key
    {}
    await _serve(recorder, settings)
"""


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The working tree's files, with nothing built."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("deploy", "requirements", "mcpolly", "events", "handlers", "projections", "web"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="session")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(checkout, folder / "source", symlinks=True)
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, source]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def release(wheel, tmp_path):
    """Makes a later release. It may have a newer format, and run a line before it serves."""

    def make(version, *, migrates=False, first="pass"):
        added = {
            "mcpolly/events/version.py": f"VERSION = {version!r}\n",
            "mcpolly/events/schema.py": "MIGRATIONS.append('CREATE TABLE later (x)')" * migrates,
            "mcpolly/server.py": _BEFORE_SERVING.format(first),
        }
        path = tmp_path / version / f"mcpolly-{VERSION}-py3-none-any.whl"
        path.parent.mkdir()
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name) + added.get(name, "").encode())
        return path

    return make


@pytest.fixture(scope="session")
def borrowed(tmp_path_factory):
    """Settings that lend each release our pip and dependencies, which saves 20 seconds each."""
    folder = tmp_path_factory.mktemp("borrowed")
    for it in Path(sysconfig.get_path("purelib")).iterdir():
        if "mcpolly" not in it.name:
            (folder / it.name).symlink_to(it)
    (folder / "sitecustomize.py").write_text(_WITHOUT_PIP)
    return {"PYTHON": sys.executable, "PYTHONPATH": str(folder)}


@pytest.fixture
def empty(tmp_path, borrowed):
    made = Installation(tmp_path, borrowed)
    yield made
    made.close()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, borrowed, wheel):
    made = Installation(tmp_path_factory.mktemp("shared"), borrowed)
    try:
        made.install(wheel)
        yield made
    finally:
        made.close()


@pytest.fixture
def installed(shared, request):
    """A serving installation that has just acknowledged a write. A module's tests share it."""
    shared.register(request.node.name)
    return shared
