"""From outcomes to the rows of a `current` table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import OP, STORED_COLUMNS, Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def live_rows(outcomes: DataFrame, schema: Schema) -> DataFrame:
    held = set(outcomes.columns)
    return outcomes.where(f"{OP} != 'D'").selectExpr(
        *(
            f"CAST({sql.name(name) if name in held else 'NULL'} AS {kind}) AS {sql.name(name)}"
            for name, kind in (schema.columns | STORED_COLUMNS).items()
        )
    )
