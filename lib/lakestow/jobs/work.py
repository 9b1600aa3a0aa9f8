"""What a table's stages work with, and the steps that they share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.record import POSITION
from lakestow.changes.resolve import in_force, outcomes
from lakestow.config.models import Project
from lakestow.jobs.journal import Journal
from lakestow.jobs.pending import record_of
from lakestow.jobs.plan import TablePlan
from lakestow.landing.batch import read_batch
from lakestow.landing.columns import Columns
from lakestow.landing.formats.rows import Piece
from lakestow.landing.loads import read_load
from lakestow.landing.problems import reported
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState
from lakestow.state.runs import TableResult
from lakestow.storage.log import ChangeLog
from lakestow.storage.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Work:
    spark: SparkSession
    project: Project
    source: LandingTable
    table: Table
    journal: Journal
    result: TableResult

    def log_of(self, state: TableState) -> ChangeLog:
        return ChangeLog(self.spark, self.project.storage.path, self.source.name, state.generation)

    def routes(self, plan: TablePlan) -> tuple[list[Piece], list[Piece]]:
        """The files that go straight to the table, and those that go through the log.

        Partial updates are resolved against the log alone, so there the load goes through it too.
        """
        if self.source.settings.partial_updates:
            return [], plan.loads + plan.changes
        return plan.loads, plan.changes

    def read_changes(self, state: TableState, pieces: list[Piece]) -> tuple[TableState, DataFrame | None]:
        """The files' changes, and the state that has them."""
        known = Columns(state.schema, state.hidden)
        batch = read_batch(self.spark, self.source, pieces, known, state.horizon.load_number, state.sequenced)
        after = replace(having(state, pieces, batch.columns), sequenced=batch.sequenced)
        return after, None if batch.records is None else batch.changes(batch.records)

    @contextmanager
    def loading(self, state: TableState, pieces: list[Piece]) -> Iterator[tuple[TableState, DataFrame | None]]:
        """The files' load rows, to be written inside the block, and the state that has them."""
        arguments = (self.spark, self.source, pieces, Columns(state.schema, state.hidden), state.horizon.load_number)
        load = read_load(*arguments, exact=False)
        try:
            yield having(state, pieces, load.columns), load.rows
        except Exception as error:
            if load.rows is not None and reported(error):
                read_load(*arguments, exact=True)  # fails in the same way, and knows the row's number
            raise
        self.result.loaded += load.count
        self.result.trimmed_times += load.trimmed

    def not_in_log(self, rows: DataFrame, state: TableState) -> DataFrame:
        """The load rows that no change has replaced or removed."""
        if state.horizon.truncated_at:
            rows = rows.where(f"{POSITION} > {sql.literal(state.horizon.truncated_at)}")
        if not state.logged or not state.schema.keys:
            return rows
        log = in_force(self.log_of(state).read(state.schema), state.horizon)
        changed = outcomes(log, state.schema, state.horizon) if state.horizon.moves else log
        return with_keys_of(rows, changed, state.schema, "left_anti")


def having(state: TableState, pieces: list[Piece], columns: Columns) -> TableState:
    files = state.files | {piece.file.name: record_of(piece) for piece in pieces}
    return replace(state, files=files, schema=columns.schema, hidden=columns.hidden)
