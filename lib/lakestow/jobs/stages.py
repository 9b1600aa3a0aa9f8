"""Brings a table up to date: full load files, then changes into the log, then the log into the table."""

from dataclasses import replace

from lakestow.changes.resolve import batch_outcomes, since_reload
from lakestow.changes.summary import Summary, summarize
from lakestow.jobs.pending import is_settled
from lakestow.jobs.plan import RELOAD_ARRIVING, StoreOptions, TablePlan
from lakestow.jobs.replace import publish
from lakestow.jobs.work import Work, columns_of
from lakestow.landing.formats.rows import Piece
from lakestow.landing.loads import Load
from lakestow.storage.table import Hints

_FEW_BYTES = 64 << 20


def update_table(work: Work, plan: TablePlan, options: StoreOptions) -> None:
    loads, changes = work.routes(plan)
    if loads:
        apply_log(work)
        add_load(work, loads)
    caught_up = work.journal.state.applied == work.journal.state.logged
    if changes or plan.applies:
        log_changes(work, changes)
        apply_log(work, caught_up, options.allow_removal)


def add_load(work: Work, pieces: list[Piece]) -> None:
    """Load files may come after changes to the same rows, so the log has the last word."""
    journal, table = work.journal, work.table
    with work.loading(journal.state, pieces) as (state, load):
        if load.rows is None:
            journal.record(state)
            return
        output = work.output(work.not_in_log(load.rows, state), state.schema)
        if state.stored and state.schema.keys:
            journal.check_lease()
            table.put_and_remove(output.outcomes, output.schema, Hints())
            journal.record(state)
        else:
            journal.commit("table", state, lambda number: table.append(output.live_rows(), output.schema, number))
    work.result.loaded += load.count


def log_changes(work: Work, pieces: list[Piece]) -> None:
    state, changes = work.read_changes(work.journal.state, pieces)
    if changes is not None:
        work.journal.commit("log", state, lambda number: work.log_of(state).append(changes, state.schema, number))
    elif state != work.journal.state:
        work.journal.record(state)


def apply_log(work: Work, one_batch: bool = False, allow_removal: bool = False) -> None:
    journal, table, result = work.journal, work.table, work.result
    state, schema = journal.state, journal.state.schema
    if state.logged <= state.applied:
        return
    log = work.log_of(state)
    unapplied = log.since(state.applied, schema, only=state.logged if one_batch else None)
    new = summarize(since_reload(unapplied, state.horizon), schema)
    if state.horizon.recut(new):
        _follow_snapshot(work, new, allow_removal)
        return
    after = replace(state, applied=state.logged, horizon=state.horizon.past(new))
    changes = batch_outcomes(unapplied, new, lambda: log.read(schema), schema, state.horizon, state.applied)
    output = work.output(changes, schema)
    if state.stored and after.horizon.truncated_at > state.horizon.truncated_at:
        journal.check_lease()
        result.deleted += table.remove_below(after.horizon.truncated_at)

    if state.stored and schema.keys:
        journal.check_lease()
        reaches_back = after.horizon.moves and (new.partial or state.horizon.is_late(new))  # to keys outside the batch
        hints = Hints(
            None if reaches_back else new.key_filter, new.bytes < _FEW_BYTES and not reaches_back, after.horizon.partial
        )
        written = table.put_and_remove(output.outcomes, output.schema, hints)
        journal.record(after)
        put = written.put
        result.deleted += written.removed
    else:
        rows = output.live_rows()
        put = rows.count()
        journal.commit("table", after, lambda number: table.append(rows, output.schema, number))
    result.count_puts(put, new.load_rows, new.trimmed)


def _follow_snapshot(work: Work, new: Summary, allow_removal: bool) -> None:
    """The stream has taken another snapshot, which replaces the table once its rows stop arriving."""
    state = work.journal.state
    arrived = max((state.files[file.rpartition("#")[0]].modified for file in new.load_files), default=0)
    if state.stored and not is_settled(arrived, work.source):
        work.result.notes.append(RELOAD_ARRIVING)
    else:
        publish(work, state, Load(None, columns_of(state)), allow_removal)
