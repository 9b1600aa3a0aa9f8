"""Keeps `<table>_changes`: each distinct change once, and a delete for each row that a truncate or reload removed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import latest, row_values
from lakestow.changes.record import BATCH, CHANGED_AT, OP, POSITION, STORED_COLUMNS, WRITTEN_AT, Schema, sequence_of
from lakestow.changes.resolve import in_force, outcomes
from lakestow.changes.timeline import AT, first_deliveries, micros, removals
from lakestow.jobs.backlog import Backlog
from lakestow.jobs.earlier import kept_from_before, replayed
from lakestow.jobs.work import Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def update_changes(work: Work, backlog: Backlog) -> None:
    state = backlog.state
    events = backlog.events(first_deliveries)
    output = work.output(
        events.where(f"{BATCH} > {backlog.applied}").selectExpr("*", f"{OP} AS stow_was"), state.schema
    )
    schema = output.schema
    # A load row that the filter leaves out removes nothing, and with no keys neither does any other.
    rows = _rows(output.outcomes.where(f"{OP} != 'D'" + " OR stow_was != 'L'" * bool(schema.keys)), schema)

    if backlog.restarted:
        stored = kept_from_before(backlog, "changes", schema)
        if stored is not None and state.epochs[0].cut:  # changes since the cut are in the new log again
            stored = stored.where(f"{OP} = 'L' OR unix_micros({CHANGED_AT}) < {micros(state.epochs[0].begun)}")
    else:
        stored = None if backlog.in_order else backlog.touched(work.table_of("changes").read(schema))
    if schema.keys and not backlog.in_order:
        rows = _with_consequences(work, backlog, rows, stored, schema)
    replaces = backlog.restarted
    if stored is not None and backlog.reloaded and not replaces and not schema.keys:  # such rows cannot be stated again
        stored = replayed(backlog, stored)
        replaces = stored is not None
    if replaces and stored is not None:
        rows = stored.unionByName(rows, allowMissingColumns=True)
    work.write("changes", rows, [], backlog.after(), replaces)


def _rows(events: DataFrame, schema: Schema) -> DataFrame:
    keys, names = set(map(sql.name, schema.keys)), map(sql.name, schema.columns)
    values = (name if name in keys else f"IF({OP} = 'D', NULL, {name}) AS {name}" for name in names)
    return events.selectExpr(*values, POSITION, f"coalesce({CHANGED_AT}, {WRITTEN_AT}, {AT}) AS {CHANGED_AT}", OP)


def _with_consequences(
    work: Work, backlog: Backlog, rows: DataFrame, stored: DataFrame | None, schema: Schema
) -> DataFrame:
    def with_stored(rows: DataFrame) -> DataFrame:
        return rows if stored is None else rows.unionByName(stored.select(*map(sql.name, rows.columns)))

    if backlog.boundaries:
        removed = removals(with_stored(rows), schema.keys, backlog.boundaries).withColumnRenamed(AT, CHANGED_AT)
        rows = rows.unionByName(removed, allowMissingColumns=True)
    order = backlog.state.order
    may_mislead = (
        backlog.reloaded or backlog.state.horizon.partial or backlog.before.seeded or order.new_logs or order.filtered
    )
    if not backlog.restarted and (may_mislead or backlog.state.keep == ["changes"]):
        rows = rows.unionByName(_restated(work, backlog, with_stored(rows), schema))
    return rows


def _restated(work: Work, backlog: Backlog, rows: DataFrame, schema: Schema) -> DataFrame:
    """A key's present state once more, where its last row does not show it.

    Rows are never revised. But a late partial update changes what later ones amount to, changes that were
    stored before a reload or a new log was noticed come after it, and a table that started later lacks
    earlier deletes.
    """
    from pyspark.sql.functions import expr

    state = backlog.state
    truth = work.output(outcomes(in_force(backlog.bearing(), state.horizon), state.schema, state.horizon), state.schema)
    same_key = sql.all_of(f"s.{key} <=> t.{key}" for key in map(sql.name, schema.keys))
    differs = (
        f"IF(s.{OP} = 'D', t.{OP} != 'D', t.{OP} = 'D' OR {row_values(schema, 's.')} != {row_values(schema, 't.')})"
    )
    wrong = truth.outcomes.alias("s").join(latest(rows, schema).alias("t"), expr(same_key), "inner").where(differs)
    own = f"concat('{state.epochs[-1].prefix}', s.{POSITION})"
    last = f"trim(TRAILING '+' FROM t.{POSITION})"  # a trimmed log may know less than the table
    restated = wrong.where(f"{sequence_of(own)} >= {sequence_of(last)}").selectExpr(
        *(f"s.{sql.name(name)}" for name in (*schema.columns, CHANGED_AT, WRITTEN_AT)),
        f"greatest({own}, concat(t.{POSITION}, '+')) AS {POSITION}",
        f"IF(s.{OP} = 'D', 'D', 'U') AS {OP}",
        f"t.{CHANGED_AT} AS {AT}",
    )
    return _rows(restated, schema).select(*map(sql.name, schema.columns | STORED_COLUMNS), OP)
