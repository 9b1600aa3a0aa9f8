"""Delta's own transaction, which writes files, checks for conflicts and commits whatever actions it is given."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, cast

from lakestow import jvm
from lakestow.errors import LakestowError
from lakestow.hadoop import hadoop_path
from lakestow.storage.delta_address import APPLICATION, is_name
from lakestow.storage.delta_files import Action

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_TESTED = ("3.3.", "4.4.", "4.5.")
# The features that ask nothing more of whoever adds and removes rows.
_PLAIN_FEATURES = {
    *("appendOnly", "invariants", "checkConstraints", "columnMapping", "deletionVectors", "timestampNtz"),
    *("inCommitTimestamp", "vacuumProtocolCheck"),
}


def needs_sql(spark: SparkSession, address: str) -> bool:
    """Databricks has a Delta of its own, with other classes."""
    return jvm.is_connect(spark) or is_name(address) or "DATABRICKS_RUNTIME_VERSION" in os.environ


def plain_transaction(spark: SparkSession, address: str) -> Transaction | None:
    """One in which lakestow may change rows itself. With any other engine or table, Delta's statements do that."""
    if needs_sql(spark, address) or not _object(cast(Any, spark._jvm).io.delta, "package").VERSION().startswith(
        _TESTED
    ):
        return None
    transaction = Transaction(spark, address)
    is_plain = (
        transaction.features <= _PLAIN_FEATURES and transaction.properties.get("delta.enableChangeDataFeed") != "true"
    )
    return transaction if is_plain else None


def removal(action: Action, changes_data: bool) -> Action:
    facts = {
        name: action[name] for name in ("path", "partitionValues", "size", "deletionVector", "tags") if name in action
    }
    when = {"deletionTimestamp": int(time.time() * 1000), "dataChange": changes_data, "extendedFileMetadata": True}
    return {"remove": facts | when}


@contextmanager
def settled(rows: DataFrame) -> Iterator[DataFrame]:
    """The rows worked out once, as MERGE does with its source, so that each use inside the block sees the same."""
    kept = rows.localCheckpoint()
    try:
        yield kept
    finally:
        kept._jdf.queryExecution().analyzed().rdd().unpersist(False)


class Transaction:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self.spark, self.path = spark, path
        self._jvm = cast(Any, spark._jvm)
        self._delta = self._jvm.org.apache.spark.sql.delta
        self._log = self._delta.DeltaLog.forTable(spark._jsparkSession, hadoop_path(self._jvm, path))
        self._transaction = self._log.startTransaction()
        self._snapshot = self._transaction.snapshot()
        metadata = json.loads(self._snapshot.metadata().json())["metaData"]
        self.features = set(json.loads(self._snapshot.protocol().json())["protocol"].get("writerFeatures", []))
        self.properties: dict[str, str] = metadata["configuration"]
        # The columns that files hold, in lower case, with the names that they have there.
        self.physical: dict[str, str] = {
            field["name"].lower(): field["metadata"].get("delta.columnMapping.physicalName", field["name"])
            for field in json.loads(metadata["schemaString"])["fields"]
            if field["name"] not in metadata["partitionColumns"]
        }

    def files(self) -> list[Action]:
        """As Delta itself finds them, which takes three Spark jobs."""
        files = self._frame(self._snapshot.allFiles().toDF()).selectExpr("to_json(struct(*))").collect()
        return [json.loads(row[0]) for row in files]

    def rows(self, files: list[Action]) -> DataFrame:
        listed = self._in_jvm([{"add": file} for file in files])
        return self._frame(self._log.createDataFrame(self._snapshot, listed, False, self._jvm.scala.Option.empty()))

    def write(self, rows: DataFrame) -> list[Action]:
        written = self._transaction.writeFiles(rows._jdf)
        return [json.loads(written.apply(number).json())["add"] for number in range(written.size())]

    def commit_batch(self, added: list[Action], batch: int) -> None:
        """It conflicts with any other batch that has committed since this began."""
        getattr(self._transaction.readTxn(), "$plus$eq")(APPLICATION)
        mark = {"txn": {"appId": APPLICATION, "version": batch, "lastUpdated": int(time.time() * 1000)}}
        self._commit([mark, *({"add": file} for file in added)], "Write", self._mode("Append"))

    def commit_changes(self, actions: list[Action]) -> None:
        """It conflicts with any change of rows that has committed since this began."""
        self._transaction.readWholeTable()
        option = self._jvm.scala.Option  # the history then shows it as it shows a replaceWhere
        self._commit(
            actions, "Write", self._mode("Overwrite"), option.empty(), option.apply("the keys of a lakestow batch")
        )

    def commit_compaction(self, actions: list[Action]) -> None:
        self._commit(actions, "Optimize", self._jvm.PythonUtils.toSeq([]))

    def _commit(self, actions: list[Action], name: str, *arguments: Any) -> None:
        operation = _object(self._delta, f"DeltaOperations${name}")
        known = set(dir(operation))
        defaults = takewhile(known.__contains__, (f"apply$default${number}" for number in count(len(arguments) + 1)))
        described = operation.apply(*arguments, *(getattr(operation, each)() for each in defaults))
        try:
            self._transaction.commit(self._in_jvm(actions), described)
        except Exception as error:
            if not re.search("Concurrent|MetadataChanged|ProtocolChanged", f"{type(error)} {error}"):
                raise
            raise LakestowError("Another writer changed the table meanwhile. Nothing was changed; run again.") from None

    def _mode(self, name: str) -> Any:
        return self._jvm.org.apache.spark.sql.SaveMode.valueOf(name)

    def _frame(self, frame: Any) -> DataFrame:
        from pyspark.sql import DataFrame

        return DataFrame(frame, self.spark)

    def _in_jvm(self, actions: list[Action]) -> Any:
        parse = _object(self._delta.actions, "Action").fromJson
        return self._jvm.PythonUtils.toSeq([parse(json.dumps(action)) for action in actions])


def _object(package: Any, name: str) -> Any:
    """One of Scala's."""
    return getattr(getattr(package, f"{name}$"), "MODULE$")
