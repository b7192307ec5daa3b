"""The program behind install.sh, upgrade.sh and an installation's bin folder.

It runs before MCPolly is installed, so it uses only the standard library.
"""

import os
import signal
import sys
from pathlib import Path

if sys.version_info[:2] != (3, 14):
    sys.exit(f"MCPolly needs Python 3.14, not {sys.version.split()[0]}. Set PYTHON.")

from install import install
from prefix import Failed, Prefix, flag, say
from releases import Source
from service import service_of
from upgrade import recover, upgrade

USAGE = """usage: {verb}.sh [FOLDER | WHEEL | GIT_URL]

The default is the checkout that holds this script.

  MCPOLLY_INSTALL_DIR     /opt/mcpolly for root, ~/.local/share/mcpolly for others
  MCPOLLY_VERSION         a git tag, branch or commit
  MCPOLLY_DRY_RUN=1       print the plan and change nothing
  MCPOLLY_SKIP_BACKUP=1   upgrade without a backup
  MCPOLLY_HEALTH_SECONDS  how long a start may take (600)
  MCPOLLY_USER            whom root's installation runs as (mcpolly)
  MCPOLLY_UNIT_DIR        where the systemd unit goes (/etc/systemd/system)
  PYTHON                  the Python to build with (python3.14)
"""


def deploy(verb: str, arguments: list[str]) -> None:
    if len(arguments) > 1 or any(it.startswith("-") for it in arguments):
        sys.stdout.write(USAGE.format(verb=verb))
        sys.exit(0 if arguments[0] in ("-h", "--help") else 2)
    source = Source.named(*arguments)
    (install if verb == "install" else upgrade)(Prefix.chosen(), source, flag("MCPOLLY_DRY_RUN"))


def control(prefix: Prefix, arguments: list[str]) -> None:
    service = service_of(prefix)
    if arguments == ["status"]:
        running = service.running()
        say("MCPolly is running." if running else "MCPolly is stopped.")
        sys.exit(0 if running else 3)
    if arguments not in (["start"], ["stop"], ["restart"]):
        say("usage: mcpolly-service start | stop | restart | status")
        sys.exit(2)
    with prefix.locked():
        recover(prefix)
        if arguments != ["start"]:
            service.stop()
        if arguments != ["stop"]:
            service.start()


def run(prefix: Prefix, arguments: list[str]) -> None:
    """Become `mcpolly`, with the service's settings and as its user."""
    if prefix.journal.exists():
        raise Failed(
            "An upgrade is under way, and a rollback would drop what this command writes. "
            f"If it was cut off, run {prefix.path}/bin/mcpolly-service start."
        )
    environment = prefix.environment()
    if owner := prefix.other_owner():
        os.setgroups([])
        os.setgid(owner.pw_gid)
        os.setuid(owner.pw_uid)
    program = str(prefix.current / "bin" / "mcpolly")
    os.execve(program, [program, *arguments], environment)


def main(verb: str, *arguments: str) -> None:
    if verb == "run":
        run(Prefix(Path(arguments[0])), list(arguments[1:]))
    # The service's user must be able to read the code. What is private says so itself.
    os.umask(0o022)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A signal that nohup ignores stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if verb == "service":
        control(Prefix(Path(arguments[0])), list(arguments[1:]))
    else:
        deploy(verb, list(arguments))


try:
    main(*sys.argv[1:])
except (Failed, OSError) as problem:
    say(f"Error: {problem}")
    sys.exit(1)
except KeyboardInterrupt:
    say("Interrupted.")
    sys.exit(1)
