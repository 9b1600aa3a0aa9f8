"""A run under way. It keeps its record and its log current for other terminals, and stops when it is told to."""

from __future__ import annotations

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from lakestow import jvm
from lakestow.config import units
from lakestow.config.models import Project
from lakestow.config.secrets import masked
from lakestow.errors import LakestowError, cause_of
from lakestow.files import files_at, is_local, read_bytes
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.session import STOPPED, Engine, cancel_tagged, tag_thread
from lakestow.state import records
from lakestow.state.lease import RENEW_EVERY
from lakestow.state.logs import SPARK_LOG, RunLog
from lakestow.state.reserve import keep_reserve, with_reserve
from lakestow.state.runs import RunResult, Stage, TableResult, new_run_id, now, record_table
from lakestow.statements import Activity, activity, new_activity

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Progress = Callable[[str, str | None], None]  # a table, and what it is doing; None once it is done
SOURCE = "(source)"  # stands for a table while the database as a whole is looked at
_LOOK_EVERY = 0.25
_GRACE = 5.0  # for work to notice an abort


@dataclass
class _Busy:
    spark: SparkSession
    activity: Activity
    timed_out: bool = False


class Run:
    engine: Engine

    def __init__(self, project: Project, options: StoreOptions, progress: Progress = lambda table, doing: None) -> None:
        self.id, self.project, self.options = new_run_id(), project, options
        self.log = RunLog(project.state_path, self.id)
        self.aborted = threading.Event()
        self._result = RunResult(run=self.id, project=project.project, command=options.command, started=now())
        self._show, self._lock = progress, threading.RLock()
        self._done: dict[Stage, dict[str, TableResult]] = {"land": {}, "store": {}}
        self._open: dict[str, TableResult] = {}  # Queued or Loading
        self._busy: dict[str, _Busy] = {}
        self._changed, self._saved_at = False, time.monotonic()

    def supervise(self, work: Callable[[], None], spark: SparkSession | None) -> RunResult:
        """The work has a thread of its own, so that this one answers at once to Ctrl-C and to `abort`."""
        done: Future[None] = Future()

        def in_thread() -> None:
            try:
                if "SPARK_YARN_STAGING_DIR" in os.environ:  # YARN fails a driver that starts no Spark, or is slow to
                    self.engine.spark()
                work()
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        with TemporaryDirectory() as scratch:
            keeps = not self.options.dry_run
            if keeps:
                with suppress(OSError):
                    keep_reserve(self.project.state_path)
            log = f"{self.log.folder if keeps else scratch}/{SPARK_LOG}"
            self.engine = Engine(self.project, log, spark, run=self.id if keeps else None)
            threading.Thread(target=in_thread, daemon=True).start()
            self._watch_over(done)
            self.engine.close()
        return self._close(done.exception() if done.done() and not self.aborted.is_set() else None)

    def result(self) -> RunResult:
        """As it stands."""
        with self._lock:
            landed, tables = self._done["land"], dict(self._done["store"])
            tables = landed | tables | {n: tables[n].after_landing(landed[n]) for n in landed.keys() & tables.keys()}
            tables |= {n: each.after(tables[n]) if n in tables else each.model_copy() for n, each in self._open.items()}
            seconds = round((now() - self._result.started).total_seconds(), 2)
            return self._result.model_copy(update={"tables": [tables[n] for n in sorted(tables)], "seconds": seconds})

    def ended(self) -> RunResult:
        """As it would be if the run ended now."""
        result = self.result()
        is_well = not result.error and all(table.state == "Completed" for table in result.tables)
        result.state = "Canceled" if self.aborted.is_set() else "Completed" if is_well else "Error"
        return result

    def note(self, notes: Iterable[str]) -> None:
        with self._lock:
            self._result.notes = list(dict.fromkeys([*self._result.notes, *notes]))

    def queue(self, name: str) -> None:
        with self._lock:
            self._open[name], self._changed = TableResult(name=name, state="Queued"), True

    def unqueue(self, name: str) -> None:
        with self._lock:
            self._open.pop(name, None)

    def progress(self, name: str, doing: str | None) -> None:
        with self._lock:
            table = self._open.get(name) or TableResult(name=name)
            if doing and doing != table.doing:
                self.log.add(None if name == SOURCE else name, doing)
                table.state, table.doing, table.started, self._changed = "Loading", doing, table.started or now(), True
        self._show(name, doing)

    def spark(self, name: str) -> SparkSession:
        """For this thread's work on a table, which can from now on be cancelled."""
        self.check(name)
        spark = self.engine.spark(lambda doing: self.progress(name, doing))
        tag_thread(spark, self._tag(name))
        self._busy[name] = _Busy(spark, activity())
        self.check(name)
        return spark

    def release(self, name: str) -> None:
        self._busy.pop(name, None)

    def check(self, name: str) -> None:
        """Called before each commit, and while waiting."""
        if self.aborted.is_set() or (name in self._busy and self._busy[name].timed_out):
            raise LakestowError(STOPPED)
        activity().since = time.monotonic()

    @contextmanager
    def reporting(self, result: TableResult, explain: Callable[[Exception], str], traced: bool) -> Iterator[None]:
        """Whatever goes wrong in the block fails this table alone."""
        started, mine = time.monotonic(), new_activity()
        try:
            yield
        except Exception as error:
            busy = self._busy.get(result.name)
            if self.aborted.is_set():
                result.state, result.error = "Canceled", STOPPED
                return
            result.state, result.error, result.statement = (
                "Error",
                masked(explain(error)),
                mine.failed and masked(mine.failed),
            )
            if busy and busy.timed_out:
                limit = units.spelled_seconds(self.project.statement_timeout)
                result.error = (
                    f"A statement was cancelled after statement_timeout ({limit}). The table keeps its last good "
                    "state. Run again, or raise that setting."
                )
            elif traced and not isinstance(error, LakestowError):
                self.log.add(result.name, "failed", details=masked("".join(traceback.format_exception(error))))
        finally:
            self.release(result.name)
            result.seconds = round(result.seconds + time.monotonic() - started, 2)

    def finish(self, result: TableResult, stage: Stage = "store", is_news: bool = True) -> TableResult:
        """`status` goes on showing the last result that was news."""
        with self._lock:
            opened, earlier = self._open.pop(result.name, None), self._done[stage].get(result.name)
            if opened and opened.started:
                result.started, result.ended = opened.started, now()
            self._done[stage][result.name] = result.after(earlier) if earlier else result
            self._changed |= bool(opened or result.error)
        if opened or result.error:
            for note in result.notes:
                self.log.add(result.name, note, "note")
            self.log.add(
                result.name, result.error or result.summary, "error" if result.error else "info", result.statement
            )
        if is_news and not self.options.dry_run:
            self._save(partial(record_table, self.project.state_path, self.id, result, stage, self.options.command))
        self._show(result.name, None)
        return result

    def _watch_over(self, done: Future[None]) -> None:
        deadline = float("inf")
        while not done.done() and time.monotonic() < deadline:
            try:
                wait([done], _LOOK_EVERY if is_local(self.project.state_path) else 1)
                with suppress(OSError):
                    self._keep_record(done)
                self._cancel_what_must_stop()
            except KeyboardInterrupt:
                self._result.interrupted = True
                self.aborted.set()
            if self.aborted.is_set():
                deadline = min(deadline, time.monotonic() + _GRACE)

    def _keep_record(self, done: Future[None]) -> None:
        if self.options.dry_run or done.done():
            return
        if records.is_asked_to_abort(self.project.state_path, self.id):
            self.aborted.set()
        if self._changed or not self.log.is_saved or time.monotonic() - self._saved_at > RENEW_EVERY:
            self._changed, self._saved_at = False, time.monotonic()
            records.save_running(self.project.state_path, self.result())
            self.log.save()

    def _cancel_what_must_stop(self) -> None:
        """Again at each look, since a statement may start one Spark job after another."""
        limit = self.project.statement_timeout
        for name, busy in list(self._busy.items()):
            busy.timed_out |= bool(limit) and time.monotonic() - busy.activity.since > limit
            if busy.timed_out or self.aborted.is_set():
                cancel_tagged(busy.spark, self._tag(name))

    def _close(self, failure: BaseException | None) -> RunResult:
        for name in list(self._open):
            self.finish(TableResult(name=name, state="Canceled", error=STOPPED))
        if self.aborted.is_set():
            self._result.error = STOPPED
        elif isinstance(failure, Exception):
            self._result.error = masked(
                str(failure) if isinstance(failure, LakestowError | OSError) else cause_of(failure)
            )
        result = self.ended()
        if result.error:
            self.log.add(None, result.error, "error")
        if not self.options.dry_run:
            self._record_end(result)
        if isinstance(failure, LakestowError):
            failure.result = result
        if failure:
            raise failure
        return result

    def _record_end(self, result: RunResult) -> None:
        if not self.log.is_empty:
            for note in result.notes:
                self.log.add(None, note, "note")
            self.log.add(None, f"{result.command} ended: {result.state}, after {result.seconds:.1f} s")
            if self._save(self.log.save):
                result.log = self.log.folder
            with suppress(OSError):
                self._keep_spark_log()
        if not self._save(partial(records.save_finished, self.project.state_path, result)):
            with suppress(OSError):
                records.mark_unsaved(self.project.state_path, self.id)

    def _save(self, save: Callable[[], None]) -> bool:
        """Says whether it could. What keeps a record from being saved has failed the tables already."""
        with suppress(OSError):
            with_reserve(self.project.state_path, save)
            return True
        return False

    def _keep_spark_log(self) -> None:
        """The JVM writes to a local file."""
        if not is_local(self.log.folder) and (output := jvm.output_path()):
            files_at(self.log.folder).write(f"{self.log.folder}/{SPARK_LOG}", read_bytes(output) or b"")

    def _tag(self, name: str) -> str:
        return f"lakestow-{self.id}-{name}"
