"""Replace the release, or put back the old code and database."""

import json
import shutil
import signal
from dataclasses import asdict, dataclass
from pathlib import Path

from prefix import Failed, Prefix, flag, say, write
from releases import Source, build, fingerprint, remove_all_but
from service import Trial, health_seconds, service_of


@dataclass
class Journal:
    """On disk while the service is down, so that a later run can undo a killed upgrade."""

    old: str
    new: str
    backup: str | None = None

    def save(self, prefix: Prefix) -> None:
        write(prefix.journal, json.dumps(asdict(self)), 0o600)


def upgrade(prefix: Prefix, source: Source, dry_run: bool) -> None:
    if not prefix.current.exists():
        raise Failed(
            f"MCPolly is not installed in {prefix.path}. Run install.sh, or set "
            "MCPOLLY_INSTALL_DIR."
        )
    health_seconds()
    back_up = not flag("MCPOLLY_SKIP_BACKUP")
    if dry_run:
        backups = f"{prefix.settings()['MCPOLLY_DATABASE_URL']}.backups"
        say(f"Would build {source} in {prefix.releases}, and stop the service.")
        say(f"Would back up to {backups}." if back_up else "Would make no backup.")
        say("Would try the new release on a private port, then serve it or roll back.")
        return
    with prefix.locked():
        recover(prefix)
        service = service_of(prefix)
        service.refuse_a_stranger()
        old, new = prefix.current.resolve(), build(prefix, source)
        if fingerprint(new) == fingerprint(old):
            shutil.rmtree(new)
            service.start()
            say("This release is installed already.")
            return
        _replace(prefix, old, new, back_up)
        remove_all_but(prefix, old, new)
        say(f"Upgraded. Serving {prefix.mcpolly(new, '--version')}.")


def _replace(prefix: Prefix, old: Path, new: Path, back_up: bool) -> None:
    service, journal = service_of(prefix), Journal(str(old), str(new))
    opened_to_clients = False
    try:
        journal.save(prefix)
        say("Stopping the service")
        service.stop()
        if back_up:
            journal.backup = prefix.mcpolly(old, "backup", "--series", "upgrade", "--keep", "5")
            journal.save(prefix)
            say(f"Backed up to {journal.backup}")
        say("Trying the new release on a private port")
        Trial(prefix).check(new)
        _see_it_through()
        prefix.switch_to(new)
        prefix.journal.unlink()
        opened_to_clients = True
        service.start()
    except BaseException as problem:
        _see_it_through()
        say(f"{str(problem) or 'Interrupted.'}\nRolling back")
        _roll_back(prefix, journal, may_have_new_writes=opened_to_clients)
        raise Failed("The upgrade was rolled back. The old release is serving.") from None


def recover(prefix: Prefix) -> None:
    """Undo an upgrade that `kill -9` or a power cut ended, unless it had already switched."""
    if not prefix.journal.exists():
        return
    journal = Journal(**json.loads(prefix.journal.read_text()))
    if prefix.current.resolve() == Path(journal.old):
        say("Rolling back an upgrade that was cut off")
        # After a boot, the old release may have served for days.
        _roll_back(prefix, journal, may_have_new_writes=True)
    else:
        prefix.journal.unlink()


def _roll_back(prefix: Prefix, journal: Journal, *, may_have_new_writes: bool) -> None:
    service, old = service_of(prefix), Path(journal.old)
    Trial(prefix).stop()
    service.stop()
    if prefix.current.resolve() != old:
        journal.save(prefix)
        prefix.switch_to(old)
    # First, since a full disk may be why the upgrade failed.
    shutil.rmtree(journal.new, ignore_errors=True)
    if journal.backup and (not may_have_new_writes or _too_new_for(prefix, old)):
        _restore(prefix, old, journal.backup)
    prefix.journal.unlink(missing_ok=True)
    if not journal.backup and _too_new_for(prefix, old):
        raise Failed(
            "The new release changed the database's format, and this upgrade made no backup. "
            "MCPolly is stopped. Restore an earlier backup, or upgrade to a release that starts, "
            "with MCPOLLY_SKIP_BACKUP=1."
        )
    service.start()


def _restore(prefix: Prefix, old: Path, backup: str) -> None:
    try:
        prefix.mcpolly(old, "restore", backup, "--force")
    except Failed as problem:
        if _too_new_for(prefix, old):
            raise Failed(
                f"{problem}\nMCPolly is stopped. Mend that, then finish the rollback with "
                f"{prefix.path}/bin/mcpolly-service start."
            ) from None
        say(f"{problem}\nThe old release can read the database, so that stays as it is.")
    else:
        say(f"Restored {backup}. The database that it replaced is in the same folder.")


def _too_new_for(prefix: Prefix, release: Path) -> bool:
    try:
        prefix.mcpolly(release, "projections", "list")
    except Failed as problem:
        return "from a newer MCPolly" in str(problem)
    return False


def _see_it_through() -> None:
    # Not SIG_IGN, which the server would inherit.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: say("Finishing first."))
