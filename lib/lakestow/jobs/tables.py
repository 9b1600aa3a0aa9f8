"""Opens what is stored for a source table: its current rows, its history and its changes, each in its format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.output import output_of
from lakestow.changes.record import RECORD_COLUMNS, Schema
from lakestow.config.layout import Layout, Partitioning, layout_of
from lakestow.config.models import LIVE_SUFFIX, SUFFIXES, Kind, Project
from lakestow.config.stored import ACTION_SETTINGS, StoredSettings
from lakestow.landing.columns import names_of
from lakestow.landing.formats.cells import read_cells
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import Stored, TableState
from lakestow.storage.delta import is_delta_table
from lakestow.storage.delta_output import DeltaOutput, delta_path
from lakestow.storage.hive.table import HiveTable, is_hive_table
from lakestow.storage.partitions import Partitioner
from lakestow.storage.table import Table, Target

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_A_DAY = "1440min"


@dataclass(frozen=True)
class Tables:
    project: Project
    source: LandingTable
    check_lease: Callable[[], None] = lambda: None
    is_reloading: bool = False

    def name(self, kind: Kind) -> str:
        return self.source.name + SUFFIXES[kind]

    def views(self, state: TableState) -> list[str]:
        name, settings = self.source.name, self.source.settings
        only_changes = settings.keep == state.keep == ["changes"] and state.schema.keys
        return [name] * bool(only_changes) + [name + LIVE_SUFFIX] * bool(settings.apply_when) if state.outputs else []

    def catalog_views(self, state: TableState) -> list[str]:
        return self.views(state) if self.project.storage.database and self.source.settings.registered else []

    def wanted(self, kind: Kind) -> Layout:
        layout = layout_of(self.source.settings, self.project.storage.database)
        if layout.location == f"{self.project.storage.path}/{self.source.name}":
            layout = replace(layout, location=None)
        if layout.location and not layout.is_managed:
            layout = replace(layout, location=layout.location + SUFFIXES[kind])
        if kind != "changes":
            return layout
        by_commit_time = Partitioning(length=layout.partition.length or _A_DAY, base=layout.partition.base)
        return replace(layout, partition=by_commit_time, buckets=None)

    def stored(self, state: TableState, kind: Kind) -> Stored:
        """The table as it is stored, or as the settings ask if it is not yet."""
        stored = state.outputs.get(kind) or Stored(self.wanted(kind))
        place = state.action.place if state.action and kind == "current" else None
        return replace(stored, place=place) if place else stored

    def target(self, state: TableState, kind: Kind) -> Target:
        source, storage, stored = self.source, self.project.storage, self.stored(state, kind)
        settings: StoredSettings = source.settings
        if kind != "current":
            settings = settings.model_copy(update={name: getattr(StoredSettings(), name) for name in ACTION_SETTINGS})
        layout, place = stored.layout, stored.place
        partitioner = Partitioner(layout.partition, partial(names_of, table=source), place.plain)
        target = Target(
            self.name(kind), layout.database or storage.database, storage.path, layout, settings, partitioner, place
        )
        return replace(
            target, check_lease=self.check_lease, secret=bool(source.sensitive), is_reloading=self.is_reloading
        )

    def exists(self, state: TableState, kind: Kind) -> bool:
        target = self.target(state, kind)
        if target.layout.is_by_name:  # only Spark can tell, and does when the table is used
            return True
        return is_delta_table(delta_path(target)) if target.layout.is_delta else is_hive_table(target)

    def open(self, spark: SparkSession, state: TableState, kind: Kind) -> Table:
        target = self.target(state, kind)
        if target.layout.is_delta:
            return DeltaOutput(spark, target)
        return HiveTable(spark, target, read_cells, self.source.settings.columns)

    def stored_schema(self, spark: SparkSession, state: TableState) -> Schema:
        """The source's columns after the mappings."""
        return output_of(
            sql.no_rows(spark, RECORD_COLUMNS | state.schema.columns), state.schema, self.source.settings
        ).schema
