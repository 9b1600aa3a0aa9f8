"""Finds where a source began a new log.

Order has three witnesses: the source's position, the order of delivery, and the commit time. The position decides,
unless the other two both contradict it. Changes are compared only within a key, because a long transaction's
positions are rightly below those of other keys. A truncate or a snapshot bears on every key.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from lakestow import sql
from lakestow.changes.order import ORDER_TIME, STAGE_LENGTH
from lakestow.changes.record import OP, Schema, delivery_of, is_sequenced, sequence_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_AT_ONCE = 1000  # contradictions; any others are found by the next look
_LATEST_TABLE_WIDE = 50


class Contradiction(NamedTuple):
    """The commit times of two changes whose positions are the wrong way round, in microseconds."""

    earlier: int
    later: int


def log_starts(found: Iterable[Contradiction]) -> list[int]:
    """The fewest times at which logs must have begun, so that one lies between the two changes of each pair."""
    starts: list[int] = []
    for pair in sorted(found, key=lambda pair: pair.later):
        if not starts or starts[-1] <= pair.earlier:
            starts.append(pair.later)
    return starts


def contradictions(changes: DataFrame, schema: Schema, table_wide: bool) -> list[Contradiction]:
    """`table_wide` says that there may be truncates or snapshots among the changes."""
    from pyspark.sql.functions import expr

    witnesses = _witnesses(changes, schema)
    pairs = [_within_keys(witnesses, schema)] if schema.keys else []
    if table_wide:
        pairs.append(_across_keys(witnesses))
    if not pairs:
        return []
    both = pairs[0].unionByName(pairs[1]) if len(pairs) > 1 else pairs[0]
    first = both.orderBy(expr("later"), expr("-earlier")).limit(_AT_ONCE)
    return [Contradiction(row.earlier, row.later) for row in first.collect()]


def _witnesses(changes: DataFrame, schema: Schema) -> DataFrame:
    """A change that a restart delivers again keeps the place of its first delivery."""
    from pyspark.sql.functions import expr

    keys = [f"IF({OP} = 'L', NULL, {sql.name(key)}) AS key_{number}" for number, key in enumerate(schema.keys)]
    told = changes.where(is_sequenced()).selectExpr(
        *keys,
        f"{OP} AS op",
        f"substring({sequence_of()}, {STAGE_LENGTH} + 1) AS position",
        f"{ORDER_TIME} AS time",
        f"{delivery_of()} AS delivery",
    )
    told = told.where("time IS NOT NULL AND delivery != ''")
    if schema.keys:  # one shuffle then serves the window too
        told = told.repartition(*_keys(schema))
    # A snapshot counts once, from its first row's time. It may be spread over partitions, so up to its last offset.
    return told.groupBy(*_keys(schema), "op", "position", expr("IF(op = 'L', NULL, time) AS own_time")).agg(
        expr("min(time) AS time"), expr("IF(op = 'L', max(delivery), min(delivery)) AS delivery")
    )


def _within_keys(witnesses: DataFrame, schema: Schema) -> DataFrame:
    before = (
        f"PARTITION BY {', '.join(_keys(schema))} ORDER BY delivery ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    )
    compared = witnesses.where("op NOT IN ('L', 'T')").selectExpr(
        "position", "time", f"max(struct(position, time)) OVER ({before}) AS highest"
    )
    contradicted = compared.where("highest.position > position AND highest.time < time")
    return contradicted.selectExpr("highest.time AS earlier", "time AS later")


def _across_keys(witnesses: DataFrame) -> DataFrame:
    from pyspark.sql.functions import expr

    events = witnesses.selectExpr("struct(op, position, time, delivery) AS event")
    marks = events.where("event.op IN ('L', 'T')").orderBy(expr("-event.time")).limit(_LATEST_TABLE_WIDE)
    pairs = events.crossJoin(marks.selectExpr("event AS mark").hint("broadcast")).selectExpr(
        "IF(event.time < mark.time, event, mark) AS first", "IF(event.time < mark.time, mark, event) AS second"
    )
    contradicted = "first.time < second.time AND first.delivery < second.delivery AND first.position > second.position"
    # A transaction that was open when a snapshot began follows it, with lower positions.
    open_at_snapshot = "first.op = 'L' AND second.op != 'L'"
    return pairs.where(f"{contradicted} AND NOT ({open_at_snapshot})").selectExpr(
        "first.time AS earlier", "second.time AS later"
    )


def _keys(schema: Schema) -> list[str]:
    return [f"key_{number}" for number in range(len(schema.keys))]
