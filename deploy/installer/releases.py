"""Build a release: a virtual environment of its own, from a folder, a wheel or a git URL."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prefix import DEPLOY, Failed, Prefix, call, say

_GIT_URL = re.compile(r"[a-z+]+://.+|[\w.-]+@[\w.-]+:.+")
_NOT_SOURCE = shutil.ignore_patterns(
    ".*", "build", "dist", "node_modules", "__pycache__", "*.egg-info", "mcpolly.db*"
)


@dataclass(frozen=True)
class Source:
    place: Path | str
    ref: str | None

    @classmethod
    def named(cls, given: str = str(DEPLOY.parent)) -> Self:
        """Never a bare name: on PyPI, that would be a stranger's package."""
        ref = os.environ.get("MCPOLLY_VERSION") or None
        if _GIT_URL.fullmatch(given):
            return cls(given.removeprefix("git+"), ref)
        path = Path(given).resolve()
        if path.suffix == ".whl" and path.is_file():
            if ref:
                raise Failed(f"MCPOLLY_VERSION={ref} is a git ref, and a wheel has none. Unset it.")
        elif not (path / "pyproject.toml").is_file():
            raise Failed(f"{given} is not a checkout of MCPolly, a wheel or a git URL.")
        return cls(path, ref)

    def __str__(self) -> str:
        without_password = re.sub(r"://[^/]*@", "://", str(self.place))
        return without_password + (f" at {self.ref}" if self.ref else "")

    def fetch(self, folder: Path) -> Path:
        """What to give pip. It builds in place, so it gets a copy of a checkout."""
        if isinstance(self.place, str) or self.ref:
            call("git", "clone", "--quiet", "--", self.place, folder)
            if self.ref:
                call("git", "-C", folder, "checkout", "--quiet", self.ref, "--")
        elif self.place.is_dir():
            shutil.copytree(self.place, folder, symlinks=True, ignore=_NOT_SOURCE)
        else:
            return self.place
        return folder


def build(prefix: Prefix, source: Source) -> Path:
    say(f"Building a release from {source}")
    stamp = time.strftime("%Y%m%d-%H%M%S-", time.gmtime())
    release = Path(tempfile.mkdtemp(prefix=stamp, dir=prefix.releases))
    try:
        release.chmod(0o755)
        with tempfile.TemporaryDirectory() as scratch:
            package = source.fetch(Path(scratch, "source"))
            call(sys.executable, "-m", "venv", release)
            _pip_install(release, package, prefix.settings().get("MCPOLLY_EXTRAS"))
        # So that the bin folder works when the checkout has gone.
        (release / "installer").mkdir()
        for module in (DEPLOY / "installer").glob("*.py"):
            shutil.copyfile(module, release / "installer" / module.name)
        _check_that_it_runs(prefix, release)
        os.sync()
    except BaseException:
        shutil.rmtree(release)
        raise
    return release


def _pip_install(release: Path, package: Path, extras: str | None) -> None:
    lock = (package if package.is_dir() else DEPLOY.parent) / "requirements" / "run.lock"
    arguments: list[str | Path] = [f"{package}[{extras}]" if extras else package]
    if lock.exists():
        arguments += ["--constraint", lock]
    else:
        say("There is no requirements/run.lock, so pip chooses the dependencies' versions.")
    call(release / "bin" / "python", "-m", "pip", "install", "--quiet", *arguments, cwd=release)


def _check_that_it_runs(prefix: Prefix, release: Path) -> None:
    try:
        prefix.mcpolly(release, "--version")
    except PermissionError:
        raise Failed(
            f"The service's user cannot run {Path(sys.executable).resolve()} or enter "
            f"{prefix.path}. Set PYTHON and MCPOLLY_INSTALL_DIR to places outside home folders."
        ) from None


def fingerprint(release: Path) -> str:
    """Equal for the same code on the same Python and dependencies. Commits share a version."""
    [packages] = release.glob("lib/*/site-packages")
    parts = [str((release / "bin" / "python").resolve())]
    parts += [it.name for it in packages.glob("*.dist-info")]
    parts += [
        f"{it.relative_to(packages)} {hashlib.sha256(it.read_bytes()).hexdigest()}"
        for it in (packages / "mcpolly").rglob("*")
        if it.is_file() and it.suffix != ".pyc"
    ]
    return "\n".join(sorted(parts))


def remove_all_but(prefix: Prefix, *kept: Path) -> None:
    for release in set(prefix.releases.iterdir()) - set(kept):
        shutil.rmtree(release)
