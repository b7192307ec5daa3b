"""The `mcpolly` command. Each command imports what it needs when it runs, so `--help` is quick."""

import click

from mcpolly.cli import (
    access,
    audit,
    connect,
    erase,
    knowledge,
    projections,
    resume,
    retention,
    serve,
    skills,
    upkeep,
    watch,
)
from mcpolly.cli.options import database, listening


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@database
@listening
@click.version_option(package_name="mcpolly", message="%(package)s %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """A flight recorder and control tower for AI agents. With no command, it serves."""
    if context.invoked_subcommand is None:
        context.invoke(serve.serve)


for command in (
    serve.serve,
    serve.demo,
    connect.connect,
    connect.disconnect,
    connect.hook,
    connect.relay,
    watch.agents,
    watch.tail,
    resume.resume_session,
    knowledge.index,
    knowledge.search,
    skills.skills,
    access.keys,
    access.reset,
    projections.projections,
    audit.export,
    audit.verify,
    audit.checkpoint,
    erase.erase,
    retention.retention,
    upkeep.backup,
    upkeep.restore,
    upkeep.import_,
    upkeep.move,
    upkeep.doctor,
):
    main.add_command(command)
