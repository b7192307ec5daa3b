import json
from pathlib import Path

from mcpolly.events.sqlite.dialect import SQLITE
from mcpolly.projections import PROJECTIONS

PINNED = Path(__file__).parents[2] / "fixtures" / "projections.json"


def test_a_projection_s_tables_change_only_with_its_version():
    """Otherwise an existing database would keep tables that the new fold cannot write."""
    pinned = json.loads(PINNED.read_text())
    for it in PROJECTIONS:
        statements = [
            " ".join(sql.split()) for table in it.tables for sql in table.create(SQLITE, 0)
        ]

        assert pinned.get(f"{it.name} {it.version}") == statements, "Raise its version, and pin it."
