"""Signs, in the changes themselves, that earlier ones never landed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.partial import INCOMPLETE, complete, movers, pair_moves
from lakestow.changes.record import ABSENT, BATCH, OP, POSITION, STARRED, Schema, delivery_of
from lakestow.changes.resolve import Horizon

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_IS_UPDATE = f"{OP} = 'U' AND NOT endswith({delivery_of()}, '{STARRED}')"


def keys_first_updated(changes: DataFrame, schema: Schema, moves: bool) -> DataFrame:
    """The keys whose first change is an update, and so says that they had a row before."""
    from pyspark.sql.functions import expr

    first = changes.groupBy(*map(sql.name, schema.keys)).agg(expr(f"min_by({_IS_UPDATE}, {POSITION}) AS stow_updated"))
    keys = first.where("stow_updated").drop("stow_updated")
    return with_keys_of(keys, movers(changes), schema, "left_anti") if moves else keys


def count_inserted_keys(changes: DataFrame, schema: Schema) -> int:
    """Counts the keys that end with a row, and whose first change does not say that they had one before."""
    from pyspark.sql.functions import expr

    is_inserted = f"NOT min_by({_IS_UPDATE}, {POSITION}) AND max_by({OP}, {POSITION}) != 'D'"
    keys = changes.groupBy(*map(sql.name, schema.keys)).agg(expr(f"{is_inserted} AS stow_inserted"))
    return keys.where("stow_inserted").count()


def count_incomplete(changes: DataFrame, schema: Schema, horizon: Horizon, after_batch: int) -> int:
    """Counts the partial changes, of the batches after one, that leave out a value which nothing before them had."""
    partial = changes.where(f"{ABSENT} IS NOT NULL AND {BATCH} > {after_batch}")
    changes = with_keys_of(changes, partial.unionByName(movers(changes)) if horizon.moves else partial, schema)
    if horizon.moves:
        changes = pair_moves(changes, schema)
    completed = complete(changes, schema, marks_incomplete=True)
    return completed.where(f"{INCOMPLETE} AND {BATCH} > {after_batch}").count()
