"""The ways in which people keep a table current without lakestow. Each is given the same files."""

import os
import threading
from contextlib import contextmanager
from importlib.metadata import version

from workload import COLUMNS

_HEADERS = ("AR_H_CHANGE_SEQ", "Op")
OTHERS = [name for name in COLUMNS if name != "id"]
STOCK = {"spark.sql.shuffle.partitions": "200", "spark.databricks.delta.snapshotPartitions": "50"}
TUNED = {"spark.sql.shuffle.partitions": str(os.cpu_count()), "spark.databricks.delta.snapshotPartitions": "1"}


@contextmanager
def settings(spark, values):
    before = {key: spark.conf.get(key) for key in values}
    for key, value in values.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)


def last_changes(changes, keys=("id",)):
    view, others = (
        f"changes{threading.get_ident()}",
        [name for name in changes.columns if name not in (*keys, *_HEADERS)],
    )
    changes.createOrReplaceTempView(view)
    latest, by = f"max(struct({', '.join([*_HEADERS, *others])}))", ", ".join(keys)
    return f"SELECT {by}, latest.* FROM (SELECT {by}, {latest} AS latest FROM {view} GROUP BY {by})"


def merge(table, changes, keys=("id",)):
    columns = [name for name in changes.columns if name not in _HEADERS]
    changes.sparkSession.sql(f"""
        MERGE INTO {table} t USING ({last_changes(changes, keys)}) s ON {" AND ".join(f"s.{k} = t.{k}" for k in keys)}
        WHEN MATCHED AND s.Op = 'D' THEN DELETE
        WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = s.{name}" for name in columns if name not in keys)}
        WHEN NOT MATCHED AND s.Op != 'D' THEN INSERT ({", ".join(columns)})
            VALUES ({", ".join(f"s.{name}" for name in columns)})
    """).collect()


class Merge:
    """The recipe of Delta's documentation: keep each key's last change, then MERGE."""

    def __init__(self, spark, folder, tuned, keys=("id",), parse=None):
        self.spark, self.path, self.tuned, self.keys = spark, str(folder), tuned, keys
        self.parse = parse or spark.read.parquet

    def load(self, files):
        writer = self.spark.read.parquet(*map(str, files)).write.format("delta")
        writer.option("delta.enableDeletionVectors", str(self.tuned).lower()).save(self.path)

    def apply(self, file, number):
        with settings(self.spark, TUNED if self.tuned else STOCK):
            merge(f"delta.`{self.path}`", self.parse(str(file)), self.keys)

    def read(self):
        return self.spark.read.format("delta").load(self.path)


class DeltaRs(Merge):
    """The same with no Spark. Told the batch's key range, it skips files."""

    def __init__(self, spark, folder):
        super().__init__(spark, folder, tuned=False)

    def apply(self, file, number):
        import pyarrow.compute
        import pyarrow.parquet
        from deltalake import DeltaTable

        changes = pyarrow.parquet.read_table(file, coerce_int96_timestamp_unit="us").sort_by(_HEADERS[0])
        numbered = changes.append_column("n", [range(len(changes))])
        changes = changes.take(numbered.group_by("id").aggregate([("n", "max")])["n_max"])
        ends, values = pyarrow.compute.min_max(changes["id"]).as_py(), {name: f"s.{name}" for name in COLUMNS}
        on = f"s.id = t.id AND t.id >= {ends['min']} AND t.id <= {ends['max']}"
        merger = DeltaTable(self.path).merge(changes, on, source_alias="s", target_alias="t")
        merger = merger.when_matched_delete("s.\"Op\" = 'D'").when_matched_update(values)
        merger.when_not_matched_insert(values, "s.\"Op\" != 'D'").execute()


HAS_ICEBERG = version("pyspark").startswith("4.1.")  # Iceberg has no runtime for Spark 4.3 yet


class Iceberg:
    """The same MERGE into a merge-on-read table of format 3."""

    def __init__(self, spark, name):
        self.spark, self.name = spark, f"iceberg.bench.{name}"

    def load(self, files):
        writer = self.spark.read.parquet(*map(str, files)).writeTo(self.name).tableProperty("format-version", "3")
        writer.tableProperty("write.merge.mode", "merge-on-read").createOrReplace()

    def apply(self, file, number):
        merge(self.name, self.spark.read.parquet(str(file)))

    def read(self):
        return self.spark.table(self.name)


class Hudi:
    """Upserts into a merge-on-read table, with the bucket index, which is Hudi's quickest."""

    def __init__(self, spark, folder):
        self.spark, self.path = spark, str(folder)

    def load(self, files):
        rows = self.spark.read.parquet(*map(str, files))
        self._write(rows.selectExpr("'L' AS Op", "'0' AS AR_H_CHANGE_SEQ", "*"), "bulk_insert")

    def apply(self, file, number):
        self._write(self.spark.read.parquet(str(file)), "upsert")

    def read(self):
        return self.spark.read.format("hudi").load(self.path)

    def _write(self, rows, operation):
        write = {"table.type": "MERGE_ON_READ", "operation": operation}
        write |= {"recordkey.field": "id", "precombine.field": _HEADERS[0]}
        options = {f"hoodie.datasource.write.{name}": value for name, value in write.items()}
        options |= {"hoodie.table.name": "orders", "hoodie.index.type": "BUCKET", "hoodie.metadata.enable": "false"}
        options |= {"hoodie.bucket.index.num.buckets": "4", "hoodie.embed.timeline.server": "false"}
        rows = rows.selectExpr("*", "Op = 'D' AS _hoodie_is_deleted")
        rows.write.format("hudi").options(**options).mode("append").save(self.path)


class SlowlyChanging:
    """The SCD type 2 recipe of Delta's documentation. It takes one change for each key, so it keeps only the last."""

    def __init__(self, spark, folder):
        self.spark, self.table = spark, f"delta.`{folder}`"
        self.path = str(folder)

    def load(self, files):
        dates = ("true AS current", "TIMESTAMP'1970-01-01' AS effective", "CAST(NULL AS timestamp) AS ended")
        self.spark.read.parquet(*map(str, files)).selectExpr("*", *dates).write.format("delta").save(self.path)

    def apply(self, file, number):
        differs = " OR ".join(f"NOT t.{name} <=> s.{name}" for name in OTHERS)
        with settings(self.spark, STOCK):
            self.spark.sql(f"""
                MERGE INTO {self.table} t USING (
                    WITH updates AS ({last_changes(self.spark.read.parquet(str(file)))})
                    SELECT id AS merge_key, * FROM updates
                    UNION ALL
                    SELECT NULL, s.* FROM updates s JOIN {self.table} t ON s.id = t.id
                    WHERE t.current AND s.Op != 'D' AND ({differs})
                ) s ON t.id = s.merge_key AND t.current
                WHEN MATCHED AND (s.Op = 'D' OR {differs}) THEN UPDATE SET current = false, ended = now()
                WHEN NOT MATCHED AND s.Op != 'D' THEN INSERT ({", ".join(COLUMNS)}, current, effective, ended)
                    VALUES ({", ".join(f"s.{name}" for name in COLUMNS)}, true, now(), NULL)
            """).collect()

    def read(self):
        return self.spark.table(self.table).where("current")


class Overwrite:
    """The usual Hive job: a window over the table and the changes, then INSERT OVERWRITE."""

    def __init__(self, spark, folder):
        self.spark, self.path = spark, folder

    def load(self, files):
        others = [name for name in COLUMNS if name != "ordered_on"]
        rows = self.spark.read.parquet(*map(str, files)).select(*others, "ordered_on")
        columns = ", ".join(f"{name} {kind}" for name, kind in rows.dtypes[:-1])
        self.spark.sql(
            f"CREATE TABLE overwritten ({columns}) PARTITIONED BY (ordered_on date) STORED AS PARQUET "
            f"LOCATION '{self.path}'"
        )
        self._write(rows)

    def apply(self, file, number):
        stored = self.read()
        rows = stored.selectExpr("*", "'L' AS Op", "'' AS AR_H_CHANGE_SEQ").unionByName(
            self.spark.read.parquet(str(file))
        )
        ranked = rows.selectExpr("*", "row_number() OVER (PARTITION BY id ORDER BY AR_H_CHANGE_SEQ DESC) AS rank")
        self._write(ranked.where("rank = 1 AND Op != 'D'").select(*stored.columns))

    def read(self):
        return self.spark.table("overwritten")

    def _write(self, rows):
        with settings(self.spark, {"spark.sql.sources.partitionOverwriteMode": "dynamic"}):
            rows.hint("rebalance", "ordered_on").write.insertInto("overwritten", overwrite=True)
