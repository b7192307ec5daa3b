import shutil
import signal

import httpx2
import pytest

from tests.deploy.installation import DEPLOY
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

WRITES = "await create_key(recorder, HOST, {'label': 'stray'})"
HANGS = "open('hanging', 'w'); time.sleep(60)"


def hanging_upgrade(installed, release):
    """An upgrade that has migrated the database and waits for the new release."""
    upgrade = installed.start(DEPLOY / "upgrade.sh", release("6.0.0", migrates=True, first=HANGS))
    wait_until((installed.data / "hanging").exists, 60)
    (installed.data / "hanging").unlink()
    return upgrade


def test_a_dry_run_changes_nothing(installed, release):
    def files():
        found = (it for it in installed.prefix.rglob("*") if "mcpolly.db-" not in it.name)
        return {it: it.lstat().st_mtime_ns for it in found if it.name != "mcpolly.db"}

    before, serving = files(), installed.serving()

    assert "Would back up" in installed.upgrade(release("1.0.0"), MCPOLLY_DRY_RUN="1")
    assert (files(), installed.serving()) == (before, serving)


def test_an_upgrade_keeps_the_data_and_five_backups_and_is_not_repeated(installed, release):
    installed.mcpolly("backup")
    first = installed.backups("backup")[-1]
    for day in range(1, 6):
        shutil.copy(first, first.with_name(f"2020010{day}T000000.0Z-upgrade.db"))
    own = shutil.copy(first, first.with_name("20190101T000000.0Z-backup.db"))
    earlier, (_, agents), later = installed.backups(), installed.serving(), release("2.0.0")

    installed.upgrade(later)

    assert installed.serving() == ("2.0.0", agents)
    assert own.exists()
    *kept, made = installed.backups()
    assert kept == earlier[-4:]
    assert made not in earlier
    assert len(installed.releases()) == 2
    assert "installed already" in installed.upgrade(later)
    assert (installed.backups(), len(installed.releases())) == ([*kept, made], 2)


def test_a_release_that_cannot_be_built_never_stops_the_server(installed, tmp_path):
    broken = tmp_path / "mcpolly-3.0.0-py3-none-any.whl"
    broken.write_text("not a wheel")
    pid = installed.prefix / "run" / "server.pid"
    before = pid.read_text(), installed.releases(), installed.serving()

    installed.upgrade(broken, expect=1)

    assert (pid.read_text(), installed.releases(), installed.serving()) == before


def test_a_release_that_writes_and_dies_is_rolled_back_with_its_writes(installed, release):
    before = installed.serving(), installed.releases()

    output = installed.upgrade(release("4.0.0", first=f"{WRITES}; sys.exit('a bug')"), expect=1)

    assert "a bug" in output
    assert (installed.serving(), installed.releases()) == before
    assert "stray" not in installed.key_labels()


def test_what_was_written_after_the_port_opened_survives_a_rollback(installed, release):
    before = installed.serving()
    line = "if settings.port: await create_key(recorder, HOST, {'label': 'late'}); sys.exit(1)"

    installed.upgrade(release("5.0.0", first=line), expect=1)

    assert installed.serving() == before
    assert "late" in installed.key_labels()


def test_nobody_can_write_during_the_trial_and_an_interruption_undoes_it(installed, release):
    before = installed.serving(), installed.releases()
    upgrade = hanging_upgrade(installed, release)

    with pytest.raises(httpx2.ConnectError):
        installed.register("too early")
    assert "upgrade is under way" in installed.mcpolly("keys", "create", expect=1)
    assert "Another script" in installed.upgrade(expect=1)
    upgrade.stdout.close()
    upgrade.send_signal(signal.SIGTERM)

    assert upgrade.wait(90) == 1
    assert (installed.serving(), installed.releases()) == before


def test_the_next_start_undoes_an_upgrade_that_was_killed(installed, release):
    before = installed.serving(), installed.releases()
    with hanging_upgrade(installed, release) as upgrade:
        upgrade.kill()

    assert "Restored" in installed.service("start")
    assert (installed.serving(), installed.releases()) == before


def test_a_release_that_is_never_ready_is_rolled_back_without_a_backup(installed, release):
    before = installed.serving(), installed.backups()
    settings = {"MCPOLLY_SKIP_BACKUP": "1", "MCPOLLY_HEALTH_SECONDS": "5"}

    output = installed.upgrade(release("7.0.0", first="time.sleep(60)"), expect=1, **settings)

    assert "not ready in 5 s" in output
    installed.service("start")
    assert (installed.serving(), installed.backups()) == before
