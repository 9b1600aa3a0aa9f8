"""A table's name in Spark's catalog."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.errors import LakestowError
from lakestow.statements import execute

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_USING = threading.Lock()
_VIEW_MARK = "lakestow.view"


@dataclass(frozen=True)
class CatalogName:
    spark: SparkSession
    database: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def quoted(self) -> str:
        if not self.name.isascii():
            raise LakestowError(f"A catalog takes only ASCII names. Give {self.name} another, with source_table.")
        return f"{self._database}.{sql.name(self.name)}"

    @property
    def _database(self) -> str:
        return ".".join(map(sql.name, self.database.split(".")))

    def neighbours(self) -> list[str]:
        """The names in its database."""
        return [row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self._database}").collect()]

    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self.quoted)

    def make_database(self) -> None:
        if not self.spark.catalog.databaseExists(self._database):
            execute(self.spark, f"CREATE DATABASE IF NOT EXISTS {self._database}")

    def database_folder(self) -> str:
        if not self.spark.catalog.databaseExists(self._database):
            return f"{plain_path(str(self.spark.conf.get('spark.sql.warehouse.dir')))}/{self.database}.db"
        facts = dict(map(tuple, self.spark.sql(f"DESCRIBE DATABASE {self._database}").collect()))
        return plain_path(facts["Location"])

    def facts(self, partition: str = "") -> dict[str, str]:
        """What DESCRIBE says after the columns: Type, Provider, Location, InputFormat and so on."""
        rows = [row[:2] for row in self.spark.sql(f"DESCRIBE FORMATTED {self.quoted} {partition}").collect()]
        start = next(n for n, (name, _) in enumerate(rows) if name.startswith("# Detailed"))
        facts: dict[str, str] = dict(reversed(rows[start:]))  # a partition's own come before its table's
        return facts | {"Location": plain_path(facts.get("Location", ""))}

    def run(self, statement: str) -> None:
        """Runs a user's statement, in which bare names are this database's."""
        self.make_database()
        with _USING:  # all other statements name their database
            before = self.spark.sql("SELECT current_catalog(), current_database()").collect()[0]
            execute(self.spark, f"USE {self._database}")
            try:
                execute(self.spark, statement)
            finally:
                execute(self.spark, f"USE {'.'.join(map(sql.name, before))}")

    def define_view(self, text: str) -> None:
        if self.exists() and not self._is_our_view():
            raise LakestowError(
                f"The rows are stored, but the view {self} cannot take its name. Drop or rename what has it."
            )
        execute(self.spark, f"CREATE OR REPLACE VIEW {self.quoted} TBLPROPERTIES ('{_VIEW_MARK}' = 'true') AS {text}")

    def drop_view(self) -> None:
        if self.exists() and self._is_our_view():
            execute(self.spark, f"DROP VIEW {self.quoted}")

    def _is_our_view(self) -> bool:
        return any(row[0] == _VIEW_MARK for row in self.spark.sql(f"SHOW TBLPROPERTIES {self.quoted}").collect())

    def drop(self) -> None:
        execute(self.spark, f"DROP TABLE IF EXISTS {self.quoted}")


def plain_path(location: str) -> str:
    return re.sub(r"^file:(//)?", "", location).rstrip("/")
