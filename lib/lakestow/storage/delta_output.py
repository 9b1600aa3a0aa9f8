"""A Delta table that users read: its place, its name in the catalog, and the statements of table actions."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import Schema
from lakestow.config.layout import Place
from lakestow.errors import LakestowError
from lakestow.files import files_at
from lakestow.statements import execute
from lakestow.storage import shapes
from lakestow.storage.catalog import CatalogName
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.compaction.delta import compact_delta, vacuum
from lakestow.storage.delta import DeltaTable, is_delta_table
from lakestow.storage.delta_address import creating
from lakestow.storage.delta_files import live_files
from lakestow.storage.partitions import Partitioner
from lakestow.storage.purging import purge_delta
from lakestow.storage.table import Step, Target

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Its log, data files, deletion vectors, partitions, and the two-letter folders that column mapping brings.
_DELTAS_OWN = re.compile(r"_delta_log|\.?(part-|deletion_vector_).*|[^=]+=.*|[0-9A-Za-z]{2}")
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WRITTEN_BY_DELTA = re.compile(
    rf"_[^=]*/.*|(.*/)?(part-(\d+-)?{_UUID}([.-]c\d+)?(\.\w+)?\.parquet|deletion_vector_{_UUID}\.bin)"
)


def delta_path(target: Target) -> str:
    if target.layout.is_by_name:
        return ".".join(map(sql.name, [*str(target.layout.database).split("."), target.name]))
    if target.place.home:
        target.check_home(target.place.home)
    return target.place.path or target.folder


class DeltaOutput(DeltaTable):
    def __init__(self, spark: SparkSession, target: Target) -> None:
        super().__init__(
            spark, delta_path(target), target.settings.deletion_vectors, target.partitioner, target.check_lease
        )
        self.target, self.permits = target, target.permits

    @property
    def entry(self) -> DeltaEntry:
        return NamedEntry(self) if self.target.layout.is_by_name else DeltaEntry(self)

    def recover(self) -> None:
        """A Delta write is one commit, so none is half done. But a run that is only paused may yet make one."""
        self.target.permits.revoke(self._fail_open_transactions)

    def _fail_open_transactions(self) -> None:
        """Delta refuses the commit of any transaction that began before the table's properties changed."""
        if self.exists():
            execute(self.spark, f"ALTER TABLE {self.name} SET TBLPROPERTIES ('lakestow.fence' = '{time.time_ns()}')")

    def compact(self, policy: Policy, keys: list[str]) -> Compacted:
        return compact_delta(self, policy, keys[0] if keys else None, self.target.check_lease)

    def file_sizes(self) -> tuple[list[list[int]], int | None]:
        partitions, files = defaultdict(list), live_files(self.path)
        for file in files:
            partitions[file.partition].append(file.size)
        counts = [file.rows for file in files if file.rows is not None]
        return list(partitions.values()), sum(counts) if len(counts) == len(files) else None

    def stray_files(self) -> tuple[list[str], list[str]]:
        """A file that is named as Delta names its own is a replaced one, or was left by a write that failed."""
        if self.target.layout.is_by_name:
            return [], []
        live, present = {file.name for file in live_files(self.path)}, dict(files_at(self.path).walk(self.path))
        added = [name for name in present.keys() - live if not _WRITTEN_BY_DELTA.fullmatch(name)]
        return [f"{self.path}/{name}" for name in sorted(added)], [
            f"{self.path}/{name}" for name in sorted(live - present.keys())
        ]

    def purge(self) -> list[str]:
        return purge_delta(self)

    def clean_up(self) -> int:
        return vacuum(self, self.target.settings.vacuum_retention)

    def check(self, rows: DataFrame, schema: Schema) -> None:
        """Delta holds every value, but for the empty string in a partition column."""
        for name in self.target.place.plain or ():
            if shapes.lowered(schema.columns).get(name.lower()) == "string" and rows.where(
                f"{sql.name(name)} = ''"
            ).take(1):
                raise LakestowError(
                    f"Column {name} holds an empty string, which this table's partition column would give back as "
                    "NULL. Nothing was applied. Set table_action: replace, so that lakestow partitions the table."
                )


@dataclass(frozen=True)
class DeltaEntry:
    table: DeltaOutput

    @property
    def shown(self) -> str:
        return str(self._name or self.table.path)

    @property
    def _name(self) -> CatalogName | None:
        target = self.table.target
        named = target.database and target.settings.registered
        return CatalogName(self.table.spark, str(target.database), target.name) if named else None

    @property
    def _listed(self) -> CatalogName | None:
        return self._name if self._name and self._name.exists() else None

    def found(self) -> bool:
        return self.table.exists() or bool(self._listed)

    def check_free(self) -> None:
        path, layout = self.table.path, self.table.target.layout
        # A first write that failed leaves its data files, and a log with no commit.
        begun = not layout.location or files_at(path).exists(f"{path}/_delta_log")
        leftovers = begun and all(name.rpartition("/")[2].startswith("part-") for name, _ in files_at(path).walk(path))
        if not layout.is_managed and not leftovers:
            shapes.check_no_files(path)

    def statements(self, step: Step, schema: Schema) -> list[str]:
        table, listed = self.table, self._listed
        if step == "drop":
            return [f"DROP TABLE {listed.quoted}"] if listed else []
        if step == "truncate":
            return [f"DELETE FROM {listed.quoted if listed else table.name}"]
        partitioner, managed = table.partitioner, table.target.layout.is_managed
        columns = schema.columns | partitioner.derived(schema.columns)
        by = list(partitioner.expressions(schema.columns))
        replaces = table.target.settings.table_action == "replace" and table.exists() and not managed
        name = self._name.quoted if self._name and not replaces else table.name
        head, path = (
            f"{'REPLACE' if replaces else 'CREATE'} TABLE {name}",
            table.path * (name != table.name and not managed),
        )
        return [creating(head, columns, by, table.properties(schema.columns, schema), path)]

    def changes(self, schema: Schema) -> list[str]:
        added = shapes.missing(schema.columns, self.table.read().columns)
        return [self.table.adding(added)] if added else []

    def is_made_by_writing(self) -> bool:
        return not self.found() and not self.table.target.layout.is_managed

    def run(self, statement: str) -> None:
        if self._name:
            self._name.run(statement)
        else:
            execute(self.table.spark, statement)

    def is_empty(self) -> bool:
        return DeltaTable(self.table.spark, self._path()).read().isEmpty()

    def after(self, step: Step) -> None:
        """Delta keeps its own record of what is in the table."""

    def fitting(self, schema: Schema) -> list[str]:
        table = DeltaTable(self.table.spark, self._path())
        held = sql.column_types(table.read())
        shapes.check_fits(self.shown, held, schema.columns, self._partitioner(table, schema).derived(schema.columns))
        own = shapes.missing(schema.columns, held)
        return [table.adding(own)] * bool(own)

    def take_over(self, schema: Schema, made: bool) -> Place:
        table, target, statements = DeltaTable(self.table.spark, self._path()), self.table.target, self.fitting(schema)
        shapes.check_one_row_a_key(self.shown, table.read(), schema)
        for statement in statements:
            execute(table.spark, statement)
        path = "" if table.path == target.folder or target.layout.is_by_name else table.path
        home = target.storage_path if path.startswith(f"{target.storage_path}/") else ""
        return Place(path, home, self._partitioner(table, schema).plain)

    def is_listed(self) -> bool:
        facts = listed.facts() if (listed := self._listed) else {}
        return (facts.get("Provider"), facts.get("Location")) == ("delta", self.table.path)

    def register(self) -> None:
        if not (name := self._name):
            return
        if not name.exists():
            name.make_database()
            name.spark.sql(
                f"CREATE TABLE IF NOT EXISTS {name.quoted} USING delta LOCATION {sql.literal(self.table.path)}"
            )
        elif not self.is_listed():
            raise LakestowError(f"The rows are stored, but the catalog's {name} is another table. Drop or rename it.")

    def discard(self) -> None:
        """Other files stay, such as those of a Hive table that has taken its place."""
        path, files, target = self.table.path, files_at(self.table.path), self.table.target
        if self._name and self.is_listed():
            self._name.drop()
        if target.layout.is_managed or target.place.adopted:
            return
        for name in files.children(path):
            if _DELTAS_OWN.fullmatch(name):
                files.delete(f"{path}/{name}")
        if not files.children(path):
            files.delete(path)

    def _partitioner(self, table: DeltaTable, schema: Schema) -> Partitioner:
        by = table.spark.sql(f"DESCRIBE DETAIL {table.name}").collect()[0].partitionColumns
        return self.table.partitioner.like(self.shown, by, schema.columns)

    def _path(self) -> str:
        """The catalog has the last word on where a table is."""
        path = listed.facts()["Location"] if (listed := self._listed) else self.table.path
        if not is_delta_table(path):
            raise shapes.misfit(self.shown, "it is not a Delta table", "Correct format, or set table_action: replace")
        if self.table.target.layout.location and not self.table.target.layout.is_managed and path != self.table.path:
            raise shapes.misfit(self.shown, f"it is at {path}", "Correct location")
        return path


class NamedEntry(DeltaEntry):
    """Of a table whose files only its catalog sees."""

    def check_free(self) -> None:
        """It has no folder."""

    def is_listed(self) -> bool:
        return self.table.exists()

    def register(self) -> None:
        """It is nothing but its name."""

    def discard(self) -> None:
        self.table.address.delete()

    def _path(self) -> str:
        return self.table.path
