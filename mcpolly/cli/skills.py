"""`mcpolly skills`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpolly.cli.options import as_json, database, on_host

if TYPE_CHECKING:
    from mcpolly.cli.host import Host
    from mcpolly.handlers.skills.drafts import Draft

# Each commit holds the write lock, and tells the clients.
_SKILLS_A_COMMIT, _BYTES_A_COMMIT = 1000, 16 * 1024 * 1024

_collections = click.option(
    "--collection",
    "--collections",
    "collections",
    multiple=True,
    metavar="NAME",
    help="May repeat.",
)


@click.group()
@database
def skills() -> None:
    """List, import, export, restore and delete skills."""


@skills.command("list")
@_collections
@click.option("--deleted", is_flag=True, help="The deleted ones instead.")
@as_json
@on_host
async def list_(host: Host, collections: tuple[str, ...], deleted: bool, json: bool) -> None:
    """List the skills, by name."""
    from mcpolly.cli.output import listing
    from mcpolly.handlers.skills.reading import list_skills

    listing(
        await host.call(list_skills, collections=",".join(collections), deleted=deleted),
        {
            "NAME": lambda skill: skill.name,
            "VERSION": lambda skill: skill.version,
            "COLLECTIONS": lambda skill: ",".join(skill.collections),
            "USES": lambda skill: skill.uses,
            "RATING": lambda skill: skill.rating or "",
            "DESCRIPTION": lambda skill: skill.description,
        },
        json=json,
        empty="There are no such skills. Add some with `mcpolly skills import`.",
    )


@skills.command("import")
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@_collections
@on_host
async def import_(host: Host, paths: tuple[Path, ...], collections: tuple[str, ...]) -> None:
    """Publish or update the skills in a folder, a tree of folders, or one file."""
    from mcpolly.cli.output import counted
    from mcpolly.handlers.skills.publishing import Drafts, import_skills

    await host.open()
    chosen = Drafts.read({"drafts": (), "collections": ",".join(collections)}).collections
    drafts, failed = _read_all(paths)
    if not (drafts or failed):
        raise click.ClickException("There is no SKILL.md there.")
    changed, part, size = 0, [], 0
    for made in drafts:
        part.append(made)
        size += sum(len(it.data) for it in made.files)
        if made is drafts[-1] or len(part) >= _SKILLS_A_COMMIT or size >= _BYTES_A_COMMIT:
            changed += await host.call(import_skills, drafts=part, collections=chosen)
            part, size = [], 0
    unchanged = f", with no change to {len(drafts) - changed:,}" if changed < len(drafts) else ""
    click.echo(f"Imported {counted(len(drafts), 'skill')}{unchanged}.")
    if failed:
        raise SystemExit(1)


def _read_all(tops: tuple[Path, ...]) -> tuple[list[Draft], int]:
    from mcpolly.cli import skill_folders
    from mcpolly.cli.output import warn
    from mcpolly.events.refusals import Invalid, TooLarge

    drafts: dict[str, tuple[Path, Draft]] = {}
    failed = 0
    for top, main in ((it, found) for it in tops for found in skill_folders.find(it)):
        try:
            made = skill_folders.read(main, top)
            first, earlier = drafts.setdefault(made.name, (main, made))
            if earlier.files != made.files:
                raise Invalid(f"name is {made.name}, which {first} has too.")
        except (Invalid, TooLarge, OSError) as problem:
            failed += 1
            warn(f"Not imported: {main}: {str(problem).removeprefix('SKILL.md: ')}")
        else:
            for notice in made.notices:
                warn(f"Notice: {main}: {notice}")
    return [made for _, made in drafts.values()], failed


@skills.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_collections
@click.option("--force", is_flag=True, help="Replace folders that hold something else.")
@on_host
async def export(
    host: Host, folder: Path, names: tuple[str, ...], collections: tuple[str, ...], force: bool
) -> None:
    """Write skills as folders inside FOLDER, such as ~/.claude/skills."""
    from mcpolly.cli import skill_folders
    from mcpolly.cli.output import counted, warn
    from mcpolly.events.refusals import NotFound
    from mcpolly.handlers.skills.reading import export_skill, list_skills

    chosen = [it.name for it in await host.call(list_skills, collections=",".join(collections))]
    written = 0
    wanted = [it.lower() for it in names] or chosen
    for name in wanted:
        if name not in chosen:
            among = f" in {', '.join(collections)}" if collections else ""
            warn(f"Not exported: no skill{among} is named {name}. See `mcpolly skills list`.")
            continue
        try:
            files, target = await host.call(export_skill, name=name), folder / name
            is_there = target.exists() or target.is_symlink()
            if is_there and skill_folders.holds(target, files):
                written += 1
            elif is_there and not force:
                warn(f"Not exported: {target} exists, and differs. Pass --force to replace it.")
            else:
                folder.mkdir(parents=True, exist_ok=True)
                skill_folders.write(target, files)
                written += 1
        except (NotFound, OSError) as problem:
            warn(f"Not exported: {name}: {problem}")
    click.echo(f"Exported {counted(written, 'skill')} to {folder}.")
    if written < len(wanted):
        raise SystemExit(1)


@skills.command()
@click.argument("name")
@click.argument("version", type=int)
@on_host
async def restore(host: Host, name: str, version: int) -> None:
    """Publish an earlier version of a skill again, even of a deleted one."""
    from mcpolly.handlers.skills.publishing import restore_skill

    saved = await host.call(restore_skill, name=name, version=version)
    click.echo(f"Restored as version {saved.version}." if saved.changed else "It is so already.")


@skills.command()
@click.argument("name")
@on_host
async def delete(host: Host, name: str) -> None:
    """Take a skill out of the registry. Its versions stay, and can be restored."""
    from mcpolly.handlers.skills.publishing import delete_skill

    await host.call(delete_skill, name=name)
    click.echo("Deleted.")
