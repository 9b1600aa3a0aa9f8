"""A table in one of Hive's formats. Only the partitions that a batch touches are written."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import with_keys_of
from lakestow.changes.record import OP, STORED_COLUMNS, Schema
from lakestow.files import files_at
from lakestow.storage.catalog import CatalogName
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.hive import compacting, ddl, exact
from lakestow.storage.hive.entry import HiveEntry
from lakestow.storage.hive.manifest import BETWEEN_VALUES, Contents, Folder, Manifest, read_manifest
from lakestow.storage.hive.publishing import Publisher, plan_publication
from lakestow.storage.hive.staging import Stage, Staged, TextReader, partition_id, read_folder
from lakestow.storage.hive.strays import check_untouched, strays
from lakestow.storage.hive.writer import prepare
from lakestow.storage.shapes import Columns, reshaped, union
from lakestow.storage.table import Hints, Target, Written, differs, not_older

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row, SparkSession

_OLD, _NEW = "stow_old_partition", "stow_new_partition"


def is_hive_table(target: Target) -> bool:
    contents = read_manifest(target).contents
    if not contents:
        return False
    return not contents.folders or contents.foreign or files_at(contents.root).exists(contents.root)


class HiveTable:
    def __init__(self, spark: SparkSession, target: Target, read_text: TextReader, declared: Columns) -> None:
        prepare(spark, target.settings, target.layout)
        self.spark = spark
        self.target = target
        self.entry = HiveEntry(spark, target)
        self._read_text = read_text
        self._declared = declared
        self._publisher = Publisher(spark, target)

    def recover(self) -> None:
        self._publisher.roll_forward()

    def exists(self) -> bool:
        return is_hive_table(self.target)

    def version(self) -> int:
        return contents.version if (contents := read_manifest(self.target).contents) else 0

    def last_batch(self) -> int:
        return contents.batch if (contents := read_manifest(self.target).contents) else 0

    def read_whole(self) -> DataFrame:
        return self._scan(self._contents())

    def read(self, schema: Schema | None = None) -> DataFrame:
        contents = self._contents()
        return reshaped(self._scan(contents), union(contents.columns, schema.columns if schema else {}))

    def check(self, rows: DataFrame, schema: Schema) -> None:
        """Tries the doubtful rows alone, which most batches do not have."""
        before = self.entry.contents()
        after = self.entry.shaped(before, union(before.columns if before else {}, schema.columns))
        ddl.check_names(after.columns, after.layout)
        if signs := exact.doubtful(schema.columns, after.layout, after.foreign):
            rows = sql.fenced(rows.selectExpr("*", f"{sql.any_of(signs.values())} AS stow_try"), "stow_try")
            if not (rows := rows.where("stow_try")).isEmpty():
                try:
                    self._stage(rows, schema, after, define=False)
                finally:
                    self.recover()

    def append(self, rows: DataFrame, schema: Schema, batch: int) -> None:
        before = self.entry.contents()
        if not before or not self.exists():
            self.overwrite(rows, schema, batch)
            return
        columns = union(before.columns, sql.column_types(rows))
        rows = reshaped(rows, columns)
        if self.entry.must_define(before, self.entry.shaped(before, columns)):
            check_untouched(self.target)
            self.overwrite(reshaped(self.read(), columns).unionByName(rows), schema, batch)
        elif before.layout.buckets:  # a bucket is one file
            values = self.entry.partitioner(before).expressions(columns).values()
            touched = [row[0] for row in rows.selectExpr(partition_id(list(values))).distinct().collect()]
            self._write(reshaped(self._scan(before, touched), columns).unionByName(rows), schema, touched, batch)
        else:
            self._write(rows, schema, (), batch)

    def overwrite(self, rows: DataFrame, schema: Schema, batch: int | None) -> None:
        self._write(rows, schema, None, batch)

    def fit(self, schema: Schema) -> Columns:
        before = self._contents()
        columns = union(before.columns, schema.columns | STORED_COLUMNS)
        if self.entry.must_define(before, self.entry.shaped(before, columns)):
            check_untouched(self.target)
            self.overwrite(reshaped(self.read(), columns), schema, None)
        return columns

    def put_and_remove(self, outcomes: DataFrame, schema: Schema, hints: Hints) -> Written:
        columns, before = self.fit(schema), self._contents()
        effective = self._effective(reshaped(outcomes, columns | {OP: "string"}), before, schema, hints).persist()
        try:
            counts = self._counted(effective)
            gaining = {new for old, new, _ in counts if new is not None and new != old}
            touched = {each for old, new, _ in counts for each in (old, new) if each is not None}
            if touched or columns != before.columns:
                changed = effective.hint("broadcast") if hints.few else effective
                kept = with_keys_of(reshaped(self._scan(before, touched), columns), changed, schema, "left_anti")
                rows = kept.unionByName(reshaped(effective.where(f"{OP} != 'D'"), columns))
                self._write(rows, schema, sorted(touched, key=lambda each: each not in gaining), None)
        finally:
            effective.unpersist()
        removed = sum(count for _, new, count in counts if new is None)
        new_keys = sum(count for old, _, count in counts if old is None)
        return Written(sum(count for _, _, count in counts) - removed, removed, new_keys)

    def _counted(self, effective: DataFrame) -> list[Row]:
        try:
            return effective.groupBy(_OLD, _NEW).count().collect()
        except Exception:
            check_untouched(self.target)  # a file that cannot be read may be someone else's
            raise

    def remove(self, condition: str) -> int:
        before = self._contents()
        found = self._scan(before).where(condition).selectExpr(f"{self._partition(before)} AS {_OLD}")
        if counts := dict(map(tuple, found.groupBy(_OLD).count().collect())):
            rows = reshaped(self._scan(before, counts).where(f"NOT ({condition}) <=> true"), before.columns)
            self._write(rows, Schema(before.columns, []), list(counts), None)
        return sum(counts.values())

    def compact(self, policy: Policy, keys: list[str]) -> Compacted:
        before = self._contents()
        plan = compacting.plan_bins(before, policy)
        if policy.dry_run:
            return compacting.planned(plan)
        touched = list(plan)
        check_untouched(self.target, touched)
        old = compacting.sizes_by_name(before, touched)
        rewritten: set[str] = set()
        while plan:  # files that shrink as they are merged may be worth merging again
            try:
                left = compacting.merge_files(self.spark, self.target, self._contents(), plan)
            except Exception:
                self.recover()
                raise
            stuck = rewritten.intersection(left)
            if left := sorted(set(left) - stuck):
                rows = reshaped(self._scan(self._contents(), left), before.columns)
                count = math.ceil(sum(old.values()) / policy.target)  # a partitioned write gathers its rows itself
                self._write(
                    rows if before.partition_columns else rows.repartition(count),
                    Schema(before.columns, keys),
                    left,
                    None,
                )
            rewritten |= set(left)
            again = compacting.plan_bins(self._contents(), policy)
            plan = {each: again[each] for each in again.keys() & plan.keys() - stuck}
        new = compacting.sizes_by_name(self._contents(), touched)
        return Compacted.of([old[name] for name in old.keys() - new], [new[name] for name in new.keys() - old])

    def file_sizes(self) -> tuple[list[list[int]], int | None]:
        contents = self._contents()
        known = [each for each, folder in contents.folders.items() if folder.path]
        return [[file.size for file in compacting.files_of(contents, each)] for each in known], None

    def stray_files(self) -> tuple[list[str], list[str]]:
        manifest, added, removed = read_manifest(self.target), [], []
        for folder in self._contents().folders.values():
            more, fewer = strays(manifest, folder.path)
            added += more
            removed += fewer
        return added, removed

    def purge(self) -> list[str]:
        manifest = read_manifest(self.target)
        self._publisher.sweep(manifest, grace=0)
        self._publisher.save(manifest)
        if (contents := self._contents()).partition_columns:  # their folders' names hold values
            files_at(contents.root).prune(contents.root)
        left = "The folders that it had before it was adopted are left as they are. Delete those that are replaced."
        return [left] * self.target.place.adopted

    def clean_up(self) -> int:
        return self._publisher.roll_forward()

    def _contents(self) -> Contents:
        contents = self.entry.contents()
        assert contents
        return contents

    def _partition(self, contents: Contents) -> str:
        return partition_id([sql.name(name) for name in contents.partition_columns])

    def _scan(self, contents: Contents, partitions: Collection[str] | None = None) -> DataFrame:
        """The rows of some partitions, with the partition columns."""
        if contents.layout.database:
            name = CatalogName(self.spark, contents.layout.database, self.target.name).quoted
            self.spark.catalog.refreshTable(name)
            cast = "try_cast" if contents.layout.serde else "CAST"  # a SerDe of strings spells NULL its own way
            rows = reshaped(self.spark.table(name), contents.columns | ddl.partition_types(contents), cast)
        else:
            rows = read_folder(self.spark, contents, contents.root, self._read_text)
            rows = self.entry.partitioner(contents).added_to(rows)
        if partitions is None or contents.folders.keys() <= set(partitions):
            return rows
        if not (wanted := sorted(contents.folders.keys() & partitions)):
            return rows.limit(0)
        # The metastore takes a range. Spark applies the rest to the partitions that it gets.
        first, firsts = contents.partition_columns[0], [each.partition(BETWEEN_VALUES)[0] for each in wanted]
        if first not in contents.columns:
            rows = rows.where(f"{sql.name(first)} BETWEEN {sql.literal(min(firsts))} AND {sql.literal(max(firsts))}")
        return rows.where(f"{self._partition(contents)} IN ({', '.join(map(sql.literal, wanted))})")

    def _effective(self, outcomes: DataFrame, contents: Contents, schema: Schema, hints: Hints) -> DataFrame:
        """The outcomes that change the table, with the partition that the key leaves and the one it goes to."""
        from pyspark.sql.functions import expr

        columns = sql.column_types(outcomes)
        if keys := hints.key_filter:
            near = [
                each for each, folder in contents.folders.items() if keys.may_overlap(folder.lowest, folder.highest)
            ]
            stored = self._scan(contents, near).where(keys.passes(sql.name(schema.keys[0])))
        else:
            stored = self._scan(contents)
        stored = reshaped(stored.selectExpr("*", f"{self._partition(contents)} AS {_OLD}"), columns | {_OLD: "string"})
        same_key = sql.all_of(f"t.{key} <=> s.{key}" for key in map(sql.name, schema.keys))
        counts = f"IF(t.{_OLD} IS NULL, s.{OP} != 'D', {not_older()} AND (s.{OP} = 'D' OR {differs(schema, hints)}))"
        found = outcomes.alias("s").join(stored.alias("t"), expr(same_key), "left").where(counts)
        values = list(self.entry.partitioner(contents).expressions(columns).values())
        return found.selectExpr("s.*", f"t.{_OLD}").selectExpr(
            "*", f"IF({OP} = 'D', NULL, {partition_id(values)}) AS {_NEW}"
        )

    def _write(self, rows: DataFrame, schema: Schema, replaced: Sequence[str] | None, batch: int | None) -> None:
        """Replaces these partitions, in this order, or with None all. Rows of other partitions are added."""
        before = self.entry.contents()
        after = self.entry.shaped(before, sql.column_types(rows))
        define = self.entry.must_define(before, after)
        if define and replaced is not None:
            raise AssertionError("Only an overwrite can define the table anew.")
        if replaced:
            check_untouched(self.target, replaced)
        try:
            manifest, staged_at, staged = self._stage(rows, schema, after, define)
            if replaced is not None:
                check_untouched(self.target, staged.folders.keys() - set(replaced))
        except Exception:
            self.recover()
            raise
        found = staged.folders
        replaced = list(before.folders if before else ()) if replaced is None else replaced
        if not after.partition_columns and not found and (replaced or not before):
            files_at(staged_at).write(f"{staged_at}/_SUCCESS", b"")  # the table needs a folder, rows or none
            found = {"": Folder(staged_at)}
        order = {each: number for number, each in enumerate(replaced)}
        found = dict(sorted(found.items(), key=lambda item: order.get(item[0], -1)))
        before = before and self.entry.located(before, found.keys() - order.keys())
        after = replace(after, batch=batch or after.batch, version=int(staged_at.rpartition("/v")[2]))
        manifest.rows_per_file = staged.rows_per_file
        publication = plan_publication(before, after, staged_at, found, order, define)
        manifest.contents = before
        manifest.written = list(dict.fromkeys([*manifest.written, f"{after.root}/v{after.version}"]))
        self._publisher.commit(manifest, publication)

    def _stage(self, rows: DataFrame, schema: Schema, after: Contents, define: bool) -> tuple[Manifest, str, Staged]:
        manifest = read_manifest(self.target)
        number = max(after.version + 1, time.time_ns() // 1_000_000)
        aside = ""
        if after.layout.is_managed and define:  # its root goes when it is dropped
            aside = "_staging"
        elif after.pinned:  # its readers see all of its root
            aside = "/.staging"
        folder, database = f"{after.root}{aside}/v{number}", after.layout.database
        table = (
            CatalogName(self.spark, database, f"stow_staging_{number}_{self.target.name}"[:120]) if database else None
        )
        manifest.written.append(folder.rpartition("/")[0] if aside else folder)
        manifest.staging_table = table.name if table else None
        self._publisher.save(manifest)
        is_new = define or not manifest.contents or after.columns != manifest.contents.columns
        partitioner = self.entry.partitioner(after)
        stage = Stage(
            self.spark,
            self.target,
            after,
            partitioner,
            schema.keys,
            folder,
            table,
            is_new,
            self._read_text,
            self._declared,
        )
        return manifest, folder, stage.write(rows, manifest.rows_per_file or 0)
