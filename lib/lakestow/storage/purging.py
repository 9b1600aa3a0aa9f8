"""Leaves nothing in a Delta table's folder but its present version.

VACUUM alone would leave the log, whose statistics, partition values and statements quote rows.
"""

import re

from lakestow.errors import LakestowError
from lakestow.files import files_at
from lakestow.statements import execute
from lakestow.storage.compaction import by_sql
from lakestow.storage.delta import DeltaTable
from lakestow.storage.delta_address import is_name
from lakestow.storage.delta_files import live_files

# A commit under these writes a checkpoint that names no removed file.
_FORGETTING = {"delta.checkpointInterval": "1", "delta.deletedFileRetentionDuration": "interval 0 seconds"}
_DATA = re.compile(r"(.*/)?\.?((part-|deletion_vector_|cdc-)[^/]*|[^/]*\.parquet)")


def purge_delta(table: DeltaTable) -> list[str]:
    """Says what it could not reach."""
    spark = table.spark
    execute(spark, f"REORG TABLE {table.name} APPLY (PURGE)")  # rows that deletion vectors only hide
    if is_name(table.path):
        by_sql.vacuum(table, 0)
        _set(table, {"delta.deletedFileRetentionDuration": None})
        return ["The catalog keeps the table's log, which may quote rows until delta.logRetentionDuration passes."]
    held = dict(map(tuple, spark.sql(f"SHOW TBLPROPERTIES {table.name}").collect()))
    _set(table, dict(_FORGETTING))
    files, log, version = files_at(table.path), f"{table.path}/_delta_log", table.version()
    names = files.children(log)
    if not any(name.startswith(f"{version:020d}.checkpoint.") for name in names):
        raise LakestowError(f"Delta wrote no checkpoint in {log}, so its older versions cannot be removed.")
    for name in names:
        if (match := re.match(r"\.?(\d{20})\.", name)) and int(match[1]) < version:
            files.delete(f"{log}/{name}")
    _delete_all_but(table.path, {file.name for file in live_files(table.path)})
    _set(table, {key: None if held.get(key) == value else held.get(key) for key, value in _FORGETTING.items()})
    return []


def _set(table: DeltaTable, properties: dict[str, str | None]) -> None:
    if given := ", ".join(f"'{key}' = '{value}'" for key, value in properties.items() if value):
        execute(table.spark, f"ALTER TABLE {table.name} SET TBLPROPERTIES ({given})")
    if unset := ", ".join(f"'{key}'" for key, value in properties.items() if not value):
        execute(table.spark, f"ALTER TABLE {table.name} UNSET TBLPROPERTIES IF EXISTS ({unset})")


def _delete_all_but(root: str, live: set[str]) -> None:
    """Partition folders go too once they are empty, since their names hold values."""
    files = files_at(root)
    for name, info in list(files.walk(root)):
        if name not in live and _DATA.fullmatch(name) and not name.startswith("_delta_log/"):
            folder, _, base = info.path.rpartition("/")
            files.delete(info.path)
            files.delete(f"{folder}/.{base}.crc")
    files.prune(root)
