"""The jobs land, store, compact and run. They differ in which of the stages they do."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from lakestow.config.models import Project
from lakestow.errors import SettingsError
from lakestow.jobs.choosing import chosen
from lakestow.jobs.land import land_tables
from lakestow.jobs.plan import StoreOptions
from lakestow.jobs.retention import remove_old_logs, remove_superseded_copies, retire_landing_files
from lakestow.jobs.session import SMALL_WORK_BYTES, Engine
from lakestow.jobs.survey import find_tables, read_new_ddl
from lakestow.jobs.table_job import Progress, Run, TableJob
from lakestow.landing.discovery import Discovery
from lakestow.state.owner import check_owner
from lakestow.state.runs import RunResult, TableResult, new_run_id, now

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def store(
    project: Project,
    options: StoreOptions | None = None,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
) -> RunResult:
    """Plans every table, then stores those that have work, several at a time."""
    options, started = options or StoreOptions(), time.monotonic()
    result = RunResult(run=new_run_id(), project=project.project, started=now())
    lands = options.lands and bool(project.source)
    if options.lands and not lands and not options.stores:
        raise SettingsError("land needs a source in the project file.")
    check_owner(project)
    found = None if lands else find_tables(project)
    if found:
        chosen_tables(found, options.tables)
    check_owner(project, claim=options.stores or lands)

    run = Run(result.run, project, options, progress)
    with TemporaryDirectory() as scratch, closing(_engine(run, spark, scratch)) as engine:
        if lands:
            result.tables, result.notes = land_tables(run, engine)
        if options.stores or options.compacts:
            _store_tables(run, engine, found or find_tables(project), result)
    result.seconds = round(time.monotonic() - started, 2)
    result.log = run.log_path if Path(run.log_path).exists() else None
    return result


def _store_tables(run: Run, engine: Engine, found: Discovery, result: RunResult) -> None:
    project, options, pool = run.project, run.options, ThreadPoolExecutor(run.project.parallel_tables)
    try:
        found = find_tables(project) if options.stores and read_new_ddl(project, found, engine) else found
        names = selected(found, options.tables)
        jobs = [TableJob(run, found.tables[name]) for name in names if name in found.tables]
        engine.small = sum(pool.map(TableJob.plan, jobs)) < SMALL_WORK_BYTES
        engine.metastore |= any(job.needs_metastore for job in jobs)
        stored = list(pool.map(lambda job: job.execute(engine), jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if engine.failure:
        raise engine.failure
    if options.compacts:
        clean_up(run, found, stored)
    if options.stores:
        remove_superseded_copies(project, found)
    stored += [TableResult(name=n, state="Error", error=found.clashes[n]) for n in names if n in found.clashes]
    landed = {table.name: table for table in result.tables}
    for table in stored:
        landed[table.name] = table.after_landing(landed[table.name]) if table.name in landed else table
    result.tables, result.notes = [landed[name] for name in sorted(landed)], result.notes + found.notes


def compact(
    project: Project,
    tables: tuple[str, ...] = ("%",),
    dry_run: bool = False,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
) -> RunResult:
    return store(project, StoreOptions(tables, stores=False, compacts="all", dry_run=dry_run), spark, progress)


def clean_up(run: Run, found: Discovery, results: list[TableResult]) -> None:
    sound = {result.name: result for result in results if not result.error}
    for name, count in retire_landing_files(run.project, found, list(sound), run.options.dry_run).items():
        sound[name].compaction.landing_files += count
    if not run.options.dry_run:
        remove_old_logs(run.project, but=run.log_path)


def _engine(run: Run, spark: SparkSession | None, scratch: str) -> Engine:
    if run.options.dry_run:
        engine = Engine(run.project, f"{scratch}/spark.log", spark)
    else:
        engine = Engine(run.project, run.log_path, spark, run=run.id)
    # Compacting Delta needs no catalog, so it need not wait for an embedded one.
    engine.metastore &= run.options.stores
    return engine


def chosen_tables(found: Discovery, patterns: tuple[str, ...]) -> list[str]:
    return chosen([*found.tables, *found.clashes], patterns)


def selected(found: Discovery, patterns: tuple[str, ...]) -> list[str]:
    return chosen([*found.tables, *found.clashes], patterns, strict=False)
