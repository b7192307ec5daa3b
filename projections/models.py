"""The names of the models that agents have used."""

from collections.abc import Collection
from typing import NamedTuple, cast

from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.events.event import Recorded
from mcpolly.events.usage import ModelNamed
from mcpolly.projections.projection import Projection, Table


class ModelName(NamedTuple):
    position: int
    name: str | None


def fold(record: Recorded, _: None) -> tuple[ModelName]:
    return (ModelName(record.position, cast(ModelNamed, record.event).name),)


_MODELS = Table("models", ModelName, key="position", indexes=["name"])


async def scrub(sql: Transaction, number: int) -> None:
    sql.execute(
        f"UPDATE {_MODELS.copy(number)} SET name = NULL "
        "WHERE position IN (SELECT position FROM erased)"
    )


MODELS = Projection[None](
    "models",
    version=1,
    events=(ModelNamed,),
    fold=fold,
    feeds=(_MODELS,),
    copies_text=(ModelNamed,),
    scrub=scrub,
)


async def model_named(sql: Sql, name: str) -> int | None:
    rows = await sql.fetch("SELECT position FROM models WHERE name = ?", name)
    return rows[0][0] if rows else None


async def model_names(sql: Sql, models: Collection[int]) -> dict[int, str | None]:
    return dict(await sql.fetch(f"SELECT * FROM models WHERE position IN ({listed(models)})"))
