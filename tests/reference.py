"""The manual's reference tables, from the code. `python -m tests.reference` rewrites them."""

import inspect
import re
from pathlib import Path

import click

from mcpolly.cli import main
from mcpolly.events.event import EVENT_TYPES
from mcpolly.handlers.operation import EVERYONE
from mcpolly.handlers.schemas import argument_schema
from mcpolly.handlers.table import OPERATIONS

DOCS = Path(__file__).parents[1] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(
        "| " + " | ".join(it.replace("|", "\\|") for it in line) + " |\n" for line in lines
    )


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _arguments(operation, hidden):
    schema = argument_schema(operation.arguments)
    names = [name for name in schema["properties"] if name not in hidden]
    return _code(name if name in schema.get("required", ()) else f"{name}?" for name in names)


def roles():
    rows = [
        [f"`{it.name}`", *("yes" if role in it.roles else "" for role in EVERYONE)]
        for it in OPERATIONS
    ]
    return _table(["Operation", *EVERYONE], rows)


def tools():
    rows = [
        [f"`{it.name}`", _arguments(it, it.tool.unlisted), it.description]
        for it in OPERATIONS
        if it.tool
    ]
    return _table(["Tool", "Arguments", "What the model is told"], rows)


def routes():
    rows = [
        [f"`{it.route}`", f"`{it.name}`", _arguments(it, re.findall(r"\{(\w+)\}", it.route))]
        for it in OPERATIONS
        if it.route
    ]
    return _table(["Route", "Operation", "Arguments"], rows)


def events():
    rows = [
        [f"`{name}`", inspect.getdoc(cls), _code(cls.fact_fields[1:]), _code(cls.text_fields)]
        for name, cls in sorted(EVENT_TYPES.items())
    ]
    return _table(["Type", "Meaning", "Facts", "Text"], rows)


def _commands(group, path):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from _commands(command, f"{path}{name} ")
        else:
            context = click.Context(command)
            usage = " ".join([path + name, *command.collect_usage_pieces(context)[1:]])
            records = filter(None, (it.get_help_record(context) for it in command.params))
            options = [flags for flags, _ in records if not flags.startswith("--database")]
            yield [f"`{usage}`", " ".join(command.help.split()), _code(options)]


def commands():
    return _table(["Command", "What it does", "Options"], _commands(main, ""))


def regenerated(page):
    return _BLOCK.sub(lambda it: it[1] + globals()[it[2]]() + it[3], page.read_text())


def published_roles():
    rows = re.findall(r"(?m)^\| `(\w+)` \|((?: \w* \|)+)$", (DOCS / "access.md").read_text())
    return {
        name: {
            role for role, cell in zip(EVERYONE, cells.split("|"), strict=False) if "yes" in cell
        }
        for name, cells in rows
    }


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(regenerated(path))
