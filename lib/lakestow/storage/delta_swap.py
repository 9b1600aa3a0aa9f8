"""Does what the MERGE of `delta.py` does, in one pass over the table's keys where MERGE makes three.

The rows that go are marked in deletion vectors, the new ones are written, and one commit holds both.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyroaring import BitMap64

from lakestow import sql
from lakestow.changes.record import OP, Schema
from lakestow.storage.compaction.statistics import loosened
from lakestow.storage.delta_files import Action, live_actions
from lakestow.storage.delta_transaction import Transaction, removal, settled
from lakestow.storage.delta_vectors import Vectors
from lakestow.storage.table import Hints, Written, differs, not_older

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row

_MOST_ROWS = 2_000_000  # the driver gets a number for each stored row that they meet
_NUMBER = "stow_number"


def files_to_search(transaction: Transaction, schema: Schema, hints: Hints) -> dict[str, Action] | None:
    """Those that may hold the keys, by name. None where this is left to MERGE."""
    if not 0 < hints.rows <= _MOST_ROWS or transaction.properties.get("delta.enableDeletionVectors") != "true":
        return None
    key, found = transaction.physical.get(schema.keys[0].lower()), {}
    for file in live_actions(transaction.path):
        name, statistics = file["path"].rpartition("/")[2], json.loads(file.get("stats") or "{}")
        ends = [statistics.get(f"{end}Values", {}).get(key) for end in ("min", "max")]
        if hints.key_filter and not hints.key_filter.may_overlap(*ends):
            continue
        is_own = re.fullmatch(r"[\w.-]+", name, re.ASCII) and not re.match(r"\w+:|/", file["path"])
        in_file = file.get("deletionVector", {}).get("storageType", "u") == "u"
        if name in found or not (is_own and in_file and "numRecords" in statistics):
            return None
        found[name] = file
    return found


def swap(
    transaction: Transaction,
    files: dict[str, Action],
    outcomes: DataFrame,
    schema: Schema,
    hints: Hints,
    as_stored: Callable[[DataFrame], DataFrame],
    before_commit: Callable[[], None],
) -> Written:
    vectors, gone, idle, deleted = Vectors(transaction.path), dict[str, BitMap64](), [], 0
    replaced = 0
    with settled(outcomes.selectExpr("*", f"monotonically_increasing_id() AS {_NUMBER}")) as numbered:
        for name, verdict, places, numbers in _matches(transaction, files, numbered, schema, hints) if files else ():
            dead = vectors.read(files[name].get("deletionVector"))
            idle += [number for place, number in numbers if place not in dead]
            if live := BitMap64(places) - dead:
                gone[name] = gone.get(name, dead) | live
                deleted += len(live) * (verdict == "deleted")
                replaced += len(live) * (verdict == "replaced")
        added = [file for file in transaction.write(as_stored(_puts(numbered, idle))) if _rows_in(file)]
    left = [name for name in gone if len(gone[name]) < _rows_in(files[name])]
    marked = [
        files[name] | {"deletionVector": vector, "stats": loosened(files[name]["stats"]), "dataChange": True}
        for name, vector in zip(left, vectors.write([gone[name] for name in left]), strict=True)
    ]
    actions = [removal(files[name], changes_data=True) for name in gone] + [{"add": file} for file in marked + added]
    if actions:
        before_commit()
        transaction.commit_changes(actions)
    put = sum(map(_rows_in, added))
    return Written(put, deleted, put - replaced)


def _puts(outcomes: DataFrame, idle: list[int]) -> DataFrame:
    from pyspark.sql.functions import expr

    puts = outcomes.where(f"{OP} != 'D'")
    if not idle:
        return puts
    listed = puts.sparkSession.sql(f"SELECT explode(from_json('{json.dumps(idle)}', 'array<bigint>')) AS stow_idle")
    return puts.join(listed.hint("broadcast"), expr(f"{_NUMBER} = stow_idle"), "left_anti")


def _matches(
    transaction: Transaction, files: dict[str, Action], outcomes: DataFrame, schema: Schema, hints: Hints
) -> list[Row]:
    """For each file and verdict: the places of the rows that go, and of those that stay, with their outcomes' numbers.

    Rows that are gone already are among them, since it is quicker to take those out afterwards.
    """
    from pyspark.sql.functions import expr

    stored = transaction.rows([file | {"deletionVector": None} for file in files.values()])
    file = sql.file_metadata(stored)
    stored = stored.selectExpr("*", f"{file}.file_name AS stow_in", f"{file}.row_index AS stow_at")
    small = hints.few or hints.newest
    if hints.key_filter:
        stored = stored.where(
            (hints.key_filter.in_range if small else hints.key_filter.passes)(sql.name(schema.keys[0]))
        )
    stays = "false" if hints.newest else f"NOT ({not_older()} AND (s.{OP} = 'D' OR {differs(schema, hints)}))"
    pairs = stored.alias("t").join(
        outcomes.hint("broadcast" if small else "shuffle_hash").alias("s"), expr(same_key(schema, hints))
    )
    verdicts = pairs.selectExpr(
        "stow_in",
        f"CASE WHEN {stays} THEN 'stays' WHEN s.{OP} = 'D' THEN 'deleted' ELSE 'replaced' END AS verdict",
        f"IF({stays}, NULL, stow_at) AS place",
        f"IF({stays}, array(stow_at, {_NUMBER}), NULL) AS idle",
    )
    return verdicts.groupBy("stow_in", "verdict").agg(expr("collect_list(place)"), expr("collect_list(idle)")).collect()


def same_key(schema: Schema, hints: Hints) -> str:
    """SQL: of a stored row `t` and an outcome `s`."""
    return sql.all_of(
        f"t.{key} {'=' if hints.key_filter and not number else '<=>'} s.{key}"
        for number, key in enumerate(map(sql.name, schema.keys))
    )


def _rows_in(file: Action) -> int:
    return int(json.loads(file["stats"])["numRecords"])
