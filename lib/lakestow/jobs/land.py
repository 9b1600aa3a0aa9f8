"""The job land: copies the source database's tables into the landing zone."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from lakestow.config.patterns import matches
from lakestow.database.connection import Database
from lakestow.database.failures import explain, retried
from lakestow.database.reading import reading
from lakestow.files import files_at, raw_options
from lakestow.jobs.land_plan import CopyPlan, plan_land
from lakestow.jobs.running import SOURCE, Run
from lakestow.landing.copies import MANIFEST, copies_in, new_copy_name, remove_copy, source_columns
from lakestow.landing.source import data_files
from lakestow.state.lease import Lease
from lakestow.state.runs import TableResult, forget_result, tables_with_results
from lakestow.statements import statement

_TABLES_AT_ONCE = 64
_NO_MARKER = {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}


def land_tables(run: Run) -> list[TableResult]:
    """One run lands at a time, so that the limits on connections hold for the whole project."""
    project, source = run.project, run.project.source
    assert source
    lease = Lease(project.state_path, "_land", "The source", guard=partial(run.check, SOURCE))
    with lease.held(run.id, project.state.lease_wait, lambda holder: run.progress(SOURCE, f"waiting for {holder}")):
        try:
            database = Database(run.spark(SOURCE), source)
            run.release(SOURCE)
            run.progress(SOURCE, "finding tables")
            plan = plan_land(project, database, run.options.tables, run.options.full)
        finally:
            run.progress(SOURCE, None)
        run.note(plan.notes)
        for name in tables_with_results(project.state_path, "land"):  # it may since have been left out, or dropped
            if matches(run.options.tables, [name]) and name not in {copy.name for copy in plan.copies}:
                forget_result(project.state_path, name, "land")
        failed = [
            run.finish(TableResult(name=n, state="Error", error=error), "land") for n, error in plan.errors.items()
        ]
        for copy in plan.copies:
            run.queue(copy.name)
        files_at(project.landing.path).make_folder(project.landing.path)
        with ThreadPoolExecutor(min(source.total_allowed_connections, _TABLES_AT_ONCE)) as pool:
            return failed + list(pool.map(partial(_land_table, run, database, lease), plan.copies))


def _land_table(run: Run, database: Database, lease: Lease, plan: CopyPlan) -> TableResult:
    result = TableResult(name=plan.name, notes=plan.notes, connections=plan.selection.connections(database))
    with database.reserved(result.connections), run.reporting(result, partial(explain, source=database.source), False):
        run.spark(plan.name)
        run.progress(plan.name, "copying" if plan.full else "copying newer rows")
        while misfits := retried(partial(_copy, database, lease, plan, result), time.sleep):
            result.notes.append(f"{', '.join(misfits)} now lands as text: Spark's type cannot hold all its values.")
            plan = _with_text(plan, misfits)
    return run.finish(result, "land")


def _copy(database: Database, lease: Lease, plan: CopyPlan, result: TableResult) -> list[str]:
    """Lands one copy, or none and names the columns that must be text. Each try has a folder of its own."""
    copies = copies_in(plan.folder)
    lease.check()
    for name in (name for name, complete in copies.items() if not complete):
        remove_copy(f"{plan.folder}/{name}")
    folder, started = f"{plan.folder}/{new_copy_name(max(copies, default=None), plan.full)}", time.time()
    try:
        with statement(plan.selection.query(database)), reading(database, plan.selection) as read:
            rows, erased = read.rows, plan.table.erased
            if erased and (keys := source_columns(list(erased.keys), rows.columns, plan.table.settings.rename)):
                rows = erased.taken_from(rows, keys)
            rows.write.options(**raw_options(folder), **_NO_MARKER).parquet(folder)
    except Exception:
        remove_copy(folder)
        raise
    if read.misfits:
        remove_copy(folder)
        return read.misfits
    files = {name: info.size for name, info in data_files(folder)}
    lease.check()
    plan.manifest.model_copy(update={"started": started, "rows": read.count, "files": files}).save(
        f"{folder}/{MANIFEST}"
    )
    result.landed = read.count
    return []


def _with_text(plan: CopyPlan, names: list[str]) -> CopyPlan:
    """The copy is then a full one, so that all of a column's values are spelled alike."""
    columns = [column.landed_as_text() if column.name in names else column for column in plan.selection.columns]
    shape = {"columns": {column.name: column.type for column in columns}, "as_text": plan.manifest.as_text + names}
    selection = replace(plan.selection, columns=columns, where="1 = 1")
    return replace(plan, selection=selection, manifest=plan.manifest.model_copy(update=shape), full=True)
