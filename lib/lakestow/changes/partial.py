"""Changes that do not stand alone: key updates, and updates that leave columns out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import ABSENT, BATCH, OP, POSITION, Schema, sequence_of
from lakestow.changes.summary import IS_MOVE

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HEIR = "stow_heir"  # on the delete of an old key: the position of the change that took the row over
INCOMPLETE = "stow_incomplete"  # the change leaves out a value that no earlier change of its row had
_LIFE = "stow_life"


def movers(changes: DataFrame) -> DataFrame:
    """Both sides of every key update: the changes that share a sequence with a move."""
    from pyspark.sql.functions import expr

    moves = changes.where(IS_MOVE).selectExpr(f"{sequence_of()} AS stow_move")
    return changes.join(moves, expr(f"{sequence_of()} = stow_move"), "left_semi")


def pair_moves(changes: DataFrame, schema: Schema) -> DataFrame:
    """Turns a before image into the delete of its key, where its update has another key.

    Other before images say nothing, and neither does one whose update is still to come.
    """
    key = _key_text(schema)
    # A load's rows share a sequence; spreading them keeps the windows small.
    window = f"PARTITION BY {sequence_of()}, IF({OP} = 'L', {key}, NULL) ORDER BY struct({POSITION}, {OP})"

    def nearest(condition: str) -> str:
        candidate = (
            f"last(IF({condition}, named_struct('position', {POSITION}, 'key', {key}, 'batch', {BATCH}), NULL), true)"
        )
        return f"coalesce({candidate} OVER ({window} DESC), {candidate} OVER ({window}))"

    update, partial_insert = nearest(f"{OP} = 'U'"), nearest(f"{OP} = 'I' AND {ABSENT} IS NOT NULL")
    paired = changes.selectExpr(
        "*", f"CASE {OP} WHEN 'B' THEN {update} WHEN 'D' THEN {partial_insert} END AS stow_partner"
    )
    return paired.where(f"{OP} != 'B' OR stow_partner.key != {key}").selectExpr(
        *(sql.name(name) for name in changes.columns if name not in (OP, POSITION, BATCH)),
        f"IF({OP} = 'B', greatest({BATCH}, stow_partner.batch), {BATCH}) AS {BATCH}",
        f"IF({OP} = 'B', 'D', {OP}) AS {OP}",
        f"IF({OP} = 'B', stow_partner.position, {POSITION}) AS {POSITION}",
        f"stow_partner.position AS {HEIR}",
    )


def complete(changes: DataFrame, schema: Schema, within: str = "''", marks_incomplete: bool = False) -> DataFrame:
    """Gives each absent column the last value that its row had, under this key or an earlier one.

    No value passes between changes for which the SQL `within` differs.
    """
    earlier = f"PARTITION BY {sql.names(schema.keys)} ORDER BY {POSITION}"
    deletes = f"count_if({OP} = 'D') OVER ({earlier} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    lives = changes.selectExpr("*", f"concat({_key_text(schema)}, {deletes}, {within}) AS {_LIFE}")
    if HEIR in changes.columns:
        lives = _join_lives(lives)

    def last_known(name: str) -> str:
        absent = f"{OP} = 'D' OR array_contains({ABSENT}, {sql.literal(name.lower())})"
        known = f"last(IF({absent}, NULL, named_struct('value', {sql.name(name)})), true)"
        return f"({known} OVER (PARTITION BY {_LIFE} ORDER BY {POSITION}))"

    open_columns = [name for name in schema.columns if name not in schema.keys]
    values = {name: f"{last_known(name)}.value AS {sql.name(name)}" for name in open_columns}
    columns = [values.get(name, sql.name(name)) for name in changes.columns]
    if marks_incomplete:
        lacks_a_value = sql.any_of(f"{last_known(name)} IS NULL" for name in open_columns)
        columns.append(f"{OP} != 'D' AND {lacks_a_value} AS {INCOMPLETE}")
    return lives.selectExpr(*columns)


def _join_lives(lives: DataFrame) -> DataFrame:
    """Names a row's life under a new key after its life under the first.

    The links are followed on the driver, since a chain of key updates has no fixed length. Only digests of
    the keys that were updated go there.
    """
    old = lives.where(f"{HEIR} IS NOT NULL").selectExpr(f"{HEIR} AS link", f"{_LIFE} AS old")
    new = lives.where(f"{OP} != 'D' AND {ABSENT} IS NOT NULL").selectExpr(f"{POSITION} AS link", _LIFE)
    first: dict[str, str] = {}
    for _, old_life, new_life in sorted(old.join(new, "link", "inner").collect()):
        first[new_life] = first.get(old_life, old_life)
    if not first:
        return lives
    names = lives.sparkSession.createDataFrame(list(first.items()), f"{_LIFE} string, stow_first string")
    others = [sql.name(name) for name in lives.columns if name != _LIFE]
    return lives.join(names, _LIFE, "left").selectExpr(*others, f"coalesce(stow_first, {_LIFE}) AS {_LIFE}")


def _key_text(schema: Schema) -> str:
    parts = ", ".join(f"coalesce(hex(CAST({sql.name(key)} AS string)), '-')" for key in schema.keys)
    return f"sha2(concat_ws(',', {parts}), 256)"
