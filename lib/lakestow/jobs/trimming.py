"""Trims a table's change log, and deals with changes that are older than what it then holds."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values
from lakestow.changes.record import (
    ABSENT,
    BATCH,
    CHANGE_STAGE,
    CHANGED_AT,
    FILE,
    OP,
    POSITION,
    WRITTEN_AT,
    Schema,
    sequence_of,
    source_position,
)
from lakestow.changes.resolve import since_reload
from lakestow.changes.timeline import boundaries_of, micros, unlifted
from lakestow.changes.trimming import marked_events, trimmed
from lakestow.errors import BadInputError
from lakestow.jobs.work import Work
from lakestow.state.ledger import TableState, Trimmed

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SLACK = 1.25  # a trim rewrites the log, so a scheduled one waits until a fair share of it can go


def trim_log(work: Work, only_due: bool, dry_run: bool) -> int:
    """Counts the changes that go. Batch numbers follow the clock, so they say when a change was logged."""
    journal, settings = work.journal, work.source.settings
    state, now = journal.state, time.time()
    until = min(state.applied, int((now - settings.log_retention) * 1000))
    if until <= state.trimmed.batch or state.behind or state.action:
        return 0
    log, schema = work.log_of(state), state.schema
    rows = log.read(schema)
    old = rows.where(f"{BATCH} > {state.trimmed.batch} AND {BATCH} <= {until}")
    latest = f"max(unix_micros(greatest({WRITTEN_AT}, {CHANGED_AT}))) / 1e6"
    facts = (f"min({BATCH})", f"max(IF({OP} = 'L', NULL, {sequence_of()}))", latest)
    first, highest, written = old.selectExpr(*facts).collect()[0]
    if first is None or (only_due and first > (now - _SLACK * settings.log_retention) * 1000):
        return 0

    # A later partial change is completed from the log, and history finds there what made no version.
    keeps_states = (
        settings.partial_updates or settings.landing.producer == "debezium" or bool(settings.where) or state.logs_loads
    )
    boundaries = boundaries_of(rows, state.epochs) if state.horizon.partial else []
    applied = rows.where(f"{BATCH} <= {state.applied}")
    events = marked_events(applied, schema, state.horizon, state.epochs, boundaries, keeps_states)
    kept = trimmed(rows, events, until, state.applied)
    before = rows.count()
    if dry_run:
        return before - kept.count()
    reach = Trimmed(
        state.trimmed.batch, max(state.trimmed.highest, highest or ""), max(state.trimmed.written, written or 0)
    )
    journal.record(replace(state, trimmed=reach))  # first, so that a kill leaves the log with more than is thought
    journal.check_lease()
    log.rewrite(lambda _: kept, schema)
    journal.record(replace(state, trimmed=replace(reach, batch=until)))
    return before - log.read(schema).count()


def without_forgotten(work: Work, changes: DataFrame, state: TableState) -> DataFrame:
    """Deals with changes from before the trim, where the log would have been needed to place them."""
    from pyspark.sql.functions import expr

    is_old = f"{OP} NOT IN ('L', 'T') AND {sequence_of()} <= {sql.literal(state.trimmed.highest)}"
    # A low position with a later commit time is no old change: it may be the first of a new log.
    is_old += f" AND coalesce(unix_micros({CHANGED_AT}) <= {micros(state.trimmed.written)}L, true)"
    only_grows = state.sequenced and ("changes" in state.keep or not state.schema.keys)
    may_be_partial = work.source.settings.partial_updates or work.source.settings.landing.producer == "debezium"
    if not state.trimmed.highest or not (only_grows or may_be_partial):
        return changes
    old = since_reload(
        sql.fenced(changes.selectExpr("*", f"{is_old} AS stow_old"), "stow_old").where("stow_old"), state.horizon
    )
    count, file = old.selectExpr("count(*)", f"min(IF({ABSENT} IS NOT NULL, {FILE}, NULL))").collect()[0]
    if file:
        raise BadInputError(
            file.rpartition("#")[0],
            "it has a partial change that is older than what the change log still holds (log_retention)",
            "Remove the file if it is a repeat. Otherwise run store --reload",
        )
    kind = "changes" if state.schema.keys else state.live_kind
    if not count or not only_grows or not kind or kind not in state.outputs:
        return changes

    # Such a table shows by itself which changes it has had.
    output = work.output(old, state.schema)
    keys = Schema({key: output.schema.columns[key] for key in output.schema.keys}, [])
    values = f"{row_values(output.schema, 'n.')} = {row_values(output.schema, 's.')}"
    if keys.columns:
        same_key = f"{row_values(keys, 'n.')} = {row_values(keys, 's.')}"
        values = f"IF(n.{OP} = 'D', s.{OP} = 'D' AND {same_key}, s.{OP} != 'D' AND {values})"
    same = f"{source_position(f'n.{POSITION}')} = {source_position(unlifted(f's.{POSITION}'))} AND {values}"
    stored = work.table_of(kind).read(output.schema).alias("s")
    repeats = output.outcomes.alias("n").join(stored, expr(same), "left_semi").selectExpr(f"{POSITION} AS stow_repeat")
    return changes.join(repeats, expr(f"{POSITION} = stow_repeat"), "left_anti")


def stored_as_changes(work: Work, state: TableState) -> DataFrame | None:
    """The key, position and time of each stored row's last change, which the log may no longer hold."""
    if (rows := work.live_rows()) is None:
        return None
    changes = rows.selectExpr(
        *map(sql.name, state.schema.keys),
        f"'U' AS {OP}",
        f"{unlifted()} AS {POSITION}",
        CHANGED_AT,
        f"{CHANGED_AT} AS {WRITTEN_AT}",
    )
    return work.in_source_order(changes.where(f"startswith({POSITION}, '{CHANGE_STAGE}')"), state)


def without_overtaken(work: Work, outcomes: DataFrame, state: TableState) -> DataFrame:
    """Leaves out the outcomes that are older than their stored row, once that is placed in its log.

    A row keeps the position that it was stored with, and its change may have been trimmed before its log was noticed.
    """
    from pyspark.sql.functions import expr

    if not state.schema.keys or (stored := stored_as_changes(work, state)) is None:
        return outcomes
    keys = map(sql.name, state.schema.keys)
    is_newer = f"{sequence_of(f's.{POSITION}')} > {sequence_of(f'n.{POSITION}')}"
    overtaken = sql.all_of([*(f"s.{key} <=> n.{key}" for key in keys), is_newer])
    return outcomes.alias("n").join(stored.alias("s"), expr(overtaken), "left_anti")
