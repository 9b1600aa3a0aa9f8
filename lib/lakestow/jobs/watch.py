"""Keeps storing as files land, in one warm Spark session."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TYPE_CHECKING

from lakestow.config.models import Project
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs.choosing import selected
from lakestow.jobs.land import land_tables
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.retention import remove_superseded_copies
from lakestow.jobs.running import Progress, Run
from lakestow.jobs.store import begin, clean_up
from lakestow.jobs.survey import find_tables, read_new_ddl
from lakestow.jobs.table_job import TableJob
from lakestow.state.runs import RunResult, TableResult

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_CLEAN_UP_EVERY = 60.0
_PUBLISH_EVERY = 60.0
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
    publish: Callable[[Run, bool], None] = lambda run, is_ending: None,
) -> RunResult:
    """Runs until `stop` is set and the batches under way are done. Gives each table's totals and last state."""
    run = Run(project, replace(options, one_batch=True), progress)
    begin(run)

    def keep_going() -> None:
        with ThreadPoolExecutor(project.parallel_tables) as pool, ThreadPoolExecutor(2) as aside:
            watcher = _Watcher(run, pool, aside, on_batch, on_note, publish)
            while not stop.is_set() and not run.aborted.is_set():
                watcher.turn(stop)
            watcher.finish()
        publish(run, True)

    return run.supervise(keep_going, spark)


@dataclass
class _Watcher:
    """A table has one batch at a time in the pool's queue, and then goes to its end. So none starves another."""

    run: Run
    pool: ThreadPoolExecutor
    aside: ThreadPoolExecutor  # for landing and publishing, which must not take a table's turn
    on_batch: Callable[[TableResult], None]
    on_note: Callable[[str], None]
    publish: Callable[[Run, bool], None]
    _last: dict[str, TableResult] = field(default_factory=dict)
    _publishing: Future[None] | None = None
    _next_publishing: float = 0
    _has_news: bool = True
    _busy: dict[str, Future[TableResult]] = field(default_factory=dict)
    _retries: dict[str, tuple[float, float]] = field(default_factory=dict)  # when, and after how long a pause
    _said: dict[str, list[str]] = field(default_factory=dict)
    _next_clean_up: float = 0
    _landing: Future[list[TableResult]] | None = None
    _next_landing: float = 0
    _done: Event = field(default_factory=Event)

    def turn(self, stop: Event) -> None:
        started = time.monotonic()
        self._done.clear()
        self._collect()
        try:
            self._land()
            self._poll()
            self._publish()
        except (LakestowError, OSError) as error:  # the landing zone may be back at the next look
            if self.run.engine.failure or (isinstance(error, SettingsError) and not self._last):
                raise
            self._say("errors", [str(error)])
        # Looking takes at most half of the time. A table that has finished may have more to do at once.
        until = time.monotonic() + max(self.run.project.poll_interval, time.monotonic() - started)
        while time.monotonic() < until and not stop.is_set() and not self._done.wait(0.05):
            pass

    def finish(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        for name in (name for name, future in self._busy.items() if future.cancelled()):
            self.run.unqueue(name)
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
            for result in landing.result():
                self._say(f"{result.name} landing", [f"{result.name}: {note}" for note in result.notes])
                self.on_batch(result)
            self._say("source", self.run.result().notes)
        elif not self._landing and time.monotonic() >= self._next_landing:
            self._landing = self.aside.submit(land_tables, self.run)

    def _publish(self) -> None:
        if self._publishing and self._publishing.done():
            publishing, self._publishing = self._publishing, None
            publishing.result()
        elif not self._publishing and self._has_news and time.monotonic() >= self._next_publishing:
            self._next_publishing, self._has_news = time.monotonic() + _PUBLISH_EVERY, False
            self._publishing = self.aside.submit(self.publish, self.run, False)

    def _poll(self) -> None:
        project = self.run.project
        found = find_tables(project)
        found = find_tables(project) if read_new_ddl(project, found, self.run.engine) else found
        self._say("", found.notes)
        if self.run.options.compacts and time.monotonic() >= self._next_clean_up:
            self._next_clean_up = time.monotonic() + _CLEAN_UP_EVERY
            idle = [each for name, each in self._last.items() if name in found.tables and name not in self._busy]
            clean_up(self.run, found, idle)
            found = find_tables(project)
        for name in selected(found, self.run.options.tables):
            if name in self._busy or time.monotonic() < self._retries.get(name, (0, 0))[0]:
                continue
            if name in found.clashes:
                self._record(
                    self.run.finish(TableResult(name=name, state="Error", error=found.clashes[name]), is_news=False)
                )
                continue
            job = TableJob(self.run, found.tables[name])
            job.plan()
            if job.is_idle:
                self._record(job.execute())
            else:
                self.run.engine.metastore |= job.needs_metastore
                job.queue()
                self._busy[name] = self.pool.submit(job.execute)
                self._busy[name].add_done_callback(lambda future: self._done.set())

    def _collect(self) -> None:
        for name in [name for name, future in self._busy.items() if future.done()]:
            result = self._busy.pop(name).result()
            if result.state == "Error":
                self.run.engine.check_alive()
            self._record(result)

    def _record(self, result: TableResult) -> None:
        name = result.name
        self._say(name, [f"{name}: {note}" for note in result.notes])
        if result.error or result.stalled:
            pause = min(LONGEST_RETRY, 2 * self._retries[name][1]) if name in self._retries else FIRST_RETRY
            self._retries[name] = (time.monotonic() + pause, pause)
        else:
            self._retries.pop(name, None)
        if result.error or result.files or result.changed_rows or result.compaction:
            self._has_news = True
            self.on_batch(result)
        self._last[name] = result

    def _say(self, subject: str, notes: list[str]) -> None:
        for note in notes:
            if note not in self._said.get(subject, []):
                self.on_note(note)
                self.run.log.add(None, note, "note")
        self._said[subject] = notes
