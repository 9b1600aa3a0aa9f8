"""Many partitions in one call to the metastore, through Spark's catalog object.

SQL takes a statement for each, and each statement costs a dozen calls: half of a batch's time.
"""

import time
from collections.abc import Sequence
from typing import Any

from lakestow.hadoop import hadoop_path
from lakestow.storage.catalog import CatalogName, plain_path
from lakestow.storage.hive.manifest import BETWEEN_VALUES


def relocate(name: CatalogName, columns: Sequence[str], paths: dict[str, str]) -> None:
    """Points partitions at folders, in the order given, and gives them the table's columns and SerDe."""
    if not paths:
        return
    jvm: Any = name.spark._jvm
    catalog = _catalog(name)
    storage = catalog.getTable(name.database, name.name).storage()
    others = [storage.productElement(number) for number in range(1, storage.productArity())]
    partitions = []
    for partition, path in paths.items():
        values = jvm.PythonUtils.toScalaMap(dict(zip(columns, partition.split(BETWEEN_VALUES), strict=True)))
        place = storage.copy(jvm.scala.Option.apply(hadoop_path(jvm, path).toUri()), *others)
        unknown = (jvm.PythonUtils.toScalaMap({}), int(time.time() * 1000), -1, jvm.scala.Option.empty())
        partitions.append(jvm.org.apache.spark.sql.catalyst.catalog.CatalogTablePartition(values, place, *unknown))
    catalog.alterPartitions(name.database, name.name, jvm.PythonUtils.toSeq(partitions))


def partition_folders(name: CatalogName) -> dict[str, str]:
    """The input format of each partition's folder."""
    jvm: Any = name.spark._jvm
    found, partitions = {}, _catalog(name).listPartitions(name.database, name.name, jvm.scala.Option.empty()).iterator()
    while partitions.hasNext():
        partition = partitions.next()
        reader = partition.storage().inputFormat()
        path = plain_path(jvm.org.apache.hadoop.fs.Path(partition.location()).toString())
        found[path] = reader.get() if reader.isDefined() else ""
    return found


def _catalog(name: CatalogName) -> Any:
    return name.spark._jsparkSession.sharedState().externalCatalog()
