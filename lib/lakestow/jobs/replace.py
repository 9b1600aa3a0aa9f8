"""Replaces a table in one step with a full load and the changes since its cut."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.output import in_shape
from lakestow.changes.record import RECORD_COLUMNS, Schema
from lakestow.changes.resolve import in_force, outcomes, since_reload
from lakestow.changes.summary import Summary, summarize
from lakestow.changes.timeline import Epoch
from lakestow.errors import HeldBackError
from lakestow.jobs import gaps
from lakestow.jobs.actions import prepare_table
from lakestow.jobs.ordering import with_new_logs, with_snapshot_known
from lakestow.jobs.outputs import catch_up
from lakestow.jobs.questions import grown_load_question
from lakestow.jobs.reload_checks import differs_from_earlier_changes, with_commit_clock
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.work import Work, columns_of, having
from lakestow.landing.formats.rows import Piece
from lakestow.landing.loads import Load
from lakestow.state.ledger import TableState
from lakestow.state.runs import Gaps

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def replace_table(work: Work, plan: TablePlan) -> None:
    loads, changes = work.routes(plan)
    if plan.state.generation != work.journal.state.generation:
        work.clear_quarantine()
    horizon = replace(plan.state.horizon, load_number=work.journal.next_number())
    with work.loading(replace(plan.state, horizon=horizon), loads) as (state, load):
        logged = load.rows if state.logs_loads else None
        state = _log_for_replacement(work, state, changes, logged)
        state = with_commit_clock(work, state)
        if plan.may_be_first_load and differs_from_earlier_changes(work, state, load.rows):
            raise grown_load_question(work.source.name, plan.loads[0].file.name)
        if plan.truncated_by:
            work = replace(work, options=replace(work.options, allow_removal=True))
        begun = max((piece.written for piece in plan.loads), default=None) if work.source.settings.snapshots else None
        publish(work, state, load if logged is None else Load(None, load.columns), plan.truncated_by or begun)
    if logged is not None:
        work.result.trimmed_times -= load.trimmed  # they were counted in the log


def publish(work: Work, state: TableState, load: Load, begun: float | None = None) -> None:
    """Makes the table what a load and the whole log give. `begun` dates a new start that has no cut."""
    schema = state.schema if state.schema.columns else work.journal.state.schema
    outputs, counts = [], (0, 0, 0)
    if state.logged:
        state, summary = _in_source_order(work, replace(state, schema=schema, applied=0))
        log, horizon = work.log_of(state).read(schema), state.horizon.past(summary)
        anew = replace(state, gaps=Gaps(offset_gaps=state.gaps.offset_gaps))
        unseen = 0
        if gaps.may_have_unseen_updates(work, state, summary):
            unseen = gaps.unseen_in_rows(work, state, log, summary, horizon, load.rows)
        anew = gaps.with_gaps(anew, gaps.missing_values(work, state, summary, horizon), unseen)
        state = replace(anew, applied=state.logged, horizon=horizon)
        outputs.append(work.output(outcomes(in_force(log, state.horizon), schema, state.horizon), schema))
        counts = (outputs[0].live_rows().count(), summary.load_rows, summary.trimmed)
    if load.rows is not None:
        outputs.append(work.output(work.not_in_log(load.rows, state), schema))
    if not outputs and not work.journal.state.stored:
        work.journal.record(state)
        return

    outputs = outputs or [work.output(sql.no_rows(work.spark, RECORD_COLUMNS | schema.columns), schema)]
    rows = reduce(lambda one, other: one.unionByName(other), (output.live_rows() for output in outputs))
    state = replace(state, schema=schema, waiting=None, epochs=_epochs(work, state, begun))
    if "current" in state.keep:
        work.result.deleted += _replace_current(work, rows, state)
    else:
        work.result.deleted += _removed(work, rows, schema)
        work.journal.record(work.placed(state, None))
    catch_up(work)
    work.log_of(state).drop_other_generations()
    work.result.loaded += load.count
    work.result.count_puts(*counts)


def _in_source_order(work: Work, state: TableState) -> tuple[TableState, Summary]:
    """Follows the new logs and the later snapshots that the whole log shows, and sums up what then counts."""
    while True:
        log = work.log_of(state).read(state.schema)
        summary = summarize(since_reload(log, state.horizon), state.schema)
        if reordered := with_new_logs(work, state, log, summary):
            state = reordered
        elif recut := state.horizon.recut(summary):
            known = with_snapshot_known(work, state, recut)
            state = replace(known, horizon=recut) if known.order.filtered == state.order.filtered else known
        else:
            return state, summary


def _replace_current(work: Work, rows: DataFrame, state: TableState) -> int:
    """Counts the rows that go."""
    journal, schema = work.journal, state.schema
    work.guard_partitions(rows, schema.keys, journal.state)
    was_stored = "current" in journal.state.outputs
    if not was_stored:
        prepare_table(work, rows, schema.keys)
    removed = 0 if was_stored and journal.state.action else _removed(work, rows, schema)
    if was_stored and work.options.reload:
        prepare_table(work, rows, schema.keys)
    after, table = work.placed(state, "current"), work.table
    stored = after.outputs["current"]
    after = after.having("current", replace(stored, place=replace(stored.place, adopted=False), version=0))
    journal.commit("current", after, lambda number: table.overwrite(rows, schema, number))
    return removed


def _epochs(work: Work, state: TableState, begun: float | None) -> list[Epoch]:
    """Starting again from the same files is the same epoch. A later cut, a snapshot or a truncate begins another."""
    old, cut, clocks = work.journal.state, state.horizon.cut, state.horizon.clocks
    last = old.epochs[-1]
    epoch = replace(last, load_number=state.horizon.load_number, cut=cut, clocks=clocks)
    is_snapshot = work.source.settings.snapshots
    if old.stored and (is_snapshot or begun):
        epoch = replace(epoch, number=last.number + 1, begun=begun or last.begun)
    elif old.stored and cut != last.cut:
        epoch = replace(epoch, number=last.number + 1, begun=cut - clocks.own if cut else 0)
    if state.generation != old.generation or is_snapshot or not state.logs_loads:
        return [epoch]
    return [*(each for each in old.epochs if each.number < epoch.number), epoch]


def guard_removal(work: Work, removed: int, stored: int) -> None:
    """Losing most of a table is more likely a fault in the landing zone than the truth."""
    limit = work.source.settings.max_removed
    if removed > limit * stored and not (work.options.allow_removal or work.options.answer == "whole"):
        raise HeldBackError(
            f"Held back: this would remove {removed:,} of the table's {stored:,} rows, which is more than max_removed "
            f"({limit:.0%}). Nothing was applied. If the landing files are whole, run again with --allow-removal."
        )


def _removed(work: Work, rows: DataFrame, schema: Schema) -> int:
    """Counts the stored rows that the new ones lack."""
    if (stored := work.live_rows()) is None:
        return 0
    count, old = stored.count(), work.journal.state.schema
    if schema.keys and [(k, schema.columns[k]) for k in schema.keys] == [(k, old.columns[k]) for k in old.keys]:
        removed = with_keys_of(stored, rows, schema, "left_anti").count()
    else:
        removed = max(0, count - rows.count())
    guard_removal(work, removed, count)
    return removed


def _log_for_replacement(work: Work, state: TableState, pieces: list[Piece], load: DataFrame | None) -> TableState:
    """Logs changes for the new table, while the ledger goes on describing the old one."""
    journal = work.journal
    fresh_log = state.generation != journal.state.generation
    if fresh_log:  # an attempt that failed may have left a log, so each has its own
        state = replace(state, generation=journal.next_number())
    after, changes = work.read_changes(state, pieces)
    if load is not None:
        work.check(load := in_shape(load, after.schema), after.schema)
        changes = load if changes is None else changes.unionByName(load)
    if changes is None:
        return after

    def append(number: int) -> None:
        work.log_of(after).append(changes, after.schema, number)

    if fresh_log:
        append(number := journal.next_number())
        return replace(after, logged=number)
    change_files = [piece for piece in pieces if not piece.file.is_load]
    old = having(journal.state, change_files, columns_of(after))
    journal.commit("log", replace(old, sequenced=after.sequenced, truncates=after.truncates), append)
    return replace(after, logged=journal.state.logged)
