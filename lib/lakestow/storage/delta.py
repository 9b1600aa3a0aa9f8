"""Delta tables. SQL and the DataFrame API can do everything; Delta's own transaction is quicker where it is at hand."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote

from lakestow import sql
from lakestow.changes.record import OP, POSITION, STORED_COLUMNS, Schema
from lakestow.files import raw_options, read_bytes, unglobbed
from lakestow.statements import execute, statement
from lakestow.storage.delta_address import APPLICATION, ByName, ByPath, commits, is_name
from lakestow.storage.delta_swap import files_to_search, same_key, swap
from lakestow.storage.delta_transaction import plain_transaction
from lakestow.storage.partitions import Partitioner, gathered
from lakestow.storage.permits import Permits
from lakestow.storage.shapes import Columns, is_widened, missing, reshaped, spelled, union
from lakestow.storage.table import Hints, Written, differs, not_older

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_INDEXED_COLUMNS = 32  # Delta keeps statistics for this many, unless it is told which
_NEEDS_MAPPING = re.compile(r"[ ,;{}()=\n\t]")


def is_delta_table(path: str) -> bool:
    return bool(commits(path))


@dataclass
class DeltaTable:
    spark: SparkSession
    path: str  # or its quoted name
    deletion_vectors: bool = False
    partitioner: Partitioner = field(default_factory=Partitioner)
    before_commit: Callable[[], None] = lambda: None
    permits: Permits | None = None

    @property
    def address(self) -> ByPath | ByName:
        return (ByName if is_name(self.path) else ByPath)(self.spark, self.path)

    @property
    def name(self) -> str:
        return self.address.name

    def exists(self) -> bool:
        return self.address.exists()

    def version(self) -> int:
        return self.address.version()

    def last_batch(self) -> int:
        return self.address.last_batch()

    def appended(self, batch: int, schema: Schema) -> DataFrame | None:
        """The rows of the last commit, if that was this batch's plain append.

        Its files are read as Parquet, which spares Delta the work of rebuilding the table's state.
        """
        if is_name(self.path):
            return None
        actions = [json.loads(line) for line in (read_bytes(commits(self.path)[-1]) or b"").splitlines()]
        added = [f"{self.path}/{unquote(action['add']['path'])}" for action in actions if "add" in action]
        ours = any(action.get("txn", {}).get("version") == batch for action in actions)
        if (
            not added
            or not ours
            or any("remove" in action for action in actions)
            or any(map(_NEEDS_MAPPING.search, schema.columns))
        ):
            return None
        if any("struct<" in kind for kind in schema.columns.values()):
            return None
        return self.spark.read.schema(spelled(schema.columns)).parquet(*map(unglobbed, added))

    def read_whole(self) -> DataFrame:
        return self.address.read()

    def read(self, schema: Schema | None = None) -> DataFrame:
        rows = self.partitioner.taken_from(self.read_whole())
        return reshaped(rows, union(sql.column_types(rows), schema.columns)) if schema else rows

    def append(self, rows: DataFrame, schema: Schema, batch: int) -> None:
        if not self.exists():
            self._write(rows, "append", batch, self.properties(sql.column_types(rows), schema))
            return
        stored = self.read()
        held = sql.column_types(stored)
        wanted = union(held, sql.column_types(rows))
        if _needs_rewrite(held, wanted):
            self.overwrite(reshaped(stored, wanted).unionByName(reshaped(rows, wanted)), schema, batch)
        elif wanted == held and (transaction := plain_transaction(self.spark, self.path)):
            # Delta's writer would rebuild the table's whole state, only to find the last batch.
            if self.last_batch() < batch:
                with statement(f"INSERT INTO {self.name} ({sql.names(rows.columns)})"):
                    transaction.commit_batch(transaction.write(self._as_stored(held, rows)), batch)
        else:
            self._write(reshaped(rows, wanted), "append", batch, {"mergeSchema": "true"})

    def overwrite(self, rows: DataFrame, schema: Schema, batch: int | None) -> None:
        properties = self.properties(sql.column_types(rows), schema)
        if self.exists():
            self._update_properties(properties)
        self._write(rows, "overwrite", batch, {"overwriteSchema": "true", **properties})

    def put_and_remove(self, outcomes: DataFrame, schema: Schema, hints: Hints) -> Written:
        with self.permits.held() if self.permits else nullcontext() as permit:
            return self._put_and_remove(outcomes, schema, hints, permit)

    def _put_and_remove(self, outcomes: DataFrame, schema: Schema, hints: Hints, permit: str | None) -> Written:
        held = self.fit(schema)
        # A stored column that the source has dropped keeps its values, which only MERGE can do.
        is_whole = not missing(held, schema.columns | STORED_COLUMNS)
        transaction = plain_transaction(self.spark, self.path) if is_whole else None
        if not transaction or (files := files_to_search(transaction, schema, hints)) is None:
            return self._merge(_needing(permit, outcomes) if permit else outcomes, schema, hints, held)
        with statement(f"MERGE INTO {self.name} ON {sql.names(schema.keys)}"):
            rows = reshaped(outcomes, held | {OP: "string"})
            return swap(transaction, files, rows, schema, hints, partial(self._as_stored, held), self.before_commit)

    def _merge(self, outcomes: DataFrame, schema: Schema, hints: Hints, held: Columns) -> Written:
        passes = hints.key_filter.passes(f"t.{sql.name(schema.keys[0])}") if hints.key_filter else "true"
        columns = [sql.name(name) for name in schema.columns | STORED_COLUMNS | self.partitioner.derived(held)]
        no_key = sql.all_of(f"{sql.name(key)} IS NULL" for key in schema.keys)
        if not hints.key_filter and self.read().where(no_key).isEmpty():
            # With deletion vectors, MERGE fails on a delete that matches the NULLs of its own outer join.
            outcomes = outcomes.where(f"NOT ({OP} = 'D' AND {no_key})")
        if self.partitioner.spec:
            outcomes = self.partitioner.added_to(reshaped(outcomes, held | {OP: "string"}))
        with sql.named(outcomes.hint("broadcast") if hints.few else outcomes) as view:
            merge = f"""
                MERGE INTO {self.name} t USING {view} s ON {same_key(schema, hints)} AND {passes}
                WHEN MATCHED AND {not_older()} AND s.{OP} = 'D' THEN DELETE
                WHEN MATCHED AND {not_older()} AND {differs(schema, hints)}
                    THEN UPDATE SET {", ".join(f"t.{column} = s.{column}" for column in columns)}
                WHEN NOT MATCHED AND s.{OP} != 'D'
                    THEN INSERT ({", ".join(columns)}) VALUES ({", ".join(f"s.{column}" for column in columns)})
            """
            counts = execute(self.spark, merge)[0]
        put = counts.num_updated_rows + counts.num_inserted_rows
        return Written(put, counts.num_deleted_rows, counts.num_inserted_rows)

    def remove(self, condition: str) -> int:
        return int(execute(self.spark, f"DELETE FROM {self.name} WHERE {condition}")[0].num_affected_rows)

    def adding(self, columns: Columns) -> str:
        return f"ALTER TABLE {self.name} ADD COLUMNS ({spelled(columns)})"

    def fit(self, schema: Schema) -> Columns:
        """Gives the table the schema's columns and types."""
        stored = self.read()
        held = sql.column_types(stored)
        wanted = union(held, schema.columns)
        if _needs_rewrite(held, wanted):
            self.overwrite(reshaped(stored, wanted), schema, None)
        elif added := missing(wanted, held):
            execute(self.spark, self.adding(added))
        return wanted

    def _write(self, rows: DataFrame, mode: str, batch: int | None, options: dict[str, str]) -> None:
        once = {"txnAppId": APPLICATION, "txnVersion": str(batch)} if batch else {}
        whole, by = self._partitioned(rows)
        writer = whole.write.format("delta").mode(mode)
        if mode == "overwrite":  # a platform may have made overwrites dynamic, which keeps other partitions
            writer = writer.option("partitionOverwriteMode", "static")
        with statement(f"INSERT {'INTO' if mode == 'append' else 'OVERWRITE'} {self.name} ({sql.names(rows.columns)})"):
            self.address.save(writer.partitionBy(*by) if by else writer, whole, by, options | once)

    def _as_stored(self, columns: Columns, rows: DataFrame) -> DataFrame:
        return self._partitioned(reshaped(rows, columns))[0]

    def _partitioned(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        by = list(self.partitioner.expressions(sql.column_types(rows))) if self.partitioner.spec else []
        return gathered(self.partitioner.added_to(rows), by), by

    def properties(self, columns: Columns, schema: Schema) -> dict[str, str]:
        by = self.partitioner.expressions(columns)
        properties = {"delta.enableDeletionVectors": str(self.deletion_vectors).lower()}
        if any(_NEEDS_MAPPING.search(name + kind * ("struct<" in kind)) for name, kind in columns.items()):
            properties["delta.columnMapping.mode"] = "name"
        if len(columns) > _INDEXED_COLUMNS:
            wanted = missing(dict.fromkeys([*schema.keys, POSITION, *columns], ""), by)
            indexable = [n for n in wanted if n in columns and not re.match(r"b(ool|in)|\w+<", columns[n])]
            properties["delta.dataSkippingStatsColumns"] = sql.names(indexable[:_INDEXED_COLUMNS])
        return properties

    def _update_properties(self, wanted: dict[str, str]) -> None:
        """An overwrite keeps the old table's properties, so those that the new rows need are set first."""
        held = dict(map(tuple, self.spark.sql(f"SHOW TBLPROPERTIES {self.name}").collect()))
        statistics = "delta.dataSkippingStatsColumns"
        if held.get(statistics, wanted.get(statistics)) != wanted.get(statistics):
            execute(self.spark, f"ALTER TABLE {self.name} UNSET TBLPROPERTIES ('{statistics}')")
        for key, value in wanted.items():
            if key != statistics and held.get(key) != value:
                execute(self.spark, f"ALTER TABLE {self.name} SET TBLPROPERTIES ('{key}' = '{value}')")


def _needing(permit: str, rows: DataFrame) -> DataFrame:
    """The same rows, which cannot be read once the permit is gone. MERGE reads them inside its transaction."""
    reader = rows.sparkSession.read.options(**raw_options(permit), ignoreMissingFiles="false")
    one_row = reader.text(unglobbed(permit)).limit(1).selectExpr("1 AS stow_permit")
    return rows.crossJoin(one_row.hint("broadcast")).drop("stow_permit")


def _needs_rewrite(held: dict[str, str], wanted: dict[str, str]) -> bool:
    """Types are widened by a rewrite: Delta's own type widening shuts out most other readers."""
    first_odd_name = any(map(_NEEDS_MAPPING.search, wanted)) and not any(map(_NEEDS_MAPPING.search, held))
    return first_odd_name or is_widened(held, wanted)
