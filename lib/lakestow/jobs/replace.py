"""Replaces a table in one step with a full load and the changes since its cut."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from lakestow.changes.latest import with_keys_of
from lakestow.changes.output import live_rows
from lakestow.changes.record import Schema
from lakestow.changes.resolve import in_force, outcomes, since_reload
from lakestow.changes.summary import summarize
from lakestow.errors import HeldBackError
from lakestow.jobs.plan import TablePlan
from lakestow.jobs.work import Work, having
from lakestow.landing.columns import Columns
from lakestow.landing.formats.rows import Piece
from lakestow.state.ledger import TableState

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def replace_table(work: Work, plan: TablePlan, allow_removal: bool) -> None:
    loads, changes = work.routes(plan)
    horizon = replace(plan.state.horizon, load_number=work.journal.next_number())
    with work.loading(replace(plan.state, horizon=horizon), loads) as (state, load):
        state = _log_for_replacement(work, state, changes)
        schema = state.schema if state.schema.columns else work.journal.state.schema
        parts, counts = [], (0, 0, 0)
        if state.logged:
            log = work.log_of(state).read(schema)
            summary = summarize(since_reload(log, state.horizon), schema)
            state = replace(state, applied=state.logged, horizon=state.horizon.past(summary))
            parts.append(live_rows(outcomes(in_force(log, state.horizon), schema, state.horizon), schema))
            counts = (parts[0].count(), summary.load_rows, summary.trimmed)
        if load is not None:
            parts.append(live_rows(work.not_in_log(load, state), schema))
        if not parts and not work.table.exists():
            work.journal.record(state)
            return
        rows = reduce(lambda one, other: one.unionByName(other), parts or [work.table.read().limit(0)])
        removed = check_removal(work, rows, schema, allow_removal)
        work.journal.commit(
            "table", replace(state, schema=schema), lambda number: work.table.overwrite(rows, schema, number)
        )
    work.log_of(state).drop_other_generations()
    work.result.deleted += removed
    work.result.count_puts(*counts)


def check_removal(work: Work, rows: DataFrame, schema: Schema, allowed: bool) -> int:
    """Counts the stored rows that the new ones lack. Too many are more likely a fault than the truth."""
    if not work.table.exists():
        return 0
    stored, old = work.table.read(), work.journal.state.schema
    count = stored.count()
    if schema.keys and [(k, schema.columns[k]) for k in schema.keys] == [(k, old.columns[k]) for k in old.keys]:
        removed = with_keys_of(stored, rows, schema, "left_anti").count()
    else:
        removed = max(0, count - rows.count())
    limit = work.source.settings.max_removed
    if removed > limit * count and not allowed:
        raise HeldBackError(
            f"Held back: this would remove {removed:,} of the table's {count:,} rows, which is more than max_removed "
            f"({limit:.0%}). Nothing was applied. If the landing files are whole, run again with --allow-removal."
        )
    return removed


def _log_for_replacement(work: Work, state: TableState, pieces: list[Piece]) -> TableState:
    """Logs changes for the new table, while the ledger goes on describing the old one."""
    journal = work.journal
    fresh_log = state.generation != journal.state.generation
    if fresh_log:  # an attempt that failed may have left a log, so each has its own
        state = replace(state, generation=journal.next_number())
    after, changes = work.read_changes(state, pieces)
    if changes is None:
        return after

    def append(number: int) -> None:
        work.log_of(after).append(changes, after.schema, number)

    if fresh_log:
        append(number := journal.next_number())
        return replace(after, logged=number)
    change_files = [piece for piece in pieces if not piece.file.is_load]
    old = having(journal.state, change_files, Columns(after.schema, after.hidden))
    journal.commit("log", replace(old, sequenced=after.sequenced), append)
    return replace(after, logged=journal.state.logged)
