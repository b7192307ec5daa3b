import os
import pwd
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mcpolly.events.version import VERSION
from tests.deploy.installation import Installation
from tests.support.processes import need

pytestmark = pytest.mark.system


@pytest.fixture
def unprivileged(checkout):
    # Not under pytest's folder, which is closed to other users.
    with tempfile.TemporaryDirectory() as name:
        folder, python, as_user = Path(name), sys.executable, {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            # The checkout may be in a folder that is closed to that user.
            python = str(Path(python).resolve())
        source = shutil.copytree(checkout, folder / "checkout", symlinks=True)
        # pip inverts its "no" variables: this one skips compiling, which takes seconds.
        env = {"PYTHON": python, "PIP_NO_COMPILE": "0"}
        made = Installation(folder, env, deploy=source / "deploy", **as_user)
        for it in (folder, source):
            os.chown(it, as_user.get("user", -1), -1)
        yield made
        made.close()


def test_an_unprivileged_user_installs_the_checkout_with_its_locked_dependencies(unprivileged):
    it, checkout = unprivileged, unprivileged.deploy.parent
    locked = set((checkout / "requirements" / "run.lock").read_text().lower().split())
    files = set(checkout.rglob("*"))

    output = it.install(DATABASE_URL="another-app.db", MCPOLLY_BIND="127.0.0.2")
    it.register("first")

    assert it.serving() == (VERSION, {"first"})
    assert "setup.txt" in output
    assert it.key not in output
    private = [it.data, it.prefix / "mcpolly.env", *it.data.iterdir()]
    assert {stat.S_IMODE(each.stat().st_mode) for each in private} == {0o700, 0o600}
    packages = it.prefix.glob("current/lib/*/site-packages/*.dist-info")
    pins = {each.stem.lower().replace("-", "==").replace("_", "-") for each in packages}
    assert {each.partition("==")[0] for each in pins - locked} <= {"mcpolly", "pip", "setuptools"}
    assert "aiohttp" in str(pins)
    assert set(checkout.rglob("*")) == files
    shutil.rmtree(checkout)
    assert "first" in it.mcpolly("agents", MCPOLLY_DATABASE_URL="elsewhere.db")
    it.service("stop")
    it.service("status", expect=3)


def test_a_git_ref_is_installed_and_a_second_run_changes_nothing(empty, checkout, tmp_path):
    repository = shutil.copytree(checkout, tmp_path / "repository", symlinks=True)
    git = [need("git"), "-C", repository, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True, env=empty.env)
    for version in ("7.0.0", "8.0.0"):
        (repository / "events" / "version.py").write_text(f'VERSION = "{version}"\n')
        for command in (["add", "."], ["commit", "-qm", version], ["tag", f"v{version}"]):
            subprocess.run([*git, *command], check=True, env=empty.env)

    empty.install(f"git+file://{repository}", MCPOLLY_VERSION="v7.0.0")
    empty.register("first")
    kept = [empty.prefix / "mcpolly.env", empty.prefix / "run" / "server.pid"]
    before = [it.read_text() for it in kept]
    output = empty.install(repository, PORT="1")

    assert "installed already" in output
    assert empty.serving() == ("7.0.0", {"first"})
    assert [it.read_text() for it in kept] == before


def test_with_systemd_the_unit_serves_and_is_upgraded(tmp_path, borrowed, wheel, release):
    stand_in = f'exec {sys.executable} -I {Path(__file__).with_name("systemctl.py")} "$@"'
    it = Installation(tmp_path, borrowed, systemctl=stand_in)
    try:
        it.install(wheel)
        it.register("first")
        it.upgrade(release("9.0.0", migrates=True))

        assert it.serving() == ("9.0.0", {"first"})
        verbs = (it.units / "calls").read_text().split()
        verbs = [each for each in verbs if each in ("daemon-reload", "enable", "start", "stop")]
        assert verbs == ["daemon-reload", "enable", "start", "stop", "start"]
        unit = it.units / "mcpolly.service"
        assert "/opt/mcpolly" not in unit.read_text()
        verified = it.run(need("systemd-analyze"), "verify", unit)
        # A misspelt setting is only a warning.
        assert "mcpolly.service" not in verified
        elsewhere = str(tmp_path / "second")
        refusal = it.install(wheel, expect=1, MCPOLLY_INSTALL_DIR=elsewhere)
        assert "runs another installation" in refusal
    finally:
        it.close()


def test_a_taken_port_is_not_mistaken_for_the_server(empty, wheel):
    with socket.create_server(("127.0.0.1", empty.port)):
        assert f"Another process listens on port {empty.port}" in empty.install(wheel, expect=1)


@pytest.mark.parametrize(
    ("script", "source", "env", "status", "said"),
    [
        ("install", [], {"MCPOLLY_DRY_RUN": "1"}, 0, "Would install"),
        ("install", [], {"MCPOLLY_DRY_RUN": "maybe"}, 1, "Set it to 1 or 0"),
        ("install", ["mcpolly"], {}, 1, "not a checkout of MCPolly"),
        ("install", ["--help"], {}, 0, "MCPOLLY_INSTALL_DIR"),
        ("install", ["--dry-run"], {}, 2, "MCPOLLY_DRY_RUN"),
        ("upgrade", [], {}, 1, "Run install.sh"),
    ],
)
def test_a_dry_run_or_a_mistake_makes_nothing(empty, script, source, env, status, said):
    assert said in getattr(empty, script)(*source, expect=status, **env)
    assert not empty.prefix.exists()
