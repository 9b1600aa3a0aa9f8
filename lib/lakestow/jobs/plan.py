"""Plans a table's part in a run, as plain data and without Spark."""

import time
from dataclasses import replace

from lakestow.changes.resolve import Horizon
from lakestow.config.models import TableSettings
from lakestow.errors import HeldBackError, LakestowError
from lakestow.jobs.arrivals import stored_out_of_turn, with_arrivals
from lakestow.jobs.cuts import (
    changes_long_before_the_load,
    load_written_again,
    with_clocks,
    with_sure_cut,
    with_sure_last_cut,
)
from lakestow.jobs.options import Reply, StoreOptions
from lakestow.jobs.pending import Pending, find_pending, is_settled, record_of
from lakestow.jobs.questions import grown_load_question
from lakestow.jobs.recipe import recipe_of, why_start_again
from lakestow.jobs.reloads import (
    Reload,
    after_reload,
    find_reload,
    rejoined,
    reload_of_all,
    reload_since,
    stored_load_again,
)
from lakestow.jobs.restart import after_truncate, fresh_state, gone_files, start_again
from lakestow.jobs.snapshot_plan import due_snapshots
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.tables import Tables
from lakestow.jobs.vanished import vanished, vanished_question
from lakestow.landing.formats.rows import Piece
from lakestow.landing.guards import check_names_sort
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState
from lakestow.storage.partitions import partitions_a_year

RELOAD_ARRIVING = "A reload is arriving. It is stored once load_settle passes with no more of it, or by store --reload."


def is_due(state: TableState, settings: TableSettings, options: StoreOptions) -> bool:
    """Whether logged changes are to be applied now."""
    when, waiting, now = settings.apply_when, state.waiting, time.time()
    if not when or not waiting or waiting.urgent or options.apply or not state.outputs:
        return True
    return now - waiting.since >= when.elapsed or (waiting.bytes >= when.size and now - waiting.arrived >= when.idle)


def in_batches(pieces: list[Piece], limit: int) -> list[list[Piece]]:
    """In order, with at least one file in each. There is always one batch."""
    batches: list[list[Piece]] = [[]]
    size = 0
    for piece in pieces:
        size += piece.end - piece.start
        if size > limit and batches[-1]:
            batches, size = [*batches, []], piece.end - piece.start
        batches[-1].append(piece)
    return batches


def resumed(options: StoreOptions, state: TableState) -> StoreOptions:
    """A reload that got as far as its table action must be finished, whatever this run was asked."""
    if not state.action or not state.action.reload:
        return options
    return replace(options, only=None, reload=True, reload_from=options.reload_from or state.action.reload_from)


def plan_table(tables: Tables, state: TableState, options: StoreOptions) -> TablePlan:
    table, settings = tables.source, tables.source.settings
    kept = {kind: stored for kind, stored in state.outputs.items() if kind in settings.keep}
    changed = {
        kind: setting for kind, stored in kept.items() if (setting := stored.layout.difference(tables.wanted(kind)))
    }
    if changed and not options.rebuild and not options.reload:
        raise LakestowError(
            f"The setting {next(iter(changed.values()))} is not what the table was stored with, and layouts are never "
            "mixed. Run store --rebuild to rewrite it from its stored rows, or put the setting back."
        )
    plan = _plan_files(table, state if state.stored else replace(state, keep=settings.keep), options)
    notes = plan.notes
    if plan.replaces and any(each.place.adopted for each in kept.values()):
        loss = "The table is replaced from its landing files, which lack the rows that it was adopted with."
        if not options.allow_removal and not state.action:
            raise HeldBackError(
                f"Held back: {loss} Nothing was changed. Run again with --allow-removal to accept that."
            )
        notes = [*notes, loss]
    if (count := partitions_a_year(tables.wanted("current").partition)) and (changed or not state.stored):
        notes = [
            *notes,
            f"A partition length of under an hour makes {count:,} partitions a year, which slows every reader.",
        ]
    unseen = bool(state.waiting and state.waiting.seen < state.logged)
    unfinished = (
        (plan.applies and state.logged > state.applied and (unseen or is_due(state, settings, options)))
        or bool(state.behind)
        or any(stored.former for stored in state.outputs.values())
        or (state.stored and state.keep != settings.keep)
        or set(state.views) != set(tables.catalog_views(state))
    )
    return replace(plan, notes=notes, rebuilds=list(kept if options.rebuild else changed), unfinished=unfinished)


def _plan_files(table: LandingTable, state: TableState, options: StoreOptions) -> TablePlan:
    state = state if state.files else replace(state, recipe=recipe_of(table), source=table.source.full_name)
    check_names_sort(table)
    table = with_arrivals(table, state.files)
    gone = {} if options.reload_from is not None else vanished(table, state)
    plan = _plan_snapshots if table.settings.snapshots else _plan_loads_and_changes
    if not gone:
        return plan(table, state, options)
    if options.answer == "truncated":
        return after_truncate(table, state)
    if options.answer == "expired":
        planned = plan(table, state, options)
        return replace(planned, touched=planned.touched | gone)
    if any(file.is_load for file in table.source.files) and (planned := plan(table, state, options)).is_reload:
        return planned
    raise vanished_question(table)


def _plan_loads_and_changes(table: LandingTable, state: TableState, options: StoreOptions) -> TablePlan:
    pending = find_pending(table, state.files)
    if pending.grown and options.answer == "apply":
        pending = find_pending(table, state.files, loads_grow=True)
    if not state.sequenced and (name := stored_out_of_turn(table, state.files)):
        pending.misread = f"{name} has turned out to be from after the clocks went back"
    reload = find_reload(table, state, pending)
    reason = why_start_again(table, state, pending)
    if reload and not options.reload and not is_settled(reload.last_modified, table):
        return TablePlan(state, applies=False, notes=[*pending.notes, RELOAD_ARRIVING], is_reload=True)
    if options.reload_from is not None:
        return start_again(table, state, with_clocks(reload_since(table, options.reload_from), table, state), None)

    may_be_first_load = False
    if reload:
        if not options.allow_removal:
            _hold_back_an_edit(reload, state)
        reload = with_sure_cut(with_clocks(reload, table, state), table, state, options.answer)
        may_be_first_load = _may_be_first_load(reload, state, pending) and options.answer != "skip"
    else:
        state, reload = _as_answered(table, state, pending, options.answer)

    if reload and reload.cut <= state.trimmed.written and not reason:
        reason = "the change log no longer holds all the changes since the reload began"
    # Starting again also takes new keys and types. Where changes are only in the log, the reload goes over that.
    starts_again = reason or (options.reload and not (reload and gone_files(table, after_reload(reload, state))))
    if reload and may_be_first_load and (starts_again or reload.left_over or state.trimmed.batch):
        raise grown_load_question(table.name, reload.pieces[0].file.name)
    if starts_again:
        if options.only:
            raise LakestowError(f"The table must start again from its landing files: {reason}. Run without --only.")
        return start_again(table, state, reload, None if options.reload else reason)

    state = replace(state, recipe=recipe_of(table))
    loads = [piece for piece in pending.pieces if piece.file.is_load]
    changes = [piece for piece in pending.pieces if not piece.file.is_load]
    if reload and options.only == "changes":
        notes = ["A reload comes first; run without --only changes."]
        return TablePlan(state, applies=False, notes=notes, is_reload=True)
    if reload:
        return TablePlan(
            after_reload(reload, state),
            reload.pieces,
            changes,
            replaces=True,
            is_reload=True,
            may_be_first_load=may_be_first_load,
            notes=[*pending.notes, reload.note],
        )
    return TablePlan(
        state,
        loads=[] if options.only == "changes" else loads + rejoined(table, state, pending),
        changes=[] if options.only == "load" else changes,
        follows_ddl=options.only != "load"
        and bool(state.files)
        and (state.renames < len(table.renames) or bool(table.truncates.keys() - set(state.truncates))),
        applies=options.only != "load",
        touched=pending.touched,
        notes=pending.notes,
    )


def _as_answered(
    table: LandingTable, state: TableState, pending: Pending, answer: Reply | None
) -> tuple[TableState, Reload | None]:
    """No load file has new content, but the user may say that the load replaces other changes than it seems to."""
    if doubt := changes_long_before_the_load(table, state, pending) or load_written_again(table, state, pending):
        loaded, asked = doubt
        if answer == "skip":
            return state, with_clocks(reload_of_all(table, loaded), table, state)
        if answer != "apply":
            raise asked
        return replace(state, applies_old_changes=True), None
    sure = with_sure_last_cut(table, state, pending, answer)
    if sure.horizon.cut != state.horizon.cut and (again := stored_load_again(table, sure)):
        return state, again  # changes that the later cut left out may count now
    return sure, None


def _may_be_first_load(reload: Reload, state: TableState, pending: Pending) -> bool:
    """A reload that only adds to the ends of files may be the old load, whose copy has been finished."""
    rewritten = {piece.file.name for piece in pending.pieces if piece.file.is_load and piece.file.name in state.files}
    has_changes = state.logged or any(not piece.file.is_load for piece in pending.pieces)
    return bool(pending.grown) and rewritten <= pending.grown and bool(has_changes or reload.left_over)


def _hold_back_an_edit(reload: Reload, state: TableState) -> None:
    """Taking a corrected file for a reload would drop the other load files, and the changes so far."""
    if reload.lacks_start:
        doubt = f"{reload.lacks_start} was not written with it"
    elif state.quarantined_loads:
        doubt = "the load had rows in quarantine"
    else:
        return
    raise HeldBackError(
        f"Held back: {reload.pieces[0].file.name} has new content, which makes it a reload, but {doubt}. "
        "If it was only corrected, run store --reload-from TIME with a time before all the load files. "
        "If it is a reload, run again with --allow-removal."
    )


def _plan_snapshots(table: LandingTable, state: TableState, options: StoreOptions) -> TablePlan:
    reason = why_start_again(table, state, Pending())
    if reason or options.reload:
        fresh = fresh_state(table, state, {}, Horizon())
        due, pending = due_snapshots(table, fresh)
        start = max((number for number, snapshot in enumerate(due) if snapshot.is_full), default=None)
        if start is None or due[-1].order < state.snapshot:
            raise LakestowError("The table must start again from its last snapshot, which is gone. Land a new one.")
        passed = {p.file.name: replace(record_of(p), in_force=False) for each in due[:start] for p in each.pieces}
        return TablePlan(fresh, snapshots=due[start:], replaces=True, touched=passed, notes=pending.notes)
    due, pending = due_snapshots(table, state)
    if options.only == ("load" if state.stored else "changes"):
        due = []
    return TablePlan(
        state, snapshots=due[: 1 if options.only == "load" else None], touched=pending.touched, notes=pending.notes
    )
