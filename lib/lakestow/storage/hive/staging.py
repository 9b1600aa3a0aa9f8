"""Writes rows to a folder that no reader knows of, and reads them back through the table's own SerDe."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.config.layout import Delimited, unreadable_pair
from lakestow.config.types import INTEGER_DIGITS
from lakestow.errors import LakestowError, cause_of
from lakestow.files import FileInfo, files_at, read_bytes, unglobbed
from lakestow.statements import execute, statement
from lakestow.storage.catalog import CatalogName
from lakestow.storage.hive import ddl, exact, folders, text
from lakestow.storage.hive.manifest import BETWEEN_VALUES, NULL_PARTITION, Contents, Folder
from lakestow.storage.hive.writer import check_zone, codec_of, in_writer
from lakestow.storage.partitions import Partitioner, gathered
from lakestow.storage.shapes import Columns, find, missing, reshaped, spelled
from lakestow.storage.table import Target

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Gives the fields of text files as c0, c1 and so on, up to a count.
TextReader = Callable[["SparkSession", list[FileInfo], Delimited, int], "DataFrame"]
_UNAVAILABLE = re.compile(r"UnsatisfiedLinkError|native \S+ library|[Cc]odec\S* (?:was )?not (?:found|available)")


@dataclass(frozen=True)
class Staged:
    folders: dict[str, Folder]  # by partition
    rows_per_file: int


def partition_id(values: list[str]) -> str:
    """SQL: a partition as the manifest knows it."""
    parts = (f"coalesce(CAST({value} AS string), '{NULL_PARTITION}')" for value in values)
    return f"concat_ws({sql.literal(BETWEEN_VALUES)}, {', '.join(parts)})" if values else "''"


def read_folder(spark: SparkSession, contents: Contents, folder: str, read_text: TextReader) -> DataFrame:
    """Reads files with no help from a catalog."""
    columns, layout = contents.columns, contents.layout
    if not (found := [info for info in folders.data_files(folder, only_ours=True).values() if info.size]):
        return sql.no_rows(spark, columns)
    if layout.text:
        cells = read_text(spark, found, layout.text, len(columns))
        return cells.selectExpr(
            *(f"{text.typed(f'c{n}', kind)} AS {sql.name(name)}" for n, (name, kind) in enumerate(columns.items()))
        )
    held = spelled(ddl.file_columns(contents) | ddl.partition_types(contents))
    return reshaped(
        spark.read.format(layout.format).schema(held).load(unglobbed(folder), pathGlobFilter="part-*"), columns
    )


@dataclass(frozen=True)
class Stage:
    spark: SparkSession
    target: Target
    contents: Contents  # as the table will be
    partitioner: Partitioner
    keys: list[str]
    folder: str
    table: CatalogName | None  # one over the folder, where there is a catalog
    is_new: bool  # the catalog has not yet accepted this definition
    read_text: TextReader
    declared: Columns

    def write(self, rows: DataFrame, rows_per_file: int) -> Staged:
        """Raises unless every value comes back."""
        layout = self.contents.layout
        if fault := unreadable_pair(layout):
            raise LakestowError(fault)
        ddl.check_names(self.contents.columns, layout)
        check_zone(self.spark, layout)
        try:
            return self._write_in_size(rows, rows_per_file if self.target.settings.max_file_size else 0)
        except Exception as error:
            if fault := self._explained(error):
                raise LakestowError(f"{fault}. Nothing was published.") from None
            raise
        finally:
            if self.table and (self._through_table or self.is_new):
                with suppress(Exception):  # the manifest names it, so the next run can drop it
                    self.table.drop()

    def _explained(self, error: Exception) -> str | None:
        layout, said = self.contents.layout, str(error)
        if _UNAVAILABLE.search(said):
            codec = codec_of(self.target.settings, layout)
            return f"This Hadoop cannot write {layout.format} with {codec}. Choose another compression"
        if not layout.serde or isinstance(error, LakestowError):
            return None
        if re.search(
            f"ClassNotFound.{{0,40}}{re.escape(layout.serde)}|{re.escape(layout.serde)} (not f|does not)", said
        ):
            return f"The SerDe {layout.serde} was not found. Name its jar under serde_jars"
        if re.search("SerDeException|ClassCastException|UnsupportedOperation", said) and not self.target.secret:
            return f"{layout.serde} cannot write these rows as {layout.format}: {cause_of(error)}"
        return None

    @property
    def _through_table(self) -> bool:
        """Spark's own writers spare the catalog a second set of partitions, where they write what Hive's would."""
        layout = self.contents.layout
        plain = layout.format in ("parquet", "orc") and not (layout.serde or layout.buckets or self.contents.foreign)
        return bool(self.table) and not plain

    def _write_in_size(self, rows: DataFrame, rows_per_file: int) -> Staged:
        """A file's size is known only once it is written, so one that is too large is written again."""
        limit = self.target.settings.max_file_size
        while True:
            given = self._write(reshaped(rows, self.contents.columns), rows_per_file)
            written = folders.by_folder(self.folder)
            largest = max((info.size for members in written.values() for info in members), default=0)
            if not limit or largest <= limit or not given[0]:
                break
            if rows_per_file == 1 or given[0] == 1:
                raise LakestowError(f"One row makes a file of {largest:,} bytes. Raise max_file_size.")
            size = sum(info.size for members in written.values() for info in members)
            fewer = rows_per_file * limit / largest if rows_per_file else given[0] * limit / size
            rows_per_file = max(1, int(fewer * 0.9))
        if (buckets := self.contents.layout.buckets) and given[0]:
            folders.lay_out_buckets(self.folder, buckets.count, self._empty_file)
        paths = {folders.partition_of(name): f"{self.folder}/{name}".rstrip("/") for name in written}
        ranges = self._read_back(rows, given)
        return Staged(
            {each: Folder(paths[each], True, lowest, highest) for each, (lowest, highest) in ranges.items()},
            rows_per_file,
        )

    def _write(self, rows: DataFrame, rows_per_file: int) -> tuple[int, int]:
        """Gives the count and the checksum of the rows."""
        from pyspark.sql import Observation
        from pyspark.sql.functions import expr

        contents, layout, by = self.contents, self.contents.layout, self.contents.partition_columns
        files_at(self.folder).delete(self.folder)
        if self.table and (self._through_table or self.is_new):
            self._define(self.table)
        seen = Observation()
        with (
            statement(f"INSERT OVERWRITE DIRECTORY {sql.literal(self.folder)} STORED AS {layout.format}"),
            in_writer(self.partitioner.added_to(rows), self.target.settings, layout, rows_per_file) as rows,
        ):
            rows = self._by_bucket(rows) if layout.buckets else gathered(rows, by)
            rows = rows.observe(seen, expr("count(*) AS rows"), expr(f"{exact.checksum(contents.columns)} AS checksum"))
            rows = rows.where(f"NOT {sql.any_of(exact.unholdable(contents).values())}")
            if self.table and self._through_table:
                # Asked of the other session: one that has read a table writes it without its buckets.
                held = sql.column_types(self.spark.table(self.table.quoted))
                reshaped(rows, held).write.insertInto(self.table.quoted)
            elif layout.text:
                header = text.header_of(contents.columns, layout.text, self.declared)
                writer = text.lines(rows, contents.columns, by, layout.text, header, rows_per_file).write
                codec = codec_of(self.target.settings, layout)
                writer.partitionBy(*by).text(self.folder, compression=codec, lineSep=layout.text.record_delimiter)
            else:
                held = ddl.file_columns(contents) | ddl.partition_types(contents)
                reshaped(rows, held).write.format(layout.format).partitionBy(*by).save(self.folder, mode="append")
            counts = seen.get
        return counts["rows"], counts["checksum"]

    def _define(self, table: CatalogName) -> None:
        table.make_database()
        table.drop()
        if not self.contents.foreign:
            execute(self.spark, ddl.create(table.quoted, self.contents, self.folder))
            return
        real = replace(table, name=self.target.name).quoted
        given = dict(map(tuple, self.spark.sql(f"SHOW TBLPROPERTIES {real}").collect()))
        properties = {
            k: v
            for k, v in given.items()
            if re.match(r"(serialization|escape|mapkey|field|avro|orc|parquet|timestamp)\.|\w+Char$", k)
        }
        like = f"CREATE TABLE {table.quoted} LIKE {real} LOCATION {sql.literal(self.folder)}"
        execute(self.spark, like + f" TBLPROPERTIES ({ddl.pairs(properties)})" * bool(properties))
        if added := missing(ddl.file_columns(self.contents), self.spark.table(table.quoted).columns):
            execute(self.spark, ddl.add_columns(table.quoted, added))

    def _by_bucket(self, rows: DataFrame) -> DataFrame:
        """All of a bucket in one task. Spark's SQL lacks Hive's hash, which is simple only for one whole number."""
        from pyspark.sql.functions import expr

        buckets, columns = self.contents.layout.buckets, self.contents.columns
        assert buckets
        parts = [sql.name(name) for name in self.contents.partition_columns]
        kinds = [columns.get(find(name, columns) or "") for name in buckets.by]
        if not set(kinds) <= {*INTEGER_DIGITS, "string"}:
            raise LakestowError("buckets.by must name columns of the table that are whole numbers or strings.")
        if len(kinds) == 1 and kinds[0] != "string":
            key = f"coalesce({sql.name(buckets.by[0])}, 0)"
            folded = f"{key} ^ shiftrightunsigned({key}, 32)" if kinds[0] == "bigint" else key
            parts.append(f"(({folded}) & 2147483647) % {buckets.count}")
        return rows.repartition(*map(expr, parts)) if parts else rows.repartition(1)

    def _empty_file(self) -> bytes:
        """A file of no rows, as this format has it."""
        assert self.table
        layout = replace(self.contents.layout, buckets=None)
        columns = missing(self.contents.columns, self.contents.partition_columns)
        bare = replace(self.contents, layout=layout, columns=columns, partition_columns=[], foreign=False)
        table, folder = replace(self.table, name=f"{self.table.name}_empty"), f"{self.folder}/_empty"
        stage = replace(self, contents=bare, partitioner=Partitioner(), folder=folder, table=table, is_new=True)
        try:
            stage._write(sql.no_rows(self.spark, columns).repartition(1), 0)
            return b"".join(read_bytes(info.path) or b"" for info in folders.data_files(folder).values())
        finally:
            table.drop()
            files_at(folder).delete(folder)

    def _read_back(self, rows: DataFrame, given: tuple[int, int]) -> dict[str, tuple[int | str | None, ...]]:
        """Gives each partition's lowest and highest key."""
        from pyspark.sql.functions import expr

        columns = self.contents.columns
        if not given[0]:
            return {}
        if self.table and self._through_table:
            self.spark.catalog.refreshTable(self.table.quoted)
            read = reshaped(self.spark.table(self.table.quoted), columns, "try_cast")
        else:
            read = read_folder(self.spark, self.contents, self.folder, self.read_text)
        key = find(self.keys[0], columns) if self.keys and not self.contents.foreign else None
        ranged = sql.name(key) if key and columns[key] in (*INTEGER_DIGITS, "string") else "CAST(NULL AS int)"
        partition = partition_id(list(self.partitioner.expressions(columns).values()))
        totals = ("count(*)", exact.checksum(columns), f"min({ranged})", f"max({ranged})")
        found = read.groupBy(expr(f"{partition} AS stow_partition")).agg(*map(expr, totals)).collect()
        if (sum(row[1] for row in found), sum(row[2] for row in found)) != given:
            keys = [find(name, columns) or name for name in self.keys]
            shaped = reshaped(rows, columns | missing(sql.column_types(rows), columns))
            raise exact.refusal(shaped, read, self.contents, keys, self.target.secret)
        return {row[0]: tuple(row[3:]) for row in found}
