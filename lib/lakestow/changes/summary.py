"""What one pass over some changes tells about the work that applying them needs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.key_filter import KeyFilter, key_filter_of
from lakestow.changes.order import ORDER_TIME
from lakestow.changes.record import (
    ABSENT,
    CHANGED_AT,
    FILE,
    OP,
    POSITION,
    STARRED,
    TRIMMED,
    WRITTEN_AT,
    Schema,
    is_sequenced,
    sequence_of,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A change that may carry a row from one key to another: a before image, or an insert that lacks values.
IS_MOVE = f"({OP} = 'B' OR ({OP} = 'I' AND {ABSENT} IS NOT NULL))"


@dataclass(frozen=True)
class Summary:
    rows: int
    bytes: int  # about how much memory they take
    load_rows: int
    updates: int
    deletes: int
    marks: int  # before images and truncates
    earliest: int | None  # these three times are in microseconds
    latest: int | None
    loaded_at: int | None  # when the last load row was written
    lowest: str | None
    highest: str | None
    truncated_at: str | None
    may_repeat: bool  # several files hold one stretch of the sequence
    partial: bool
    moves: bool
    trimmed: int
    lowest_load: str | None
    snapshot: tuple[str, float] | None  # the sequence and first time of the last snapshot in the stream
    opened: str | None  # the sequence of the last one whose first row said that it was the first
    first_change: float | None  # when it was written
    lowest_change: str | None  # the lowest sequence that is no load row's
    has_witnesses: bool  # some have both a position in the source and a time
    load_files: list[str]
    key_filter: KeyFilter | None


def summarize(changes: DataFrame, schema: Schema, in_order: bool = False) -> Summary:
    """`in_order` says that no two files are to be suspected of holding the same changes."""
    sizes = (
        f"coalesce(octet_length(CAST({sql.name(name)} AS string)), 0L)"
        for name, kind in schema.columns.items()
        if kind in ("string", "binary") or "<" in kind
    )
    time = f"unix_micros(coalesce({CHANGED_AT}, IF({OP} = 'L', NULL, {WRITTEN_AT})))"
    streamed = f"{OP} = 'L' AND {is_sequenced()}"
    row = changes.selectExpr(
        "count(*) AS rows",
        f"coalesce(sum({sql.total(sizes)}), 0) + count(*) * {200 + 16 * len(schema.columns)} AS bytes",
        f"count_if({OP} = 'L') AS load_rows",
        f"count_if({OP} = 'U') AS updates",
        f"count_if({OP} = 'D') AS deletes",
        f"count_if({OP} IN ('B', 'T')) AS marks",
        f"min({time}) AS earliest",
        f"max({time}) AS latest",
        f"max(IF({OP} = 'L', unix_micros({WRITTEN_AT}), NULL)) AS loaded_at",
        f"min({sequence_of()}) AS lowest",
        f"max({sequence_of()}) AS highest",
        f"max(IF({OP} = 'T', {POSITION}, NULL)) AS truncated_at",
        f"coalesce(min({FILE}) < max({FILE}), false) AS may_repeat",
        f"count({ABSENT}) > 0 AS partial",
        f"count_if({IS_MOVE}) > 0 AS moves",
        f"min(IF({streamed}, {sequence_of()}, NULL)) AS lowest_load",
        f"max(IF({streamed}, struct({sequence_of()}, -unix_micros({WRITTEN_AT})), NULL)) AS snapshot",
        f"max(IF({streamed} AND endswith({POSITION}, '{STARRED}'), {sequence_of()}, NULL)) AS opened",
        f"min(IF({OP} != 'L', unix_micros({WRITTEN_AT}), NULL)) / 1e6 AS first_change",
        f"min(IF({OP} != 'L', {sequence_of()}, NULL)) AS lowest_change",
        f"count_if({is_sequenced()} AND {ORDER_TIME} IS NOT NULL) > 0 AS has_witnesses",
        f"collect_set(IF({OP} = 'L', {FILE}, NULL)) AS load_files",
        f"coalesce(sum({TRIMMED}), 0) AS trimmed",
        f"{key_filter_of(schema)} AS key_filter",
    ).collect()[0]
    snapshot, keys = row.snapshot and (row.snapshot[0], -row.snapshot[1] / 1e6), row.key_filter
    return Summary(
        **{
            **row.asDict(),
            "key_filter": keys and KeyFilter(keys[0], keys[1], keys[2], changes, schema.keys[0]),
            "snapshot": snapshot,
            "may_repeat": row.may_repeat and not in_order and _overlap(changes),
        }
    )


def _overlap(changes: DataFrame) -> bool:
    """Looking for repeats compares every value, and this look at two columns mostly spares that."""
    from pyspark.sql.functions import expr

    ends = (expr(f"{end}({sequence_of()})") for end in ("min", "max"))
    ranges = sorted(tuple(row[1:]) for row in changes.groupBy(FILE).agg(*ends).collect())
    return any(later[0] <= earlier[1] for earlier, later in pairwise(ranges))
