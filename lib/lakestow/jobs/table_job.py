"""One table's part in a run. Whatever goes wrong here fails this table alone."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from lakestow.documents import DamagedError
from lakestow.errors import LakestowError
from lakestow.jobs import connect
from lakestow.jobs.compaction import compact_table, is_compaction_due
from lakestow.jobs.corrections import mark_corrected
from lakestow.jobs.damage import guarding
from lakestow.jobs.erased import with_erased
from lakestow.jobs.failures import explain
from lakestow.jobs.journal import START_AGAIN, Journal
from lakestow.jobs.plan import plan_table, resumed
from lakestow.jobs.purge import is_purge_due, purge
from lakestow.jobs.replace import replace_table
from lakestow.jobs.running import Run
from lakestow.jobs.snapshots import store_snapshots
from lakestow.jobs.stages import update_table
from lakestow.jobs.survey import find_tables
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.tables import Tables
from lakestow.jobs.upkeep import check_tables, finish_tables, ready_tables
from lakestow.jobs.work import Work, open_work
from lakestow.landing.guards import check_sensitive_exist
from lakestow.landing.source import LandingTable
from lakestow.state.footprint import footprint_of, footprint_path
from lakestow.state.lease import Holder, Lease
from lakestow.state.ledger import Ledger, TableState, read_ledger
from lakestow.state.runs import TableResult, last_result


class TableJob:
    def __init__(self, run: Run, table: LandingTable) -> None:
        self._run = run
        self._project = run.project
        self._table = table
        self._options = run.options
        self._result = TableResult(name=table.name)
        self._ledger: Ledger | None = None
        self._plan: TablePlan | None = None  # stays None while a batch is open or a purge is due, until that is settled

    def plan(self) -> tuple[int, int]:
        """Returns about how many bytes of landing files there are to read, and how many are stored."""
        with self._reporting():
            if self._run.engine.is_connect:
                connect.check_table(self._table.settings)
            self._ledger, self._plan = self._read_ledger(), None
            self._table = with_erased(self._project, self._table, self._ledger or Ledger())
            if not self._options.stores:
                self._plan = TablePlan((self._ledger or Ledger()).state, applies=False)
            elif not (self._ledger and (self._ledger.open or is_purge_due(self._table, self._ledger))):
                self._plan = self._planned((self._ledger or Ledger()).state)
        if self._result.error or (self._plan and not self._plan.needs_spark and not self._compacts(self._plan.state)):
            return 0, 0
        sizes = {name: record.size for name, record in (self._ledger or Ledger()).state.files.items()}
        whole, plan = (
            sum((sizes | {file.name: file.info.size for file in self._table.source.files}).values()),
            self._plan,
        )
        if not plan or plan.replaces or plan.rebuilds or self._compacts(plan.state):
            return whole, 0
        new = sum(piece.end - piece.start for piece in plan.pieces)
        return new, whole - new

    @property
    def needs_metastore(self) -> bool:
        """A table that leaves a catalog needs it once more."""
        outputs = (self._ledger or Ledger()).state.outputs.values()
        return any(each.layout.database or (each.former and each.former.layout.database) for each in outputs)

    @property
    def is_idle(self) -> bool:
        return bool(
            self._plan
            and not self._plan.needs_spark
            and not self._plan.touched
            and not self._compacts(self._plan.state)
        )

    def queue(self) -> None:
        if not self.is_idle:
            self._run.queue(self._table.name)

    def execute(self) -> TableResult:
        name, state_path, idle = self._table.name, self._project.state_path, self.is_idle
        if not idle and not self._result.error:
            lease = Lease(state_path, name, guard=partial(self._run.check, name))
            held = (
                nullcontext()
                if self._options.dry_run
                else lease.held(self._run.id, self._project.state.lease_wait, self._waiting)
            )
            with self._reporting(), held:
                ledger = self._read_ledger()
                if ledger != self._ledger or with_erased(self._project, self._table, ledger or Ledger()) != self._table:
                    # Another run got there first.
                    self._table = find_tables(self._project).tables[name]
                    self.plan()
                journal = Journal(self._project, name, self._ledger or Ledger(), lease, self._run.id)
                if self._options.stores and not self._result.error:
                    self._store(journal)
                if self._compacts(journal.state) and not self._result.error:
                    self._compact(journal)
        # An earlier failure is over once the same kind of run finds nothing wrong.
        last = last_result(state_path, name)
        mends = bool(last and last.result.error and (self._options.stores or last.command == "compact"))
        is_news = bool(self._result.error) or mends or (not idle and self._options.stores)
        outrun = bool(self._result.error and Lease(state_path, name).holder())  # the holder's result is the news
        return self._run.finish(self._result, is_news=is_news and not outrun)

    def _store(self, journal: Journal) -> None:
        plan = self._plan
        if plan and not plan.needs_spark:
            journal.record(replace(journal.state, files=journal.state.files | plan.touched))
            return
        work = replace(self._work(journal), options=self._options)
        with guarding(work):
            self._store_files(work)

    def _store_files(self, work: Work) -> None:
        journal, plan = work.journal, self._plan
        if self._ledger and is_purge_due(self._table, self._ledger):
            self._run.progress(self._table.name, "purging")
            purge(work)
            self._table = with_erased(self._project, find_tables(self._project).tables[self._table.name], self._ledger)
            work = self._work(journal)
        table, plan = self._table, plan or self._planned(journal.state)
        work, before = replace(work, options=self._options), journal.state
        ready_tables(work, plan, partial(self._run.progress, table.name))
        mark_corrected(work, plan)
        if journal.state != before:
            plan = self._planned(journal.state)

        if not journal.state.stored:  # no row of an erased key will ever be in it
            journal.knows_of_erased(table.erased_at)
        self._result.files = files = len(plan.pieces)
        self._run.progress(table.name, f"storing {files:,} file{'s' * (files != 1)}")
        if not plan.replaces and (plan.touched or plan.state != journal.state):
            journal.record(replace(plan.state, files=plan.state.files | plan.touched))
        try:
            if table.settings.snapshots and not plan.truncated_by:
                store_snapshots(work, plan)
            elif plan.replaces:
                replace_table(work, plan)
            else:
                update_table(work, plan)
        except Exception:
            self._result.files = 0
            raise
        self._count(journal.state)
        finish_tables(work)
        self._measure(work)

    def _compacts(self, state: TableState) -> bool:
        when = self._options.compacts
        return (when == "all" and state.stored) or (when == "due" and is_compaction_due(state, self._table.settings))

    def _compact(self, journal: Journal) -> None:
        work, dry_run = self._work(journal), self._options.dry_run
        if journal.state.action:
            raise LakestowError("A table action is half done. Run store first.")
        self._run.progress(self._table.name, "compacting")
        with guarding(replace(work, options=replace(work.options, reload=False))):
            check_tables(work, repair=not dry_run)
            self._result.compaction = compact_table(work, self._options.compacts == "due", dry_run)
        if not dry_run:
            self._measure(work)

    def _measure(self, work: Work) -> None:
        if work.project.storage.is_by_name:  # only the catalog sees its files
            return
        partitions: list[list[int]] = []
        rows, state = None, work.journal.state
        for kind in state.outputs:
            sizes, count = work.table_of(kind).file_sizes()
            partitions, rows = partitions + sizes, count if kind == "current" else rows
        footprint = footprint_of(partitions, rows, self._table.settings.target_file_size)
        footprint.save(footprint_path(self._project.state_path, self._table.name))

    def _work(self, journal: Journal) -> Work:
        return open_work(self._run, self._table, journal, self._result)

    def _planned(self, state: TableState) -> TablePlan:
        tables, self._options = Tables(self._project, self._table), resumed(self._run.options, state)
        plan = plan_table(tables, state, self._options)
        if state.schema.columns and not plan.pieces:  # new files are checked as they are read
            check_sensitive_exist(
                {*state.hidden, *map(str.lower, [*state.schema.columns, *self._table.settings.drop])}, self._table
            )
        for kind in () if plan.replaces else state.outputs:
            if kind in self._table.settings.keep and not tables.exists(state, kind):
                target = tables.target(state, kind)
                raise LakestowError(f"The table is gone from {target.place.path or target.folder}. {START_AGAIN}")
        self._result.notes = list(dict.fromkeys(self._result.notes + plan.notes))
        self._count(state)
        return plan

    def _count(self, state: TableState) -> None:
        self._result.quarantined_in_all = state.quarantined
        self._result.gaps = state.gaps
        self._result.waiting = state.waiting.rows if state.waiting else 0

    def _read_ledger(self) -> Ledger | None:
        try:
            return read_ledger(self._project.state_path, self._table.name)
        except DamagedError:
            if self._run.options.reload:
                return Ledger()
            raise

    def _waiting(self, holder: Holder) -> None:
        self._run.progress(self._table.name, f"waiting for {holder}")

    def _reporting(self) -> AbstractContextManager[None]:
        """Spark's own words may quote a row, so a table with sensitive columns gets no trace in the log."""
        return self._run.reporting(self._result, lambda error: explain(error, self._table), not self._table.sensitive)
