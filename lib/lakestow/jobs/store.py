"""The jobs land, store, compact and run. They differ in which of the stages they do."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from lakestow.config.models import Project
from lakestow.errors import SettingsError
from lakestow.files import files_at
from lakestow.jobs.choosing import chosen_tables, selected
from lakestow.jobs.land import land_tables
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.retention import remove_superseded_copies, retire_landing_files
from lakestow.jobs.running import Progress, Run
from lakestow.jobs.spark_settings import tuning_for
from lakestow.jobs.survey import find_tables, read_new_ddl
from lakestow.jobs.table_job import TableJob
from lakestow.landing.discovery import Discovery
from lakestow.state.owner import check_owner
from lakestow.state.records import bury_dead_runs, forget_what_quotes, remove_runs_before
from lakestow.state.runs import RunResult, TableResult

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NOT_EXCLUSIVE = (
    "This file system cannot promise that only one of two runs that start together gets a table. Start one run at a "
    "time, or put state.path on HDFS, or on S3 with Hadoop 3.4.2 or later."
)


def store(
    project: Project,
    options: StoreOptions | None = None,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
    publish: Callable[[Run], None] = lambda run: None,
) -> RunResult:
    run = Run(project, options or StoreOptions(), progress)
    found = begin(run)

    def stages() -> None:
        if run.options.lands and project.source:
            land_tables(run)
        if run.options.stores or run.options.compacts:
            _store_tables(run, found or find_tables(project))
        publish(run)

    return run.supervise(stages, spark)


def begin(run: Run) -> Discovery | None:
    """Refuses what is wrong before anything is written. Gives the tables, unless more are about to land."""
    project, options = run.project, run.options
    if options.lands and not options.stores and not project.source:
        raise SettingsError("land needs a source in the project file.")
    check_owner(project)
    found = None if options.lands and project.source else find_tables(project)
    if found:
        chosen_tables(found, options.tables)
    if not options.dry_run:
        check_owner(project, claim=True)
        if not files_at(project.state_path).is_exclusive:
            run.note([_NOT_EXCLUSIVE])
        with suppress(OSError):
            bury_dead_runs(project.state_path)
            remove_runs_before(project.state_path, time.time() - project.state.retention)
    return found


def _store_tables(run: Run, found: Discovery) -> None:
    """Plans every table, then stores those that have work, several at a time."""
    project, options, engine = run.project, run.options, run.engine
    # Compacting Delta needs no catalog, so it need not wait for an embedded one.
    engine.metastore &= options.stores or bool(project.control_tables)
    found = find_tables(project) if options.stores and read_new_ddl(project, found, engine) else found
    run.note(found.notes)
    names = selected(found, options.tables)
    for table in () if options.dry_run else found.tables.values():
        with suppress(OSError):  # the next run tries again
            forget_what_quotes(project.state_path, table.name, table.sensitive, run.id)
    jobs = [TableJob(run, found.tables[name]) for name in names if name in found.tables]
    with ThreadPoolExecutor(project.parallel_tables) as pool:
        sizes = list(pool.map(TableJob.plan, jobs))
        engine.tuning = tuning_for(sum(new for new, _ in sizes), sum(stored for _, stored in sizes))
        engine.metastore |= any(job.needs_metastore for job in jobs)
        for job in jobs:
            job.queue()
        results = list(pool.map(TableJob.execute, jobs))
    if engine.failure:
        raise engine.failure
    for name in found.clashes.keys() & names:
        run.finish(TableResult(name=name, state="Error", error=found.clashes[name]), is_news=False)
    if options.stores:
        remove_superseded_copies(project, found)
    if options.compacts:
        clean_up(run, found, results)


def compact(
    project: Project, tables: tuple[str, ...] = ("%",), dry_run: bool = False, spark: SparkSession | None = None
) -> RunResult:
    return store(project, StoreOptions(tables, stores=False, compacts="all", dry_run=dry_run), spark)


def clean_up(run: Run, found: Discovery, results: list[TableResult]) -> None:
    sound = {result.name: result for result in results if not result.error}
    for name, count in retire_landing_files(run.project, found, list(sound), run.options.dry_run).items():
        sound[name].compaction.landing_files += count
