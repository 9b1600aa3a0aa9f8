"""From changes to outcomes: for each key, the row to put or the word that it is gone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import (
    ABSENT,
    CHANGED_AT,
    FILE,
    OP,
    POSITION,
    WRITTEN_AT,
    Schema,
    sequence_of,
    source_position,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def latest(changes: DataFrame, schema: Schema) -> DataFrame:
    """Each key's last change."""
    return _first_of_each(changes, sql.names(schema.keys), f"{POSITION} DESC")


def distinct_changes(changes: DataFrame, schema: Schema, prefer: str = POSITION) -> DataFrame:
    """Each change once, however many files delivered it: the copy that sorts first by `prefer`.

    A change is known by its sequence, commit time, operation and values, and by how often those came before it
    in its own file. So two identical inserts in one file stay two.
    """
    values = row_values(schema)
    identity = ", ".join([*map(sql.name, schema.keys), source_position(), CHANGED_AT, OP, ABSENT, values])
    occurrence = f"row_number() OVER (PARTITION BY {identity}, {FILE} ORDER BY {POSITION})"
    if schema.keys:  # one shuffle then serves these windows and the ones that follow
        changes = changes.repartition(*map(sql.name, schema.keys))
    numbered = changes.selectExpr("*", f"{occurrence} AS stow_occurrence")
    is_first = f"row_number() OVER (PARTITION BY {identity}, stow_occurrence ORDER BY {prefer}) = 1"
    marked = numbered.selectExpr("*", f"{is_first} AS stow_first")
    is_kept = f"stow_first OR {_sets_a_row_back(schema)}" if schema.keys else "stow_first"
    kept = marked.selectExpr("*", f"{is_kept} AS stow_kept").where("stow_kept")
    return kept.drop("stow_occurrence", "stow_first", "stow_kept")


def _sets_a_row_back(schema: Schema) -> str:
    """SQL: what looks like a repeat is the end of a compressed MySQL transaction, which gives a row earlier values.

    All its changes have one position, so in the next file such a change looks like the first. A replay is sent later.
    """
    transaction = f"OVER (PARTITION BY {sql.names(schema.keys)}, {sequence_of()})"
    from_mysql = f"split_part({POSITION}, ' ', 3) != ''"
    digest = f"IF({from_mysql}, xxhash64({OP}, to_json({row_values(schema)})), NULL)"
    return sql.all_of(
        [
            f"{POSITION} = max({POSITION}) {transaction}",
            f"{WRITTEN_AT} <= min({WRITTEN_AT}) {transaction} + INTERVAL 10 SECONDS",
            f"{digest} != max_by({digest}, IF(stow_first, {POSITION}, NULL)) {transaction}",
        ]
    )


def with_keys_of(rows: DataFrame, others: DataFrame, schema: Schema, how: str = "left_semi") -> DataFrame:
    """The rows whose key is among the others' keys; with `left_anti`, those whose key is not."""
    from pyspark.sql.functions import expr

    aliases = {sql.name(key): f"stow_key_{index}" for index, key in enumerate(schema.keys)}
    keys = others.selectExpr(*(f"{key} AS {alias}" for key, alias in aliases.items()))
    return rows.join(keys, expr(sql.all_of(f"{key} <=> {alias}" for key, alias in aliases.items())), how)


def row_values(schema: Schema, prefix: str = "") -> str:
    """A row's own columns as one value that can be compared."""
    fields = (
        f"'c{index}', {sql.comparable(prefix + sql.name(name), type_name)}"
        for index, (name, type_name) in enumerate(schema.columns.items())
    )
    return f"named_struct({', '.join(fields)})"


def _first_of_each(rows: DataFrame, group: str, order: str) -> DataFrame:
    ranked = rows.selectExpr("*", f"row_number() OVER (PARTITION BY {group} ORDER BY {order}) AS stow_rank")
    return ranked.where("stow_rank = 1").drop("stow_rank")
