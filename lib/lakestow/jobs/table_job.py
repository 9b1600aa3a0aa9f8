"""One table's part in a run. Whatever goes wrong here fails this table alone."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.jobs.failures import explain
from lakestow.jobs.journal import START_AGAIN, Journal, check_folder_is_ours
from lakestow.jobs.plan import StoreOptions, TablePlan, plan_table
from lakestow.jobs.renames import apply_renames
from lakestow.jobs.replace import replace_table
from lakestow.jobs.session import STOPPED, Engine
from lakestow.jobs.snapshots import store_snapshots
from lakestow.jobs.stages import update_table
from lakestow.jobs.survey import find_tables
from lakestow.jobs.work import Work
from lakestow.landing.guards import check_sensitive_exist
from lakestow.landing.source import LandingTable
from lakestow.state.documents import DamagedError
from lakestow.state.lease import Holder, Lease
from lakestow.state.ledger import Ledger, TableState, read_ledger
from lakestow.state.runs import TableResult, last_result, now, record_table
from lakestow.storage.delta import DeltaTable, is_delta_table

Progress = Callable[[str, str | None], None]  # a table, and what it is doing; None once it is done


@dataclass(frozen=True)
class Run:
    id: str
    project: Project
    options: StoreOptions
    progress: Progress

    @property
    def log_path(self) -> str:
        return f"{self.project.state_path}/logs/{self.id}.log"


class TableJob:
    def __init__(self, run: Run, table: LandingTable) -> None:
        self._run = run
        self._project = run.project
        self._table = table
        self._path = f"{run.project.storage.path}/{table.name}"
        self._result = TableResult(name=table.name)
        self._ledger: Ledger | None = None
        self._plan: TablePlan | None = None  # stays None while a batch is open, until that is settled

    def plan(self) -> int:
        """Returns about how many bytes there are to read, stored ones included."""
        with self._reporting():
            self._ledger, self._plan = self._read_ledger(), None
            if not (self._ledger and self._ledger.open):
                self._plan = self._planned((self._ledger or Ledger()).state)
        if self._result.error or (self._plan and not self._plan.needs_spark):
            return 0
        sizes = {name: record.size for name, record in (self._ledger or Ledger()).state.files.items()}
        return sum((sizes | {file.name: file.info.size for file in self._table.source.files}).values())

    def execute(self, engine: Engine) -> TableResult:
        name, state_path = self._table.name, self._project.state_path
        idle = self._plan and not self._plan.needs_spark and not self._plan.touched
        if not idle and not self._result.error:
            lease = Lease(state_path, name)
            with self._reporting(), lease.held(self._run.id, self._project.state.lease_wait, self._waiting):
                if self._read_ledger() != self._ledger:  # another run got there first
                    self._table = find_tables(self._project).tables[name]
                    self.plan()
                if not self._result.error:
                    self._store(engine, Journal(self._project, name, self._ledger or Ledger(), lease))
        if engine.closed and self._result.error:  # whatever failed, it failed because Spark was taken away
            self._result.error = STOPPED
        last = last_result(state_path, name) if idle else None
        outrun = bool(self._result.error and Lease(state_path, name).holder())  # the holder's result is the news
        if (not idle or self._result.error or (last and last.result.error)) and not outrun:
            with suppress(OSError):  # a full disk has failed the table already
                record_table(state_path, self._run.id, self._result)
        self._run.progress(name, None)
        return self._result

    def _store(self, engine: Engine, journal: Journal) -> None:
        table, plan = self._table, self._plan
        if plan and not plan.needs_spark:
            journal.record(replace(journal.state, files=journal.state.files | plan.touched))
            return
        spark = engine.spark(on_start=lambda: self._run.progress(table.name, "starting Spark"))
        stored = DeltaTable(spark, self._path, table.settings.deletion_vectors)
        work = Work(spark, self._project, table, stored, journal, self._result)
        check_folder_is_ours(self._path, stored, has_ledger=self._ledger is not None)
        journal.recover(stored, work.log_of(journal.state))
        plan = plan or self._planned(journal.state)
        if plan.state.generation == journal.state.generation:
            journal.check_agrees(stored, work.log_of(journal.state))

        files = len(plan.pieces)
        self._run.progress(table.name, f"storing {files:,} file{'s' * (files != 1)}")
        options = self._run.options
        if not plan.replaces and (plan.touched or plan.state != journal.state):
            journal.record(replace(plan.state, files=plan.state.files | plan.touched))
        if plan.state.generation == journal.state.generation and journal.state.renames < len(table.renames):
            apply_renames(work)
            plan = replace(plan, state=replace(plan.state, schema=journal.state.schema, renames=journal.state.renames))
        if table.settings.snapshots:
            store_snapshots(work, plan, options.allow_removal)
        elif plan.replaces:
            replace_table(work, plan, options.allow_removal)
        else:
            update_table(work, plan, options)
        journal.record(replace(journal.state, version=stored.version()))
        self._result.quarantined_in_all = journal.state.quarantined
        self._result.files = files
        if self._project.storage.database and journal.state.stored:
            stored.register(self._project.storage.database, table.name)

    def _planned(self, state: TableState) -> TablePlan:
        plan = plan_table(self._table, state, self._run.options)
        if state.schema.columns and not plan.pieces:  # new files are checked as they are read
            check_sensitive_exist({*state.hidden, *map(str.lower, state.schema.columns)}, self._table)
        if plan.state.stored and not plan.replaces and not is_delta_table(self._path):
            raise LakestowError(f"The table is gone from {self._path}. {START_AGAIN}")
        self._result.notes, self._result.quarantined_in_all = plan.notes, state.quarantined
        return plan

    def _read_ledger(self) -> Ledger | None:
        try:
            return read_ledger(self._project.state_path, self._table.name)
        except DamagedError:
            if self._run.options.reload:
                return Ledger()
            raise

    def _waiting(self, holder: Holder) -> None:
        self._run.progress(self._table.name, f"waiting for {holder}")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self._result.state, self._result.error = "Error", explain(error, self._table)
            # Spark's own words may quote a row.
            traced = not isinstance(error, LakestowError) and not self._table.sensitive
            details = "".join(traceback.format_exception(error)) if traced else ""
            with suppress(OSError):
                Path(self._run.log_path).parent.mkdir(parents=True, exist_ok=True)
                with Path(self._run.log_path).open("a", encoding="utf-8") as log:
                    log.write(f"{now():%Y-%m-%d %H:%M:%S} {self._table.name}: {self._result.error}\n{details}")
        finally:
            self._result.seconds = round(self._result.seconds + time.monotonic() - started, 2)
