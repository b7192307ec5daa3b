"""Counts of a projection's rows in equal stretches of time, for sparklines."""

from collections.abc import Collection

from mcpolly.events.database import Sql


async def trends(
    sql: Sql, rows: str, keys: Collection[int], end: int, step: int, steps: int, cap: int
) -> dict[int, list[int]]:
    """`rows` is a table and a condition on `subject`, whose index goes on with `at`.

    Counting stops at `cap`, so the work does not grow with the log.
    """
    if not keys:
        return {}
    few = f"SELECT 1 FROM {rows} AND at > ? AND at <= ? LIMIT {cap:d}"
    counts = ",".join([f"(SELECT count(*) FROM ({few}) AS few)"] * steps)
    bounds = [end - step * (back - edge) for back in range(steps, 0, -1) for edge in (0, 1)]
    subjects = ",".join(f"({key:d})" for key in keys)
    found = await sql.fetch(
        f"WITH subjects (subject) AS (VALUES {subjects}) SELECT subject, {counts} FROM subjects",
        *bounds,
    )
    return {key: values for key, *values in found}
