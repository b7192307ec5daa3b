"""Make an installation, or mend one. Its code, settings and data are never replaced."""

import os
import pwd
import re
import shlex
import shutil
from pathlib import Path

from prefix import DEPLOY, Failed, Prefix, call, say, write
from releases import Source, build
from service import Background, Systemd, health_seconds, service_of, systemctl
from upgrade import recover

_SETTINGS = """\
# One NAME=value a line. To apply a change: {prefix}/bin/mcpolly-service restart
MCPOLLY_BIND=127.0.0.1
PORT={port}
MCPOLLY_DATABASE_URL={prefix}/data/mcpolly.db
HF_HOME={prefix}/data/huggingface
#MCPOLLY_PUBLIC_URL=https://mcpolly.example.org
#MCPOLLY_RETENTION_DAYS=90
#MCPOLLY_EXTRAS=apprise,assistant
"""
_COMMAND = """\
#!/bin/sh
prefix={prefix}
exec "$prefix/current/bin/python" -B "$prefix/current/installer" {verb} "$prefix" "$@"
"""


def install(prefix: Prefix, source: Source, dry_run: bool) -> None:
    health_seconds()
    user, unit = _user(prefix), _unit(prefix)
    if dry_run:
        code = "keep the installed release" if prefix.current.exists() else f"install {source}"
        how = f"with {unit}" if unit else "in the background"
        say(f"Would {code} in {prefix.path}, and run it as {user} {how}.")
        return
    prefix.releases.mkdir(parents=True, exist_ok=True)
    prefix.run.mkdir(0o700, exist_ok=True)
    with prefix.locked():
        recover(prefix)
        _lay_out(prefix, user)
        if prefix.current.exists():
            say("MCPolly is installed already. To change its version, run upgrade.sh.")
        else:
            prefix.switch_to(build(prefix, source))
        if unit:
            _enable(prefix, unit, user)
        service = service_of(prefix)
        service.start()
    say("MCPolly is serving on {} port {}.".format(*service.address()))
    setup = Path(f"{prefix.settings()['MCPOLLY_DATABASE_URL']}.setup.txt")
    if setup.exists():
        say(f"The admin key and setup link are in {setup}. Read it, then delete it.")
    if isinstance(service, Background):
        say(f"Without systemd, run {prefix.path}/bin/mcpolly-service start after each boot.")


def _user(prefix: Prefix) -> str:
    if prefix.settings_file.exists():
        return prefix.data.owner()
    if os.geteuid() == 0:
        return os.environ.get("MCPOLLY_USER") or "mcpolly"
    return pwd.getpwuid(os.geteuid()).pw_name


def _unit(prefix: Prefix) -> Path | None:
    """Where the unit goes, if systemd runs and this user may give it one."""
    folder = Path(os.environ.get("MCPOLLY_UNIT_DIR") or "/etc/systemd/system").resolve()
    if not (os.access(folder, os.W_OK) and Systemd.is_up()):
        return None
    if not re.fullmatch(r"[\w./-]+", str(prefix.path)):
        raise Failed(f"A unit cannot hold the path {prefix.path}. Use letters, digits and ./-_")
    unit = folder / "mcpolly.service"
    if unit.exists() and f"ExecStart={prefix.current}/" not in unit.read_text():
        raise Failed(f"{unit} runs another installation. Name that in MCPOLLY_INSTALL_DIR.")
    return unit


def _account(prefix: Prefix, user: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(user)
    except KeyError:
        if not shutil.which("useradd"):
            raise Failed(f"Create the user {user}, or name another in MCPOLLY_USER.") from None
    options = ("--system", "--user-group", "--shell", "/usr/sbin/nologin", "--no-create-home")
    call("useradd", *options, "--home-dir", prefix.data, user)
    return pwd.getpwnam(user)


def _lay_out(prefix: Prefix, user: str) -> None:
    if not prefix.settings_file.exists():
        account = _account(prefix, user)
        prefix.data.mkdir(0o700, exist_ok=True)
        prefix.data.chmod(0o700)
        os.chown(prefix.data, account.pw_uid, account.pw_gid)
        settings = _SETTINGS.format(prefix=prefix.path, port=os.environ.get("PORT") or 3000)
        write(prefix.settings_file, settings, 0o600)
    (prefix.path / "bin").mkdir(exist_ok=True)
    for name, verb in (("mcpolly", "run"), ("mcpolly-service", "service")):
        command = _COMMAND.format(prefix=shlex.quote(str(prefix.path)), verb=verb)
        write(prefix.path / "bin" / name, command, 0o755)


def _enable(prefix: Prefix, unit: Path, user: str) -> None:
    text = (DEPLOY / "mcpolly.service").read_text()
    text = text.replace("/opt/mcpolly", str(prefix.path)).replace("User=mcpolly", f"User={user}")
    write(unit, text, 0o644)
    systemctl("daemon-reload")
    systemctl("enable", "mcpolly")
    Background(prefix).stop()
    prefix.unit_link.unlink(missing_ok=True)
    prefix.unit_link.symlink_to(unit)
