"""Compacts a Delta table through SQL alone: over Spark Connect, on Databricks, and for tables known only by name."""

import math
import time

from lakestow.statements import execute
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.delta import DeltaTable


def optimize(table: DeltaTable, policy: Policy) -> Compacted:
    """The engine chooses the files and their size."""
    detail = table.spark.sql(f"DESCRIBE DETAIL {table.name}").collect()[0]
    fewest = math.ceil(detail.sizeInBytes / policy.target) or 1
    if detail.numFiles - fewest + 1 < policy.fewest_files(None):
        return Compacted()
    if policy.dry_run:
        return Compacted(detail.numFiles, detail.sizeInBytes, fewest, detail.sizeInBytes)
    return optimized(execute(table.spark, f"OPTIMIZE {table.name}")[0].metrics)


def optimized(metrics: object) -> Compacted:
    removed, added = getattr(metrics, "filesRemoved"), getattr(metrics, "filesAdded")  # noqa: B009 - a Row's fields
    return Compacted(removed.totalFiles, removed.totalSize, added.totalFiles, added.totalSize)


def vacuum(table: DeltaTable, retention: float) -> None:
    """As a table's property, a short retention needs no setting of the session."""
    if time.time() - table.spark.sql(f"DESCRIBE DETAIL {table.name}").collect()[0].createdAt.timestamp() < retention:
        return
    key, wanted = "delta.deletedFileRetentionDuration", f"interval {math.ceil(retention)} seconds"
    if dict(map(tuple, table.spark.sql(f"SHOW TBLPROPERTIES {table.name}").collect())).get(key) != wanted:
        execute(table.spark, f"ALTER TABLE {table.name} SET TBLPROPERTIES ('{key}' = '{wanted}')")
    execute(table.spark, f"VACUUM {table.name}")
