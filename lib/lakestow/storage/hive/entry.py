"""A Hive table as a whole: its definition, its name in the catalog, and tables that lakestow did not define."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow.changes.record import Schema
from lakestow.config.layout import Place
from lakestow.errors import LakestowError
from lakestow.files import files_at
from lakestow.statements import execute
from lakestow.storage import shapes
from lakestow.storage.catalog import CatalogName
from lakestow.storage.hive import adoption, ddl, folders
from lakestow.storage.hive.manifest import Contents, Folder, Publication, manifest_path, read_manifest
from lakestow.storage.hive.publishing import Publisher
from lakestow.storage.partitions import Partitioner
from lakestow.storage.shapes import Columns, misfit
from lakestow.storage.table import Step, Target

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class HiveEntry:
    def __init__(self, spark: SparkSession, target: Target) -> None:
        self._spark = spark
        self._target = target
        self._layout = target.layout
        self._name = CatalogName(spark, target.layout.database, target.name) if target.layout.database else None
        self._publisher = Publisher(spark, target)

    @property
    def shown(self) -> str:
        return str(self._name or self._target.folder)

    def contents(self) -> Contents | None:
        """Others may add partitions to a table that is theirs, so those come from the catalog."""
        contents = read_manifest(self._target).contents
        if contents and contents.foreign and contents.partition_columns and self._name and self._name.exists():
            listed = {
                each: contents.folders.get(each, Folder("", ours=False)) for each in adoption.partitions(self._name)
            }
            return replace(contents, folders=listed)
        return contents

    def located(self, contents: Contents, partitions: Iterable[str]) -> Contents:
        found = dict(contents.folders)
        for each in partitions:
            if each in found and not found[each].path and self._name:
                facts = self._name.facts(ddl.partition(contents.partition_columns, each))
                found[each] = Folder(facts["Location"], ours=False)
        return replace(contents, folders=found)

    def partitioner(self, contents: Contents) -> Partitioner:
        plain = [name for name in contents.partition_columns if name in contents.columns]
        return replace(self._target.partitioner, spec=contents.layout.partition, plain=plain)

    def shaped(self, before: Contents | None, columns: Columns) -> Contents:
        """The table as it will be with these columns."""
        if before and before.foreign and before.layout == self._layout and self._name and self.found():
            held = self._types_read(columns)
            shapes.check_holds(self.shown, held, columns)
            return replace(before, columns=held | shapes.missing(columns, held))
        if before and before.layout == self._layout and before.columns.keys() <= columns.keys():
            columns = {name: columns[name] for name in before.columns | columns}  # text is read by position
        # Through a SerDe, Spark fails on a NULL partition. A folder with no catalog keeps every column in its files.
        as_they_are = self._name and self._layout.format in ("parquet", "orc")
        partitioner = self._target.partitioner if as_they_are else replace(self._target.partitioner, plain=())
        root = (
            f"{self._name.database_folder()}/{self._target.name}"
            if self._name and self._layout.is_managed
            else self._target.folder
        )
        after = Contents(self._layout, columns, list(partitioner.expressions(columns)), root, pinned=not self._name)
        return replace(after, batch=before.batch, version=before.version) if before else after

    def must_define(self, before: Contents | None, after: Contents) -> bool:
        """Spark can add a column to a Hive table, but neither change nor remove one."""
        if after.foreign:
            return False
        same = before and (before.layout, before.partition_columns) == (after.layout, after.partition_columns)
        if same and before and before.columns.items() <= after.columns.items() and self.found():
            return False
        if self._target.settings.skewed_by:
            raise LakestowError(adoption.NO_SKEW_DDL)
        return True

    def found(self) -> bool:
        if self._name:
            return self._name.exists()
        return bool(read_manifest(self._target).contents or folders.data_files(self._target.folder))

    def check_free(self) -> None:
        manifest = read_manifest(self._target)
        if not self._layout.is_managed and not manifest.contents and not manifest.retired:
            shapes.check_no_files(self._target.folder)

    def statements(self, step: Step, schema: Schema) -> list[str]:
        if not self._name:
            return []
        table = self._name.quoted
        if step == "drop":
            return [f"DROP TABLE {table}"]
        if step == "create":
            contents = self.shaped(None, schema.columns)
            location = None if self._layout.is_managed else contents.root
            return [ddl.create(table, contents, location, self._target.settings.skewed_by)]
        facts = self._name.facts()
        if facts.get("Type") == "MANAGED":
            return [f"TRUNCATE TABLE {table}"]
        # Spark truncates no external table.
        if by := adoption.partition_columns(self._name):
            found = ", ".join(ddl.partition(by, each) for each in adoption.partitions(self._name))
            return [f"ALTER TABLE {table} DROP IF EXISTS {found}"] * bool(found)
        nulls = ", ".join(["NULL"] * len(self._spark.table(table).columns))
        return [f"INSERT OVERWRITE TABLE {table} SELECT {nulls} WHERE false"]

    def changes(self, schema: Schema) -> list[str]:
        before = self.contents()
        if not before or not self._name:
            return []
        after = self.shaped(before, shapes.union(before.columns, schema.columns))
        if self.must_define(before, after):
            return [*self.statements("drop", schema), *self.statements("create", Schema(after.columns, schema.keys))]
        added = shapes.missing(ddl.file_columns(after), before.columns)
        return [ddl.add_columns(self._name.quoted, added)] * bool(added)

    def is_made_by_writing(self) -> bool:
        return not self._name or not self.found()

    def run(self, statement: str) -> None:
        assert self._name
        self._name.run(statement)

    def is_empty(self) -> bool:
        if not self._name:
            return not folders.data_files(self._target.folder)
        self._spark.catalog.refreshTable(self._name.quoted)
        return self._spark.table(self._name.quoted).isEmpty()

    def after(self, step: Step) -> None:
        if step == "create":
            return
        if not self._name:  # a bare folder has no statements; its files are the table
            only_ours = bool(read_manifest(self._target).contents)
            for info in folders.data_files(self._target.folder, only_ours).values():
                files_at(info.path).delete(info.path)
        if not self.found():
            self._forget()

    def fitting(self, schema: Schema) -> list[str]:
        if not self._name:
            return []
        held = self._types_read(schema.columns)
        adoption.check_fits(self._name, self._target, schema, held)
        added = ddl.held_types(shapes.missing(schema.columns, held), self._layout)
        return [ddl.add_columns(self._name.quoted, added)] * bool(added)

    def take_over(self, schema: Schema, made: bool) -> Place:
        own = read_manifest(self._target).contents
        if not self._name:
            if own:
                return Place()
            raise misfit(self.shown, "its files have no catalog entry to say what they hold", "Choose another location")
        statements = self.fitting(schema)
        shapes.check_one_row_a_key(self.shown, self._spark.table(self._name.quoted), schema)
        if own and own.layout == self._layout and self.is_listed() and not statements:
            return Place()  # it was only emptied
        for statement in statements:
            execute(self._spark, statement)
        columns, path = self._types_read(schema.columns), self._name.facts()["Location"]
        by = adoption.partition_columns(self._name)
        # Spark drops what it does not know of, such as a skew, when it moves a whole table.
        pinned = not by and adoption.is_skewed(self._name)
        whole = {} if by else {"": Folder(path, ours=made and not folders.data_files(path))}
        root = path if by or pinned else f"{path}_versions"
        self._forget()
        manifest = read_manifest(self._target)
        manifest.contents = Contents(self._layout, columns, by, root, foreign=True, pinned=pinned, folders=whole)
        self._publisher.save(manifest)
        return Place()

    def is_listed(self) -> bool:
        contents = read_manifest(self._target).contents
        if not contents or not self._name or not self._name.exists():
            return False
        return self._name.facts()["Location"] in (contents.root, *(folder.path for folder in contents.folders.values()))

    def register(self) -> None:
        """The catalog may be a new one, or have lost the table or some of its partitions."""
        manifest = read_manifest(self._target)
        if not (contents := manifest.contents):
            return
        listed = self.contents() or contents
        for folder in listed.folders.values():
            if folder.ours and not files_at(folder.path).exists(folder.path):
                raise LakestowError(f"The table's folder {folder.path} is gone. Restore it, or run store --reload.")
        if not self._name:
            return
        if not self._name.exists():
            if contents.foreign or contents.layout.is_managed:
                raise LakestowError(f"The catalog no longer has {self._name}. Make it again, or run store --reload.")
            self._publisher.commit(manifest, Publication(contents, define=True, partitions=list(contents.folders)))
        elif contents.partition_columns and (lost := listed.folders.keys() - adoption.partitions(self._name)):
            self._publisher.commit(manifest, Publication(contents, partitions=sorted(lost)))

    def discard(self) -> None:
        if self._name and self.is_listed() and self._name.facts().get("Provider") == "hive":
            self._name.drop()
        self._forget()

    def _forget(self) -> None:
        """Deletes the files that lakestow wrote, and what it knew of them."""
        manifest, files = read_manifest(self._target), files_at(self._target.folder)
        if contents := manifest.contents:
            ours = [folder.path for folder in contents.folders.values() if folder.ours]
            if contents.pinned:
                ours = [info.path for path in ours for info in folders.data_files(path, not self._name).values()]
            manifest.retired |= dict.fromkeys(ours, 0)
        manifest.contents = None
        self._publisher.sweep(manifest, 0)
        files.delete(manifest_path(self._target))

    def _types_read(self, wanted: Columns) -> Columns:
        assert self._name
        known = contents.columns if (contents := read_manifest(self._target).contents) else {}
        return adoption.types_read(self._name, self._target, known | wanted)
