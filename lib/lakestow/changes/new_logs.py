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
from lakestow.changes.record import CHANGED_AT, OP, WRITTEN_AT, Schema, delivery_of, is_sequenced, sequence_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_AT_ONCE = 1000  # contradictions; any others are found by the next look
_LATEST_TABLE_WIDE = 50
_LONG_AFTER = 600_000_000  # microseconds, longer than a truncate waits for its lock
_POSITION = f"substring({sequence_of()}, {STAGE_LENGTH} + 1)"


class Contradiction(NamedTuple):
    """The commit times of two changes whose positions are the wrong way round, in microseconds."""

    earlier: int
    later: int
    position: str = ""  # of the earlier one


def log_starts(found: Iterable[Contradiction]) -> list[int]:
    """The fewest times at which logs must have begun, so that one lies between the two changes of each pair."""
    starts: list[int] = []
    for pair in sorted(found, key=lambda pair: pair.later):
        if not starts or starts[-1] <= pair.earlier:
            starts.append(pair.later)
    return starts


def earliest_start(changes: DataFrame, found: Contradiction) -> Contradiction:
    """Moves the later time back to that of the new log's first change, of any key."""
    after = f"{ORDER_TIME} > {found.earlier}L AND {is_sequenced()} AND {_POSITION} < {sql.literal(found.position)}"
    (first,) = changes.where(after).selectExpr(f"min({ORDER_TIME})").collect()[0]
    return found._replace(later=min(found.later, first or found.later))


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
    return [Contradiction(*row) for row in first.collect()]


def _witnesses(changes: DataFrame, schema: Schema) -> DataFrame:
    """A change that a restart delivers again keeps the place of its first delivery."""
    from pyspark.sql.functions import expr

    keys = [f"IF({OP} = 'L', NULL, {sql.name(key)}) AS key_{number}" for number, key in enumerate(schema.keys)]
    told = changes.where(is_sequenced()).selectExpr(
        *keys,
        f"{OP} AS op",
        f"{_POSITION} AS position",
        f"{ORDER_TIME} AS time",
        f"{delivery_of()} AS delivery",
        f"unix_micros(nullif({WRITTEN_AT}, {CHANGED_AT})) AS sent",  # where the producer says when it sent the change
    )
    told = told.where("time IS NOT NULL AND delivery != ''")
    if schema.keys:  # one shuffle then serves the window too
        told = told.repartition(*_keys(schema))
    # A snapshot counts once, from its first row's time. It may be spread over partitions, so up to its last offset.
    return told.groupBy(*_keys(schema), "op", "position", expr("IF(op = 'L', NULL, time) AS own_time")).agg(
        expr("min(time) AS time"),
        expr("min(sent) AS sent"),
        expr("IF(op = 'L', max(delivery), min(delivery)) AS delivery"),
    )


def _within_keys(witnesses: DataFrame, schema: Schema) -> DataFrame:
    """Delivery goes by the files, or by the times of sending: a new Kafka's offsets begin again too."""

    def highest_before(order: str) -> str:
        rows = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
        window = f"PARTITION BY {', '.join(_keys(schema))} ORDER BY {order} NULLS LAST, delivery {rows}"
        return f"IF({order} IS NULL, NULL, max(struct(position, time)) OVER ({window}))"

    compared = witnesses.where("op NOT IN ('L', 'T')").selectExpr(
        "position", "time", f"array({highest_before('delivery')}, {highest_before('sent')}) AS before"
    )
    contradicted = compared.selectExpr("position", "time", "explode(before) AS highest").where(
        "highest.position > position AND highest.time < time"
    )
    return contradicted.selectExpr("highest.time AS earlier", "time AS later", "highest.position AS position")


def _across_keys(witnesses: DataFrame) -> DataFrame:
    from pyspark.sql.functions import expr

    events = witnesses.selectExpr("struct(op, position, time, delivery, sent) AS event")
    marks = events.where("event.op IN ('L', 'T')").orderBy(expr("-event.time")).limit(_LATEST_TABLE_WIDE)
    pairs = events.crossJoin(marks.selectExpr("event AS mark").hint("broadcast")).selectExpr(
        "IF(event.time < mark.time, event, mark) AS first", "IF(event.time < mark.time, mark, event) AS second"
    )
    # The two may be in different partitions, whose offsets say nothing of each other.
    is_later = (
        f"first.delivery < second.delivery OR first.sent < second.sent OR first.time + {_LONG_AFTER} < second.time"
    )
    contradicted = f"first.time < second.time AND ({is_later}) AND first.position > second.position"
    # A transaction that was open when a snapshot began follows it, with lower positions.
    open_at_snapshot = "first.op = 'L' AND second.op != 'L'"
    return pairs.where(f"{contradicted} AND NOT ({open_at_snapshot})").selectExpr(
        "first.time AS earlier", "second.time AS later", "first.position AS position"
    )


def _keys(schema: Schema) -> list[str]:
    return [f"key_{number}" for number in range(len(schema.keys))]
