"""Keeps storing as files land, in one warm Spark session."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from lakestow.config.models import Project
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs.land import land_tables
from lakestow.jobs.plan import StoreOptions
from lakestow.jobs.retention import remove_superseded_copies
from lakestow.jobs.session import Engine
from lakestow.jobs.store import chosen_tables, clean_up, selected
from lakestow.jobs.survey import find_tables, read_new_ddl
from lakestow.jobs.table_job import Progress, Run, TableJob
from lakestow.state.owner import check_owner
from lakestow.state.runs import RunResult, TableResult, new_run_id, now

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_CLEAN_UP_EVERY = 60.0
FIRST_RETRY = 2.0
LONGEST_RETRY = 300.0


def watch(
    project: Project,
    options: StoreOptions,
    stop: Event,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
    on_batch: Callable[[TableResult], None] = lambda result: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> RunResult:
    """Runs until `stop` is set and the batches under way are done. Gives each table's totals and last state."""
    started, result = time.monotonic(), RunResult(run=new_run_id(), project=project.project, started=now())
    check_owner(project)
    if not (options.lands and project.source):
        chosen_tables(find_tables(project), options.tables)
    check_owner(project, claim=True)
    run = Run(result.run, project, replace(options, one_batch=True), progress)
    pool = ThreadPoolExecutor(project.parallel_tables)
    try:
        with closing(Engine(project, run.log_path, spark, run=run.id)) as engine:
            watcher = _Watcher(run, engine, pool, on_batch, on_note)
            while not stop.is_set():
                watcher.turn(stop)
            watcher.finish()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    result.tables = [watcher.totals[name] for name in sorted(watcher.totals)]
    result.seconds = round(time.monotonic() - started, 2)
    result.log = run.log_path if Path(run.log_path).exists() else None
    return result


@dataclass
class _Watcher:
    """A table has one batch at a time in the pool's queue, and then goes to its end. So none starves another."""

    run: Run
    engine: Engine
    pool: ThreadPoolExecutor
    on_batch: Callable[[TableResult], None]
    on_note: Callable[[str], None]
    totals: dict[str, TableResult] = field(default_factory=dict)
    _busy: dict[str, Future[TableResult]] = field(default_factory=dict)
    _retries: dict[str, tuple[float, float]] = field(default_factory=dict)  # when, and after how long a pause
    _said: dict[str, list[str]] = field(default_factory=dict)
    _next_clean_up: float = 0
    _landing: Future[tuple[list[TableResult], list[str]]] | None = None
    _next_landing: float = 0
    _done: Event = field(default_factory=Event)

    def turn(self, stop: Event) -> None:
        started = time.monotonic()
        self._done.clear()
        self._collect()
        try:
            self._land()
            self._poll()
        except (LakestowError, OSError) as error:  # the landing zone may be back at the next look
            if self.engine.failure or (isinstance(error, SettingsError) and not self.totals):
                raise
            self._say("", [str(error)])
        # Looking takes at most half of the time. A table that has finished may have more to do at once.
        until = time.monotonic() + max(self.run.project.poll_interval, time.monotonic() - started)
        while time.monotonic() < until and not stop.is_set() and not self._done.wait(0.05):
            pass

    def finish(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        self._busy = {name: future for name, future in self._busy.items() if not future.cancelled()}
        self._collect()

    def _land(self) -> None:
        project = self.run.project
        if not (self.run.options.lands and project.source):
            return
        if self._landing and self._landing.done():
            landing, self._landing = self._landing, None
            self._next_landing = time.monotonic() + project.source.interval
            remove_superseded_copies(project, find_tables(project))
            results, notes = landing.result()
            self._say("source", notes)
            for result in results:
                self._record(result)
        elif not self._landing and time.monotonic() >= self._next_landing:
            self._landing = self.pool.submit(land_tables, self.run, self.engine)

    def _poll(self) -> None:
        project = self.run.project
        found = find_tables(project)
        found = find_tables(project) if read_new_ddl(project, found, self.engine) else found
        self._say("", found.notes)
        if self.run.options.compacts and time.monotonic() >= self._next_clean_up:
            self._next_clean_up = time.monotonic() + _CLEAN_UP_EVERY
            idle = [each for name, each in self.totals.items() if name in found.tables and name not in self._busy]
            clean_up(self.run, found, idle)
            found = find_tables(project)
        for name in selected(found, self.run.options.tables):
            if name in self._busy or time.monotonic() < self._retries.get(name, (0, 0))[0]:
                continue
            if name in found.clashes:
                self._record(TableResult(name=name, state="Error", error=found.clashes[name]))
                continue
            job = TableJob(self.run, found.tables[name])
            job.plan()
            if job.is_idle:
                self._record(job.execute(self.engine))
            else:
                self.engine.metastore |= job.needs_metastore
                self._busy[name] = self.pool.submit(job.execute, self.engine)
                self._busy[name].add_done_callback(lambda future: self._done.set())

    def _collect(self) -> None:
        for name in [name for name, future in self._busy.items() if future.done()]:
            result = self._busy.pop(name).result()
            if result.error:
                self.engine.check_alive()
            self._record(result)

    def _record(self, result: TableResult) -> None:
        name = result.name
        self._say(name, [f"{name}: {note}" for note in result.notes])
        if result.error or result.stalled:
            pause = min(LONGEST_RETRY, 2 * self._retries[name][1]) if name in self._retries else FIRST_RETRY
            self._retries[name] = (time.monotonic() + pause, pause)
        else:
            self._retries.pop(name, None)
        if (
            result.error
            or result.landed
            or result.files
            or result.loaded
            or result.upserted
            or result.deleted
            or result.compaction
        ):
            self.on_batch(result)
        self.totals[name] = result.after(self.totals[name]) if name in self.totals else result

    def _say(self, subject: str, notes: list[str]) -> None:
        for note in notes:
            if note not in self._said.get(subject, []):
                self.on_note(note)
        self._said[subject] = notes
