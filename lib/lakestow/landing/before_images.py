"""Before images: the records that say which key an updated row had."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import (
    ABSENT,
    OP,
    TRIMMED,
    Schema,
    sequence_of,
)
from lakestow.landing.formats.rows import NAME, ROW
from lakestow.landing.problems import PROBLEM

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def add_before_images(records: DataFrame, schema: Schema, numbers: list[int]) -> DataFrame:
    """Gives an update whose old key stands beside its new one a before image of its own."""
    olds = {schema.keys[number]: f"stow_old_{number}" for number in numbers}
    sent = sql.any_of(f"{old} IS NOT NULL" for old in olds.values())
    moved = sql.any_of(f"NOT {old} <=> {sql.name(key)}" for key, old in olds.items())
    images = f"IF({OP} = 'U' AND {PROBLEM} IS NULL AND {sent} AND {moved}, array(true, false), array(false))"
    before = (
        {OP: "'B'", TRIMMED: "0", ABSENT: "NULL"}
        | dict.fromkeys(schema.columns.keys() - set(schema.keys), "NULL")
        | olds
    )
    return records.selectExpr("*", f"explode({images}) AS stow_is_before").selectExpr(
        *(
            f"IF(stow_is_before, {before[name]}, {sql.name(name)}) AS {sql.name(name)}"
            if name in before
            else sql.name(name)
            for name in records.columns
            if name not in olds.values()
        )
    )


def drop_idle_before_images(records: DataFrame, schema: Schema) -> DataFrame:
    """A before image matters only where the key changes, and most updates keep theirs."""
    mine = f"struct({', '.join([f'{sequence_of()} AS stow_sequence', *map(sql.name, schema.keys)])})"
    following = f"lead(IF({OP} = 'U', {mine}, NULL)) OVER (PARTITION BY {NAME} ORDER BY {ROW})"
    good = f"{PROBLEM} IS NULL"
    marked = records.selectExpr("*", f"{OP} = 'B' AND {good} AND {following} <=> {mine} AS stow_idle")
    return marked.where("NOT stow_idle <=> true").drop("stow_idle")
