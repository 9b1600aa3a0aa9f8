"""Plans a table anew from its landing files."""

import time
from dataclasses import replace

from lakestow.changes.resolve import Horizon
from lakestow.errors import LakestowError
from lakestow.jobs.pending import find_pending
from lakestow.jobs.recipe import recipe_of
from lakestow.jobs.reloads import Reload, after_reload
from lakestow.jobs.table_plan import TablePlan
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import FileRecord, TableState


def fresh_state(table: LandingTable, state: TableState, files: dict[str, FileRecord], last: Horizon) -> TableState:
    """The state of a table that starts again. It keeps the cut of the `last` reload, and what the user has answered."""
    return TableState(
        table.source.full_name,
        recipe_of(table),
        files=files,
        generation=state.generation + 1,
        renames=len(table.renames),
        horizon=Horizon(cut=last.cut, clocks=last.clocks),
        order=state.order,
        applies_old_changes=state.applies_old_changes,
        keep=table.settings.keep,
    )


def start_again(table: LandingTable, state: TableState, reload: Reload | None, reason: str | None) -> TablePlan:
    """Plans the table anew from its landing files. `reason` is None when the user asked for that."""
    state = after_reload(reload, state) if reload else state
    because = (
        f"The table must start again from its landing files, since {reason}. But "
        if reason
        else "The table cannot start again from its landing files: "
    )
    if gone := gone_files(table, state):
        raise LakestowError(
            f"{because}{gone[0]}{f' and {len(gone) - 1} more are' if gone[1:] else ' is'} gone. Nothing was changed. "
            "Restore the files, or reload the table from the source and run store --reload-from TIME."
        )
    rewritten = [
        name
        for name, record in state.files.items()
        if record.in_force and record.version and not record.is_load and not record.corrected
    ]
    # Other producers' files are written again only with the same changes, or to correct them.
    if reason and rewritten and table.settings.landing.producer in ("files", "debezium"):
        raise LakestowError(
            f"{because}{rewritten[0]} was overwritten, and rows from its earlier content would be lost. "
            "Nothing was changed. Run store --reload to accept that."
        )

    # What the cut replaced is not read again: it may have another shape.
    cut, files = state.horizon.cut or 0, table.source.files
    old = {file.name for file in files if not file.is_load and file.info.modified < cut}
    replaced = {n: r for n, r in state.files.items() if not r.in_force and (r.is_load or n in old)}
    wanted = [file for file in files if file.name not in replaced and not (reload and file.is_load)]
    pending = find_pending(replace(table, source=replace(table.source, files=wanted, repeats=[])), {})
    fresh = fresh_state(table, state, replaced, state.horizon)
    return TablePlan(
        fresh,
        loads=reload.pieces if reload else [piece for piece in pending.pieces if piece.file.is_load],
        changes=[piece for piece in pending.pieces if not piece.file.is_load],
        replaces=True,
        is_reload=bool(reload),
        notes=[
            *pending.notes,
            *([f"Started again from its landing files, since {reason}."] if reason else []),
        ],
    )


def gone_files(table: LandingTable, state: TableState) -> list[str]:
    """The files that starting again needs, and that are no longer there."""
    present = {file.name for file in table.source.files} | set(table.source.repeats)
    return sorted(name for name, record in state.files.items() if record.in_force and name not in present)


def after_truncate(table: LandingTable, state: TableState) -> TablePlan:
    pending = find_pending(table, {})
    last_gone = max(record.first_modified for record in state.files.values())
    first_new = min((piece.written for piece in pending.pieces), default=time.time())
    return TablePlan(
        fresh_state(table, state, {}, Horizon()),
        loads=[piece for piece in pending.pieces if piece.file.is_load],
        changes=[piece for piece in pending.pieces if not piece.file.is_load],
        replaces=True,
        truncated_by=max(last_gone, first_new),
        notes=[*pending.notes, "Truncated: the table now holds only what has landed since."],
    )
