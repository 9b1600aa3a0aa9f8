"""Places changes in the source's order, where the positions that it gave them do not sort by themselves.

After a failover or a restore, a source's positions begin again. That is a *new log*, and its changes get the time
at which it began in front of their positions. The change log is placed each time that it is read, so a new log
that is noticed late also moves the changes that were logged before.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import (
    CHANGE_STAGE,
    CHANGED_AT,
    LOAD_PREFIX_LENGTH,
    LOG_DIGITS,
    LOG_MARK,
    OP,
    POSITION,
    STARRED,
    WRITTEN_AT,
    Schema,
    delivery_of,
    is_sequenced,
    sequence_of,
    without_log,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# SQL. A snapshot's rows were never committed, so they count from when they were sent.
ORDER_TIME = f"unix_micros(IF({OP} = 'L', {WRITTEN_AT}, {CHANGED_AT}))"
STAGE_LENGTH = f"IF({OP} = 'L', {LOAD_PREFIX_LENGTH}, {len(CHANGE_STAGE)})"

# MySQL's sequence is the stage, 10 digits of binlog number, 12 of pos and 10 of row.
_UP_TO_ROW = 23
_ANY_ROW = "9" * 10
_MYSQL_LENGTH = _UP_TO_ROW + len(_ANY_ROW)


@dataclass(frozen=True)
class SentBefore:
    """How far a stream had got when it began a later snapshot."""

    begun: int
    last_commit: int
    highest: str  # the highest sequence


@dataclass(frozen=True)
class SourceOrder:
    """What has been found out about a source's order. Times are in microseconds."""

    new_logs: list[int] = field(default_factory=list)  # the commit time at which each began
    filtered: dict[str, int] = field(default_factory=dict)  # when each partial snapshot began, by its position
    whole: list[str] = field(default_factory=list)  # the positions of the later snapshots that hold every row
    sent_before: list[SentBefore] = field(default_factory=list)  # one for each later snapshot


def placed(changes: DataFrame, order: SourceOrder, schema: Schema, from_debezium: bool) -> DataFrame:
    """Change records with the positions that they have in this order. Placing them twice does no harm."""
    if order.filtered:
        changes = _with_filtered_snapshots(changes, order, schema)
    if from_debezium:
        changes = _changed(changes, {POSITION: _mysql_row_last()})
    if order.sent_before:
        changes = _changed(changes, {WRITTEN_AT: _first_sent(order.sent_before)})
    if not order.new_logs and not order.filtered:
        return changes
    after_failover = _last_begun(order.new_logs, ORDER_TIME)
    after_snapshot = _last_begun(order.filtered.values(), f"unix_micros({WRITTEN_AT})")
    log = f"greatest({after_failover}, {after_snapshot})"
    moved = f"concat(left({POSITION}, {STAGE_LENGTH}), {log}, substring({without_log()}, {STAGE_LENGTH} + 1))"
    return _changed(changes, {POSITION: f"IF({is_sequenced()}, {moved}, {POSITION})"})


def snapshot_position(sequence: str) -> str:
    """Of a snapshot row's sequence, the part that the source gave."""
    position = sequence[LOAD_PREFIX_LENGTH:]
    return position[len(LOG_MARK) + LOG_DIGITS :] if position.startswith(LOG_MARK) else position


def with_any_row(sequence: str) -> str:
    """Format 1 had MySQL's row in the sequence. Gives what such a sequence is once it is placed."""
    return sequence[:_UP_TO_ROW] + _ANY_ROW if len(sequence) == _MYSQL_LENGTH and sequence.isdigit() else sequence


def _mysql_row_last() -> str:
    """A compressed transaction has one pos, and row begins again with each statement. So delivery decides first."""
    row = f"substring({POSITION}, {_UP_TO_ROW + 1}, {len(_ANY_ROW)})"
    is_mysql = f"{OP} != 'L' AND instr({POSITION}, ' ') = {_MYSQL_LENGTH + 1} AND {row} != '{_ANY_ROW}'"
    is_mysql += f" AND {sequence_of()} RLIKE '^[0-9]+$'"
    moved = f"concat(left({POSITION}, {_UP_TO_ROW}), '{_ANY_ROW} ', {delivery_of()}, ' ', {row})"
    return f"IF({is_mysql}, {moved}, {POSITION})"


def _first_sent(snapshots: list[SentBefore]) -> str:
    """SQL: a change that a restart sends again after a snapshot still counts as sent before it."""
    sequence = without_log(sequence_of())
    is_change = f"{OP} != 'L' AND {is_sequenced()}"
    replayed = (
        (
            f"{is_change} AND unix_micros({CHANGED_AT}) <= {each.last_commit}L"
            f" AND {sequence} <= {without_log(sql.literal(each.highest))}",
            f"least({WRITTEN_AT}, timestamp_micros({each.begun - 1}L))",
        )
        for each in sorted(snapshots, key=lambda each: each.begun)
    )
    return sql.first_of(replayed, WRITTEN_AT)


def _with_filtered_snapshots(changes: DataFrame, order: SourceOrder, schema: Schema) -> DataFrame:
    """A snapshot of some rows replaces only those. They become updates, which come first in a log of their own."""
    position = f"substring({without_log(sequence_of())}, {LOAD_PREFIX_LENGTH + 1})"
    begun = sql.first_of(
        (f"{OP} = 'L' AND {is_sequenced()} AND {position} = {sql.literal(each)}", f"timestamp_micros({time}L)")
        for each, time in order.filtered.items()
    )
    is_filtered = f"{begun} IS NOT NULL"
    if not schema.keys:  # its rows cannot be told from those that are stored
        return sql.fenced(changes, OP, POSITION).where(f"NOT {is_filtered}")
    first_in_log = f"concat('{CHANGE_STAGE} ', trim(TRAILING '{STARRED}' FROM {delivery_of()}), '{STARRED}')"
    return _changed(
        changes,
        {
            OP: f"IF({is_filtered}, 'U', {OP})",
            POSITION: f"IF({is_filtered}, {first_in_log}, {POSITION})",
            CHANGED_AT: f"coalesce({begun}, {CHANGED_AT})",
            WRITTEN_AT: f"coalesce({begun}, {WRITTEN_AT})",
        },
    )


def _last_begun(starts: Iterable[int], time: str) -> str:
    """SQL: the mark of the last log that had begun by a time. The first log has none."""
    marks = [(f"{time} >= {start}L", f"'{LOG_MARK}{start:0{LOG_DIGITS}d}'") for start in sorted(starts, reverse=True)]
    return sql.first_of(marks, "''")


def _changed(rows: DataFrame, values: dict[str, str]) -> DataFrame:
    return rows.selectExpr(
        *(f"{values[name]} AS {name}" if name in values else sql.name(name) for name in rows.columns)
    )
