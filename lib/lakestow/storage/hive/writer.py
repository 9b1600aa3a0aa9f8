"""The session that writes Hive's files. Its settings would be wrong for the Delta writes that go on beside it."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.config.layout import Layout
from lakestow.config.stored import StoredSettings
from lakestow.config.stored_checks import CODECS
from lakestow.errors import LakestowError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_HADOOP_CODECS = {"gzip": "Gzip", "deflate": "Default", "bzip2": "BZip2", "snappy": "Snappy", "lz4": "Lz4"}
_AS_HIVE_READS = {
    "spark.sql.parquet.outputTimestampType": "INT96",
    "spark.sql.parquet.writeLegacyFormat": "true",
    # Hive's calendar is Julian before 1582. Spark marks such files, and reads them right whatever its settings.
    "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
    "spark.sql.avro.datetimeRebaseModeInWrite": "LEGACY",
    "spark.sql.hive.convertMetastoreParquet": "true",
    "spark.sql.hive.convertMetastoreOrc": "true",
    "spark.sql.statistics.size.autoUpdate.enabled": "false",
    "hive.exec.dynamic.partition": "true",
    "hive.exec.dynamic.partition.mode": "nonstrict",
    "hive.exec.max.dynamic.partitions": "1000000",
}


def codec_of(settings: StoredSettings, layout: Layout) -> str:
    choices = CODECS[layout.format]
    return settings.compression if settings.compression in choices else choices[0]


@contextmanager
def in_writer(rows: DataFrame, settings: StoredSettings, layout: Layout, rows_per_file: int) -> Iterator[DataFrame]:
    """The same rows, in a session of their own."""
    spark, view = rows.sparkSession, f"stow_{uuid.uuid4().hex}"
    writer = spark.newSession()
    shared = (row for row in spark.sql("SET").collect() if row.key.startswith("spark.sql."))
    inherited = {key: value for key, value in shared if spark.conf.isModifiable(key) and "(redacted)" not in value}
    own = _compression(layout.format, codec_of(settings, layout)) | _blocks(settings.block_size)
    for key, value in (
        inherited | _AS_HIVE_READS | own | {"spark.sql.files.maxRecordsPerFile": str(rows_per_file)}
    ).items():
        writer.conf.set(key, value)
    rows.createGlobalTempView(view)
    try:
        yield writer.table(f"{sql.name(str(spark.conf.get('spark.sql.globalTempDatabase')))}.{view}")
    finally:
        spark.catalog.dropGlobalTempView(view)


def prepare(spark: SparkSession, settings: StoredSettings, layout: Layout) -> None:
    """Readies a session for a table's SerDe."""
    if not layout.database:
        return
    if spark.conf.get("spark.sql.catalogImplementation", "") != "hive":
        raise LakestowError(f"{layout.format} tables need a Spark session with Hive support (enableHiveSupport).")
    for jar in settings.serde_jars:
        sql.add_jar(spark, jar)


def check_zone(spark: SparkSession, layout: Layout) -> None:
    if layout.format != "parquet" and (zone := sql.zone_unless_utc(spark)):
        raise LakestowError(
            f"Times in {layout.format} follow the JVM's zone, which is {zone}. "
            "Start Spark's JVMs with -Duser.timezone=UTC."
        )


def _compression(format_name: str, codec: str) -> dict[str, str]:
    if format_name in ("parquet", "orc"):
        return {f"spark.sql.{format_name}.compression.codec": codec.replace("deflate", "zlib")}
    compress = str(codec != "none").lower()
    values = {"hive.exec.compress.output": compress, "mapreduce.output.fileoutputformat.compress": compress}
    if format_name == "avro":
        native = {"spark.sql.avro.compression.codec": codec.replace("none", "uncompressed")}
        return values | native | {"avro.output.codec": codec.replace("none", "null")}
    if codec != "none":
        values["mapreduce.output.fileoutputformat.compress.type"] = "BLOCK"
        values["mapreduce.output.fileoutputformat.compress.codec"] = (
            f"org.apache.hadoop.io.compress.{_HADOOP_CODECS[codec]}Codec"
        )
    return values


def _blocks(size: int | None) -> dict[str, str]:
    if not size:
        return {}
    sizes = ("dfs.blocksize", "parquet.block.size", "orc.block.size", "orc.stripe.size")
    return dict.fromkeys(sizes, str(size)) | {
        "fs.hdfs.impl.disable.cache": "true"
    }  # a cached client keeps its own size
