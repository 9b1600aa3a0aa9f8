"""What is done to a table's stored tables before its landing files are read, and after."""

from collections.abc import Callable
from dataclasses import replace

from lakestow.errors import LakestowError
from lakestow.jobs.actions import is_ours
from lakestow.jobs.journal import START_AGAIN
from lakestow.jobs.outputs import catch_up, follow_keep
from lakestow.jobs.rebuild import discard_former, rebuild_table
from lakestow.jobs.renames import apply_renames
from lakestow.jobs.stages import apply_log
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.views import free_bare_name, publish_views
from lakestow.jobs.work import Work
from lakestow.storage.table import Table


def ready_tables(work: Work, plan: TablePlan, progress: Callable[[str], None]) -> None:
    journal = work.journal
    same_log = plan.state.generation == journal.state.generation
    discard_former(work)
    check_tables(work, repair=not work.options.reload, ledger_holds=same_log)
    for kind in plan.rebuilds:
        progress("rebuilding")
        rebuild_table(work, kind)
    renames = same_log and journal.state.renames < len(work.source.renames)
    if journal.state.waiting and journal.state.logs_loads and plan.replaces and not journal.state.action:
        apply_log(work)  # the past would otherwise lack them
    free_bare_name(work)
    if same_log:  # a table that starts again makes all that it keeps from its landing files
        catch_up(work)
        follow_keep(work)
    if renames:
        apply_renames(work)
        if journal.state.waiting:
            journal.record(replace(journal.state, waiting=replace(journal.state.waiting, urgent=True)))


def check_tables(work: Work, repair: bool, ledger_holds: bool = True) -> None:
    """Refuses tables that are out of step with the ledger or the catalog. `repair` tells the catalog what it lost."""
    journal = work.journal
    if ledger_holds:
        for table in _kept(work, delta=True) if repair and not journal.state.action else ():
            if table.target.layout.is_by_name and not table.exists():
                raise LakestowError(f"The table {table.entry.shown} is gone. {START_AGAIN}")
        journal.check_log_agrees(work.log_of(journal.state))
        for kind in work.source.settings.keep:
            is_new = not journal.state.stored and kind == "current"
            journal.check_agrees(kind, work.table_of(kind), is_new and is_ours(work.table, journal.state))
    for table in () if journal.state.action else _kept(work, delta=False):  # these are reached by their names
        if table.target.layout.database and table.entry.found() and not table.entry.is_listed():
            raise LakestowError(
                f"The catalog's {table.entry.shown} is no longer the table that lakestow stored. Drop or rename it."
            )
        if repair:
            table.entry.register()


def finish_tables(work: Work) -> None:
    state = work.journal.state
    for kind, stored in state.outputs.items():
        state = state.having(kind, replace(stored, version=work.table_of(kind).version()))
    work.journal.record(state)
    for table in _kept(work, delta=True):
        table.entry.register()
    publish_views(work)


def _kept(work: Work, delta: bool) -> list[Table]:
    outputs = work.journal.state.outputs
    kinds = (kind for kind in work.source.settings.keep if kind in outputs and outputs[kind].layout.is_delta == delta)
    return list(map(work.table_of, kinds))
