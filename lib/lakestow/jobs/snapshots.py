"""Stores the difference that each snapshot of a table makes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.record import CHANGE_STAGE, OP, RECORD_COLUMNS, Schema
from lakestow.changes.snapshots import differences
from lakestow.errors import HeldBackError, LakestowError
from lakestow.jobs.replace import guard_removal, replace_table
from lakestow.jobs.snapshot_plan import Snapshot
from lakestow.jobs.stages import apply_log
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.work import Work, columns_of, having
from lakestow.landing.problems import PROBLEM
from lakestow.state.ledger import TableState
from lakestow.storage.shapes import reshaped, union

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def store_snapshots(work: Work, plan: TablePlan) -> None:
    present = {file.name for file in work.source.source.files}
    # A copy that `land` wrote never comes back, so its records go when it does.
    known = {n: r for n, r in plan.state.files.items() if n in present or r.in_force or not work.source.source.copied}
    state = replace(plan.state, files=known | plan.touched)
    if not plan.replaces:
        apply_log(work)  # a snapshot is compared with the live state, so nothing may be waiting
        state = replace(work.journal.state, files=state.files)
    for snapshot in plan.snapshots:
        try:
            _store(work, replace(state, snapshot=snapshot.order), snapshot)
        except HeldBackError:
            if not any(later.is_full and later.order > snapshot.order for later in plan.snapshots):
                raise
            work.result.notes.append(f"The snapshot {snapshot.name} was passed over: it would remove too many rows.")
            work.journal.record(having(state, snapshot.pieces, columns_of(state)))
        state = work.journal.state


def _store(work: Work, state: TableState, snapshot: Snapshot) -> None:
    if snapshot.is_full:  # only the latest is needed to start again
        state = replace(state, files={name: replace(record, in_force=False) for name, record in state.files.items()})
    elif not state.stored or not state.schema.keys:
        raise LakestowError(f"The copy {snapshot.name} holds only newer rows, which is not enough. Run land --full.")
    if not state.stored or not state.schema.keys:
        replace_table(work, TablePlan(state, loads=snapshot.pieces, replaces=True))
        return
    with work.loading(state, snapshot.pieces) as (state, load):
        schema = state.schema
        source = load.rows if load.rows is not None else sql.no_rows(work.spark, RECORD_COLUMNS | schema.columns)
        output = work.output(source, schema)
        live = work.live_rows()
        assert live is not None
        stored = reshaped(live, union(sql.column_types(live), output.schema.columns))
        compared = stored if snapshot.is_full else with_keys_of(stored, source, schema)
        position = f"{CHANGE_STAGE}{snapshot.order}!{work.journal.next_number():013d}"
        changes = differences(
            source, output, compared, schema, position, max(piece.written for piece in snapshot.pieces)
        )
        if load.bad is not None:
            changes = _without_doubtful_deletes(work, changes, load.bad, schema)
        guard_removal(work, changes.where(f"{OP} = 'D'").count(), stored.count())
        # The changes' rows are among these. Before Delta 4.5, the check's trial write cannot read deletion vectors.
        work.check(source, schema)
        work.journal.commit("log", state, lambda number: work.log_of(state).append(changes, schema, number))
    apply_log(work, one_batch=True)


def _without_doubtful_deletes(work: Work, changes: DataFrame, bad: DataFrame, schema: Schema) -> DataFrame:
    """A row that is in quarantine was not deleted. If its key cannot be read, it could be any row."""
    puts = changes.where(f"{OP} != 'D'")
    keys = ", ".join(sql.literal(key.lower()) for key in schema.keys)
    if not bad.where(f"lower({PROBLEM}[1]) IN ('', {keys})").isEmpty():
        work.result.notes.append("The snapshot has rows whose key cannot be read, so it deletes nothing.")
        return puts
    return puts.unionByName(with_keys_of(changes.where(f"{OP} = 'D'"), bad, schema, "left_anti"))
