"""The demo's skills, and some uses of them."""

from typing import Any

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.recorder import Recorder
from mcpolly.handlers.skills.publishing import publish_skill, update_skill
from mcpolly.handlers.skills.using import complete_skill, get_skill

_MIGRATION = """# Migrating a table

1. Copy the rows in batches of 1,000.
2. Switch reads to the new table.
"""
_REVIEW = """# Reviewing a diff

Read the tests first. Then go through [the checklist](checklist.md).
"""


async def add_skills(recorder: Recorder) -> None:
    async def do(operation: Operation[Any], **given: Any) -> None:
        await operation(recorder, HOST, given)

    async def follow(skill: str, agent: str, rating: int, outcome: str) -> None:
        await do(get_skill, skill=skill, agent_id=agent)
        await do(complete_skill, skill=skill, agent_id=agent, rating=rating, outcome=outcome)

    about, files = "Review a change before it is merged.", {"checklist.md": "- Is it tested?\n"}
    await do(publish_skill, name="demo-review", description=about, content=_REVIEW, files=files)
    await follow("demo-review", "demo-reviewer", 4, "Found a missing test")
    name, about = "demo-migration", "Move a live table without downtime."
    await do(publish_skill, name=name, description=about, content=_MIGRATION, collections="data")
    await follow(name, "demo-migrator", 2, "Switched before the counts matched")
    await do(
        update_skill, name=name, content=_MIGRATION.replace("2.", "2. Compare the counts.\n3.")
    )
    await follow(name, "demo-migrator", 5, "No rows were lost")
