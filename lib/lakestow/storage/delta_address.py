"""How a Delta table is reached: by its path, or by name alone where a catalog keeps its files to itself."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.config.models import Storage
from lakestow.files import files_at, read_bytes
from lakestow.statements import execute
from lakestow.storage.catalog import CatalogName
from lakestow.storage.delta_files import checkpointed_batch
from lakestow.storage.shapes import spelled

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

APPLICATION = "lakestow"


def own_table(storage: Storage, name: str, folder: str | None = None) -> str:
    """The address of a table that only lakestow writes: a quoted name, or a path."""
    if storage.database and storage.is_by_name:
        return ".".join(map(sql.name, [*storage.database.split("."), name]))
    return f"{storage.path}/{folder or name}"


def is_name(address: str) -> bool:
    return address.startswith("`")


def commits(path: str) -> list[str]:
    folder = f"{path}/_delta_log"
    return [f"{folder}/{name}" for name in files_at(path).children(folder) if re.fullmatch(r"\d+\.json", name)]


@dataclass(frozen=True)
class ByPath:
    spark: SparkSession
    path: str

    @property
    def name(self) -> str:
        return f"delta.{sql.name(self.path)}"

    def exists(self) -> bool:
        return bool(commits(self.path))

    def version(self) -> int:
        return max((int(commit.rpartition("/")[2].removesuffix(".json")) for commit in commits(self.path)), default=0)

    def last_batch(self) -> int:
        # SQL has no way to ask for a transaction version, so it is read from the commits.
        for commit in reversed(commits(self.path)):
            for line in (read_bytes(commit) or b"").splitlines():
                if line.startswith(b'{"txn"') and (txn := json.loads(line)["txn"])["appId"] == APPLICATION:
                    return int(txn["version"])
        return checkpointed_batch(self.path, APPLICATION)

    def read(self) -> DataFrame:
        return self.spark.read.format("delta").load(self.path)

    def save(self, writer: DataFrameWriter, rows: DataFrame, by: list[str], options: dict[str, str]) -> None:
        writer.options(**options).save(self.path)

    def delete(self) -> None:
        files_at(self.path).delete(self.path)


@dataclass(frozen=True)
class ByName:
    spark: SparkSession
    name: str

    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self.name)

    def version(self) -> int:
        return int(self.spark.sql(f"DESCRIBE HISTORY {self.name} LIMIT 1").collect()[0].version) if self.exists() else 0

    def last_batch(self) -> int:
        """Mostly among the last few commits."""
        for limit in (" LIMIT 10", "") if self.exists() else ():
            history = self.spark.sql(f"DESCRIBE HISTORY {self.name}{limit}").select("userMetadata").collect()
            if marks := [
                int(found[1]) for row in history if (found := re.fullmatch(rf"{APPLICATION}:(\d+)", row[0] or ""))
            ]:
                return max(marks)
        return 0

    def read(self) -> DataFrame:
        return self.spark.table(self.name)

    def save(self, writer: DataFrameWriter, rows: DataFrame, by: list[str], options: dict[str, str]) -> None:
        """A commit that makes a table drops its comment, so the table is made first."""
        properties = {key: value for key, value in options.items() if key.startswith("delta.")}
        if not self.exists():
            *database, name = (part.strip("`") for part in self.name.split("`.`"))
            CatalogName(self.spark, ".".join(database), name).make_database()
            execute(self.spark, creating(f"CREATE TABLE {self.name}", sql.column_types(rows), by, properties))
        mark = {"userMetadata": f"{APPLICATION}:{options['txnVersion']}"} if "txnVersion" in options else {}
        writer.options(**options, **mark).saveAsTable(self.name)

    def delete(self) -> None:
        execute(self.spark, f"DROP TABLE IF EXISTS {self.name}")


def creating(head: str, columns: dict[str, str], by: list[str], properties: dict[str, str], path: str = "") -> str:
    pairs = ", ".join(f"'{key}' = {sql.literal(value)}" for key, value in properties.items())
    clauses = [
        f"{head} ({spelled(columns)}) USING delta",
        *[f"PARTITIONED BY ({sql.names(by)})"] * bool(by),
        *[f"LOCATION {sql.literal(path)}"] * bool(path),
        f"TBLPROPERTIES ({pairs})",
    ]
    return " ".join(clauses)
