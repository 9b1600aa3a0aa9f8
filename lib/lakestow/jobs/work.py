"""What a table's stages work with, and the steps that they share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.live import live_rows
from lakestow.changes.order import placed
from lakestow.changes.output import Output, in_shape, output_of
from lakestow.changes.record import CHANGED_AT, FILE, OP, POSITION, STORED_COLUMNS, WRITTEN_AT, Schema
from lakestow.changes.resolve import in_force, outcomes
from lakestow.config.models import QUARANTINE_SUFFIX, RESERVED_PREFIX, Kind, Project
from lakestow.errors import LakestowError
from lakestow.jobs.journal import Journal
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import changed_as_read, record_of
from lakestow.jobs.running import Run
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.tables import Tables
from lakestow.landing.batch import QUARANTINE, quarantine_rows, read_batch, set_aside
from lakestow.landing.columns import Columns, ignored_columns
from lakestow.landing.formats.rows import Piece
from lakestow.landing.loads import Load, read_load
from lakestow.landing.problems import reported
from lakestow.landing.producers.sink_names import offset_gaps
from lakestow.landing.source import LandingTable
from lakestow.landing.truncates import new_truncates
from lakestow.state.ledger import Reflects, TableState
from lakestow.state.runs import TableResult
from lakestow.statements import statement
from lakestow.storage.delta import DeltaTable
from lakestow.storage.delta_address import is_name, own_table
from lakestow.storage.delta_commits import DamagedCommitError, fingerprint, remove_from
from lakestow.storage.log import ChangeLog
from lakestow.storage.table import Hints, Table, make_room

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Work:
    spark: SparkSession
    tables: Tables
    journal: Journal
    result: TableResult
    options: StoreOptions
    answered: set[str] = field(default_factory=set)  # the snapshots that this run's answer has been taken for

    @property
    def project(self) -> Project:
        return self.tables.project

    @property
    def source(self) -> LandingTable:
        return self.tables.source

    @property
    def table(self) -> Table:
        return self.table_of("current")

    def table_of(self, kind: Kind) -> Table:
        return self.tables.open(self.spark, self.journal.state, kind)

    def placed(self, state: TableState, kind: Kind | None) -> TableState:
        """A state that was worked out earlier, with the tables as they now are, and one that is about to be written."""
        now = self.journal.state
        outputs = {each: stored for each, stored in now.outputs.items() if each in (*state.keep, kind)}
        state = replace(state, outputs=outputs, views=now.views, action=None)
        return state.having(kind, self.tables.stored(now, kind)) if kind else state

    def reflect(self, kind: Kind, reflects: Reflects) -> None:
        state = self.journal.state
        self.journal.record(state.having(kind, replace(state.outputs[kind], reflects=reflects)))

    def write(self, kind: Kind, rows: DataFrame, keys: list[str], reflects: Reflects, replaces: bool) -> None:
        """Adds rows to one of the tables, or replaces its rows, once."""
        after, schema = replace(self.journal.state, action=None), Schema(sql.column_types(rows), keys)
        stored = replace(self.tables.stored(self.journal.state, kind), reflects=reflects)
        if kind != "current" and kind not in self.journal.state.outputs:
            stored = replace(stored, place=make_room(self.table_of(kind), schema))
        after = after.having(kind, stored)
        table = self.tables.open(self.spark, after, kind)
        self.journal.commit(kind, after, partial(table.overwrite if replaces else table.append, rows, schema))

    def live_rows(self, kind: Kind | None = None) -> DataFrame | None:
        """As far as changes are applied."""
        state = self.journal.state
        kind = kind or state.live_kind
        if not kind or not (table := self.table_of(kind)).exists() or not table.entry.found():
            return None
        rows = table.read()
        if kind == "current":
            return rows
        own = {name: each for name, each in sql.column_types(rows).items() if not name.startswith(RESERVED_PREFIX)}
        with sql.named(rows, lasting=table.target.folder) as name:
            return self.spark.sql(live_rows(kind, name, Schema(own, state.schema.keys), state.floor))

    def guard_partitions(self, rows: DataFrame, keys: list[str], state: TableState, kind: Kind = "current") -> None:
        """So many new partitions are more likely a wrong column or length than what the user wants."""
        target, limit = self.tables.target(state, kind), self.source.settings.max_new_partitions
        if not target.layout.partition:
            return
        schema = Schema(sql.column_types(rows), keys if kind == "current" else [])
        target.partitioner.check(schema)
        new = target.partitioner.values(rows)
        count = new.count()
        if count > limit and (stored := self.journal.state.outputs.get(kind)) and stored.layout == target.layout:
            count = new.subtract(target.partitioner.values(self.table_of(kind).read(schema))).count()
        if count > limit:
            raise LakestowError(
                f"This batch would make {count:,} new partitions, more than max_new_partitions ({limit:,}). "
                "Nothing was applied. Choose a longer partition length or other columns, or raise that limit."
            )

    def log_of(self, state: TableState) -> ChangeLog:
        place = partial(self.in_source_order, state=state)
        return ChangeLog(self.spark, self.project.storage, self.source.name, state.generation, place)

    def in_source_order(self, changes: DataFrame, state: TableState) -> DataFrame:
        from_debezium = self.source.settings.landing.producer == "debezium"
        return placed(changes, state.order, state.schema, from_debezium)

    def routes(self, plan: TablePlan) -> tuple[list[Piece], list[Piece]]:
        """The files that go straight to the table, and those that go through the log.

        Partial updates are resolved against the log alone, so there the load goes through it too.
        """
        if self.source.settings.partial_updates:
            return [], plan.loads + plan.changes
        return plan.loads, plan.changes

    def output(self, outcomes: DataFrame, schema: Schema) -> Output:
        return output_of(in_shape(outcomes, schema), schema, self.source.settings)

    def read_changes(self, state: TableState, pieces: list[Piece]) -> tuple[TableState, DataFrame | None]:
        """The files' changes and the source's new truncates, and the state that has them."""
        known = columns_of(state)
        batch = read_batch(self.spark, self.source, pieces, known, state.horizon.load_number, state.sequenced)
        after = replace(having(state, pieces, batch.columns), sequenced=batch.sequenced)
        changes = None
        if batch.records is not None:
            good, bad = set_aside(batch.records, self.source)
            changes = batch.changes(good)
            self.check(changes, after.schema)
            after = self._quarantine(bad, after)
        truncates = new_truncates(self.spark, self.source, after.truncates, after.schema, after.sequenced)
        if truncates is not None:
            changes = truncates if changes is None else changes.unionByName(truncates)
        if any(piece.events is not None for piece in pieces):
            events = {name: record.events for name, record in after.files.items()}
            after = replace(after, gaps=after.gaps.model_copy(update={"offset_gaps": offset_gaps(events)}))
        after = replace(after, truncates=sorted(self.source.truncates))
        return after, None if changes is None else self.in_source_order(changes, after)

    def check(self, changes: DataFrame, schema: Schema) -> None:
        """The log takes only what can be applied."""
        from pyspark.sql.functions import expr

        settings, state = self.source.settings, self.journal.state
        layouts = {kind: self.tables.stored(state, kind).layout for kind in settings.keep}
        mapped, first = settings.computed or settings.where, settings.keep[0]
        if not (mapped or settings.history_ignore) and all(
            each.is_delta and not each.partition for each in layouts.values()
        ):
            return
        output = self.output(sql.fenced(changes, OP).where(f"{OP} IN ('L', 'I', 'U')"), schema)
        if "history" in layouts:
            ignored_columns(self.source, output.schema)
        if mapped:
            computed = "".join(f", {value} AS {sql.name(name)}" for name, value in settings.computed.items())
            with statement(f"SELECT *{computed} FROM {self.source.name} WHERE {settings.where or 'true'}"):
                output.outcomes.write.format("noop").mode("overwrite").save()
        dated = output.outcomes.withColumn(CHANGED_AT, expr(f"coalesce({CHANGED_AT}, {WRITTEN_AT})"))
        for kind in {layout.partition: kind for kind, layout in reversed(layouts.items())}.values():
            self.guard_partitions(replace(output, outcomes=dated).live_rows(), schema.keys, state, kind)
        if first in state.outputs or not settings.create_statement:  # they all have one row format
            shape = Schema(output.schema.columns | STORED_COLUMNS, schema.keys)
            self.table_of(first).check(output.live_rows(FILE), shape)

    @contextmanager
    def loading(self, state: TableState, pieces: list[Piece]) -> Iterator[tuple[TableState, Load]]:
        """The files' load rows, to be written inside the block, and the state that has them."""
        arguments = (self.spark, self.source, pieces, columns_of(state), state.horizon.load_number)
        load = read_load(*arguments, exact=False)
        try:
            after = self._quarantine(load.bad, having(state, pieces, load.columns))
            yield (
                replace(after, quarantined_loads=state.quarantined_loads or after.quarantined > state.quarantined),
                load,
            )
        except Exception as error:
            if load.rows is not None and reported(error):
                read_load(*arguments, exact=True)  # fails in the same way, and knows the row's number
            raise
        self.result.trimmed_times += load.trimmed
        # A quick read does not stop at a file's listed end.
        grown = (each.file.name for each in pieces if changed_as_read(self.source, replace(each, may_grow=False)))
        files = self.journal.state.files
        if marked := {name: replace(files[name], overread=True) for name in grown if name in files}:
            self.journal.record(replace(self.journal.state, files=files | marked))

    def clear_quarantine(self) -> None:
        """Its rows were read under the old settings, and may hold a column that is now sensitive."""
        if self.journal.state.quarantined or self.source.settings.on_bad_rows == "quarantine":
            self.journal.check_lease()
            if self.quarantine.last_batch():
                self.quarantine.address.delete()

    @property
    def quarantine(self) -> DeltaTable:
        return DeltaTable(self.spark, own_table(self.project.storage, self.source.name + QUARANTINE_SUFFIX))

    def _quarantine(self, bad: DataFrame | None, state: TableState) -> TableState:
        """Keeps bad rows before their batch commits. They are keyed by place, so a repeat adds none."""
        if bad is None:
            return state
        erased = self.source.erased and self.source.erased.fitted(state.schema)
        rows = quarantine_rows(erased.taken_from(bad) if erased else bad)
        count = rows.selectExpr(f"count({POSITION})").collect()[0][0]
        if not count:
            return state
        table = self.quarantine
        self.journal.check_lease()
        if table.exists():
            table.put_and_remove(rows, QUARANTINE, Hints())
        else:
            table.append(Output(rows, QUARANTINE).live_rows(), QUARANTINE, self.journal.next_number())
        self.result.quarantined += count
        return replace(state, quarantined=state.quarantined + count)

    def not_in_log(self, rows: DataFrame, state: TableState) -> DataFrame:
        """The load rows that no change has replaced or removed."""
        if state.horizon.truncated_at:
            rows = rows.where(f"{POSITION} > {sql.literal(state.horizon.truncated_at)}")
        if not state.logged or not state.schema.keys:
            return rows
        log = in_force(self.log_of(state).read(state.schema), state.horizon)
        changed = outcomes(log, state.schema, state.horizon) if state.horizon.moves else log
        return with_keys_of(rows, changed, state.schema, "left_anti")


def open_work(run: Run, table: LandingTable, journal: Journal, result: TableResult) -> Work:
    """Unless the run only looks, it first settles what an earlier run left open."""
    spark, tables = run.spark(table.name), Tables(run.project, table, journal.check_lease, run.options.reload)
    work = Work(spark, tables, journal, result, run.options)
    if not run.options.dry_run:
        _check_last_commits(work)
        journal.recover(partial(tables.open, spark), work.log_of(journal.state))
    return work


def _check_last_commits(work: Work) -> None:
    """A power cut leaves both an open batch and a damaged commit, and the commit comes first."""
    state = work.journal.state_if_committed
    tables = [work.tables.open(work.spark, state, kind) for kind in state.outputs]
    for table in [*tables, work.log_of(state).table]:
        if not isinstance(table, DeltaTable) or is_name(table.path):
            continue
        try:
            fingerprint(table.address, table.version())
        except DamagedCommitError as damaged:
            if not work.options.reload:
                raise
            work.journal.check_lease()
            remove_from(damaged.path)


def having(state: TableState, pieces: list[Piece], columns: Columns) -> TableState:
    files = state.files | {piece.file.name: record_of(piece) for piece in pieces}
    return replace(state, files=files, schema=columns.schema, hidden=columns.hidden, secrets=columns.secrets)


def columns_of(state: TableState) -> Columns:
    return Columns(state.schema, state.hidden, state.secrets)
