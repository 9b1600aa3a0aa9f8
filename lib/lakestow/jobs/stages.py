"""Brings a table up to date: full load files, then changes into the log, then the log into the table."""

from dataclasses import replace
from functools import partial

from lakestow import sql
from lakestow.changes.output import Output
from lakestow.changes.record import BATCH, POSITION
from lakestow.changes.resolve import Horizon, batch_outcomes, since_reload
from lakestow.changes.summary import Summary, summarize
from lakestow.errors import BadInputError
from lakestow.jobs import gaps
from lakestow.jobs.actions import prepare_table
from lakestow.jobs.backlog import Applied
from lakestow.jobs.deferred import look_at_waiting, waiting_with
from lakestow.jobs.ordering import with_new_logs, with_snapshot_known
from lakestow.jobs.outputs import catch_up
from lakestow.jobs.pending import changed_as_read, is_settled
from lakestow.jobs.plan import RELOAD_ARRIVING, in_batches, is_due
from lakestow.jobs.reload_checks import with_commit_clock
from lakestow.jobs.replace import publish
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.trimming import without_forgotten, without_overtaken
from lakestow.jobs.work import Work, columns_of
from lakestow.landing.formats.rows import Piece
from lakestow.landing.loads import Load
from lakestow.state.ledger import TableState
from lakestow.storage.table import Hints, Written


def update_table(work: Work, plan: TablePlan) -> None:
    journal, options = work.journal, work.options
    loads, changes = work.routes(plan)
    if loads:
        apply_log(work)
        add_load(work, loads)
    batches = in_batches(changes, work.source.settings.max_batch_size)
    for number, pieces in enumerate(batches if changes or plan.applies else ()):
        before = journal.state
        try:
            log_changes(work, pieces)
        except Exception:
            if before.waiting and is_due(before, work.source.settings, options):
                journal.recover(partial(work.tables.open, work.spark), work.log_of(before))
                apply_log(work)  # a bad file does not hold up the good changes before it
            raise
        if not is_due(journal.state, work.source.settings, options):
            look_at_waiting(
                work, one_batch=before.logged == (before.waiting.seen if before.waiting else before.applied)
            )
        if is_due(journal.state, work.source.settings, options):
            apply_log(work, one_batch=before.logged == before.applied, more=number + 1 < len(batches))
        if options.one_batch:
            work.result.files -= sum(map(len, batches[1:]))
            break


def add_load(work: Work, pieces: list[Piece]) -> None:
    """Load files may come after changes to the same rows, so the log has the last word."""
    caught_up = work.journal.state.logged == work.journal.state.applied
    with work.loading(work.journal.state, pieces) as (state, load):
        if (rows := load.rows) is None:
            work.journal.record(state)
        elif state.logs_loads:
            work.check(rows, state.schema)
            work.journal.commit("log", state, lambda number: work.log_of(state).append(rows, state.schema, number))
        else:
            output = work.output(work.not_in_log(rows, state), state.schema)
            work.guard_partitions(output.live_rows(), state.schema.keys, state)
            _write(work, output, state, Hints())
            work.result.loaded += load.count
    if state.logs_loads:
        work.result.trimmed_times -= load.trimmed  # they are counted as the log is applied
        apply_log(work, one_batch=caught_up)


def log_changes(work: Work, pieces: list[Piece]) -> None:
    before = work.journal.state
    state, changes = work.read_changes(before, pieces)
    if changes is not None:
        changes = without_forgotten(work, changes, state)
        if work.source.settings.apply_when:
            state = replace(state, waiting=waiting_with(before, state, pieces))
        work.journal.commit("log", state, lambda number: work.log_of(state).append(changes, state.schema, number))
        if moved := next((piece for piece in pieces if changed_as_read(work.source, piece)), None):
            _take_back(work, before)
            raise BadInputError(moved.file.name, "the file changed while it was read", "Run again")
    elif state != before:
        work.journal.record(state)


def _take_back(work: Work, before: TableState) -> None:
    """Empties the last batch of the log. Its files are pending again first, so that a kill here loses no row."""
    state = replace(work.journal.state, files=before.files, truncates=before.truncates)
    work.journal.record(state)
    work.log_of(state).table.remove(f"{BATCH} = {state.logged}")


def apply_log(work: Work, one_batch: bool = False, more: bool = False) -> None:
    """With `more`, landing files are known to follow."""
    journal = work.journal
    if journal.state.logged <= journal.state.applied:
        return
    state, schema = with_commit_clock(work, journal.state), journal.state.schema
    if state != journal.state:
        journal.record(state)
    unapplied = work.log_of(state).since(state.applied, schema, only=state.logged if one_batch else None)
    in_order = bool(state.waiting and state.waiting.came_in_order(state.applied, state.logged))
    new = summarize(since_reload(unapplied, state.horizon), schema, in_order)
    if reordered := with_new_logs(work, state, unapplied, new):
        journal.record(reordered)
        apply_log(work, one_batch, more)
        return
    if recut := state.horizon.recut(new):
        if not more:
            _follow_snapshot(work, new, recut)
        return
    if state.horizon.cut is not None and (replaced := unapplied.count() - new.rows):
        work.result.notes.append(f"Changes that are older than the last reload were passed over: {replaced:,}.")
    horizon = state.horizon.past(new)
    counts_unseen, write_tells = (
        gaps.may_have_unseen_updates(work, state, new),
        gaps.write_shows_unseen_updates(state, new),
    )
    unseen = 0
    if counts_unseen and not write_tells:
        unseen = gaps.unseen_in_rows(work, state, unapplied, new, horizon, work.live_rows())
    after = replace(state, applied=state.logged, horizon=horizon, waiting=None)
    after = gaps.with_gaps(after, gaps.missing_values(work, state, new, horizon), unseen)
    known = Applied(state.applied, unapplied, new)
    if "current" in state.keep:
        written = _apply_to_current(work, known, after)
    else:
        journal.record(after)
        written = Written(new.rows - new.deletes - new.marks, new.deletes)
    if counts_unseen and write_tells and (unseen := gaps.unseen_by_write(state, unapplied, written.new_keys)):
        journal.record(gaps.with_gaps(journal.state, 0, unseen))
    catch_up(work, known)
    work.result.deleted += written.removed
    work.result.count_puts(written.put, new.load_rows, new.trimmed)


def _apply_to_current(work: Work, new: Applied, after: TableState) -> Written:
    state, schema, removed = work.journal.state, after.schema, 0
    log = work.log_of(state)
    changes = batch_outcomes(new.changes, new.summary, lambda: log.read(schema), schema, state.horizon, state.applied)
    if state.order.new_logs and state.trimmed.batch and (new.summary.earliest or 0) < state.horizon.latest:
        changes = without_overtaken(work, changes, state)
    output = work.output(changes, schema)
    if after.horizon.truncated_at > state.horizon.truncated_at:
        if "current" not in state.outputs:  # an adopted table's rows go too
            prepare_table(work, output.live_rows(), schema.keys)
        if "current" in work.journal.state.outputs:
            work.journal.check_lease()
            removed = work.table.remove(f"{POSITION} < {sql.literal(after.horizon.truncated_at)} OR {POSITION} IS NULL")

    reaches_back = after.horizon.moves and (new.summary.partial or state.horizon.is_late(new.summary))  # to other keys
    hints = replace(Hints() if reaches_back else Hints.of(new.summary), revisions=after.horizon.partial)
    hints = replace(hints, newest=not (state.horizon.is_late(new.summary) or new.summary.load_rows))
    written = _write(work, output, after, hints) or Written(output.live_rows().count(), 0)
    return replace(written, removed=written.removed + removed)


def _write(work: Work, output: Output, after: TableState, hints: Hints) -> Written | None:
    """Merges outcomes into the table, or adds them where no stored row can be in their way."""
    journal = work.journal
    if "current" not in journal.state.outputs:
        prepare_table(work, output.live_rows(), output.schema.keys)
    merges = "current" in journal.state.outputs and output.schema.keys
    after, table = work.placed(after, "current"), work.table
    if merges:
        journal.check_lease()
        written = table.put_and_remove(output.outcomes, output.schema, hints)
        journal.record(after)
        return written
    journal.commit("current", after, lambda number: table.append(output.live_rows(), output.schema, number))
    return None


def _follow_snapshot(work: Work, new: Summary, recut: Horizon) -> None:
    """The stream has taken another snapshot. Once its rows stop arriving, it replaces the table or some rows."""
    state = work.journal.state
    arrived = max((state.files[file.rpartition("#")[0]].modified for file in new.load_files), default=0)
    if state.stored and not is_settled(arrived, work.source):
        work.result.notes.append(RELOAD_ARRIVING)
        work.result.stalled = True
        return
    known = with_snapshot_known(work, state, recut)
    work.journal.record(known)
    if known.order.filtered != state.order.filtered:
        apply_log(work)
    else:
        publish(work, known, Load(None, columns_of(state)))
