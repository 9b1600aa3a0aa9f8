"""Brings a table up to date: full load files, then changes into the log, then the log into the table."""

from dataclasses import replace

from lakestow.changes.output import live_rows
from lakestow.changes.resolve import batch_outcomes, since_reload
from lakestow.changes.summary import summarize
from lakestow.jobs.plan import TablePlan
from lakestow.jobs.work import Work
from lakestow.landing.formats.rows import Piece


def update_table(work: Work, plan: TablePlan) -> None:
    loads, changes = work.routes(plan)
    if plan.touched or plan.state != work.journal.state:
        work.journal.record(replace(plan.state, files=plan.state.files | plan.touched))
    if loads:
        apply_log(work)
        add_load(work, loads)
    caught_up = work.journal.state.applied == work.journal.state.logged
    if changes:
        log_changes(work, changes)
    if changes or plan.applies:
        apply_log(work, one_batch=caught_up)


def add_load(work: Work, pieces: list[Piece]) -> None:
    """Load files may come after changes to the same rows, so the log has the last word."""
    journal, table = work.journal, work.table
    with work.loading(journal.state, pieces) as (state, load):
        if load is None:
            journal.record(state)
        elif state.stored and state.schema.keys:
            journal.check_lease()
            table.put_and_remove(work.not_in_log(load, state), state.schema, key_range=None)
            journal.record(state)
        else:
            rows = live_rows(work.not_in_log(load, state), state.schema)
            journal.commit("table", state, lambda number: table.append(rows, state.schema, number))


def log_changes(work: Work, pieces: list[Piece]) -> None:
    state, changes = work.read_changes(work.journal.state, pieces)
    if changes is None:
        work.journal.record(state)
    else:
        work.journal.commit("log", state, lambda number: work.log_of(state).append(changes, state.schema, number))


def apply_log(work: Work, one_batch: bool = False) -> None:
    journal, table, result = work.journal, work.table, work.result
    state, schema = journal.state, journal.state.schema
    if state.logged <= state.applied:
        return
    log = work.log_of(state)
    unapplied = log.since(state.applied, schema, only=state.logged if one_batch else None)
    new = summarize(since_reload(unapplied, state.horizon), schema)
    after = replace(state, applied=state.logged, horizon=state.horizon.past(new))
    changes = batch_outcomes(unapplied, new, lambda: log.read(schema), schema, state.horizon, state.applied)
    if state.stored and after.horizon.truncated_at > state.horizon.truncated_at:
        journal.check_lease()
        result.deleted += table.remove_below(after.horizon.truncated_at)

    if state.stored and schema.keys:
        journal.check_lease()
        # A key update that came late touches keys that are not in the batch.
        written = table.put_and_remove(changes, schema, None if after.horizon.moves else new.key_range)
        journal.record(after)
        put = written.put
        result.deleted += written.removed
    else:
        rows = live_rows(changes, schema)
        put = rows.count()
        journal.commit("table", after, lambda number: table.append(rows, schema, number))
    result.count_puts(put, new.load_rows, new.trimmed)
