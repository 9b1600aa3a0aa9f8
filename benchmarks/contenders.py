"""Ways to keep a Delta table current. Each is given the same Parquet files."""

import os
from contextlib import contextmanager

import yaml

from lakestow.config.loader import load_project
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.readable import stored_tables
from lakestow.jobs.store import store
from workload import COLUMNS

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


def last_changes(spark, file):
    spark.read.parquet(str(file)).createOrReplaceTempView("changes")
    latest = f"max(struct(AR_H_CHANGE_SEQ, Op, {', '.join(OTHERS)}))"
    return f"SELECT id, latest.* FROM (SELECT id, {latest} AS latest FROM changes GROUP BY id)"


def merge(spark, table, file):
    spark.sql(f"""
        MERGE INTO {table} t USING ({last_changes(spark, file)}) s ON s.id = t.id
        WHEN MATCHED AND s.Op = 'D' THEN DELETE
        WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = s.{name}" for name in OTHERS)}
        WHEN NOT MATCHED AND s.Op != 'D' THEN INSERT ({", ".join(COLUMNS)})
            VALUES ({", ".join(f"s.{name}" for name in COLUMNS)})
    """).collect()


class Merge:
    """The recipe of Delta's documentation: keep each key's last change, then MERGE."""

    def __init__(self, spark, folder, tuned):
        self.spark, self.path, self.tuned = spark, str(folder), tuned

    def load(self, files):
        writer = self.spark.read.parquet(*map(str, files)).write.format("delta")
        with settings(self.spark, TUNED if self.tuned else STOCK):
            writer.option("delta.enableDeletionVectors", str(self.tuned).lower()).save(self.path)

    def apply(self, file, number):
        with settings(self.spark, TUNED if self.tuned else STOCK):
            merge(self.spark, f"delta.`{self.path}`", file)

    def read(self):
        return self.spark.read.format("delta").load(self.path)


class Iceberg:
    """The same MERGE into a merge-on-read table of format 3."""

    def __init__(self, spark, name):
        self.spark, self.name = spark, f"iceberg.bench.{name}"

    def load(self, files):
        writer = self.spark.read.parquet(*map(str, files)).writeTo(self.name).tableProperty("format-version", "3")
        writer.tableProperty("write.merge.mode", "merge-on-read").createOrReplace()

    def apply(self, file, number):
        merge(self.spark, self.name, file)

    def read(self):
        return self.spark.table(self.name)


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
                    WITH updates AS ({last_changes(self.spark, file)})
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


class Lakestow:
    """The whole job: project file, discovery, checks, ledger, change log and table."""

    def __init__(self, spark, folder, **table):
        self.spark, self.config = spark, folder / "lakestow.yaml"
        self.landing = folder / "landing/SHOP/ORDERS"
        self.landing.mkdir(parents=True)
        project = {
            "project": "bench",
            "landing": {"path": "landing", "producer": "dms"},
            "storage": {"path": "storage"} | ({"database": folder.name} if "format" in table else {}),
            "tables": {"orders": {"keys": ["id"], **table}},
        }
        self.config.write_text(yaml.safe_dump(project))

    def load(self, files):
        for number, file in enumerate(files, start=1):
            os.link(file, self.landing / f"LOAD{number:08X}{''.join(file.suffixes)}")
        self.store()

    def land(self, file, number):
        os.link(file, self.landing / f"20270102-000000{number:03d}.parquet")

    def apply(self, file, number):
        self.land(file, number)
        self.store()

    def read(self, name="orders"):
        return stored_tables(load_project(self.config))[name].read(self.spark)

    def store(self, **options):
        result = store(load_project(self.config), StoreOptions(**options), self.spark)
        if not result.ok:
            raise SystemExit(result.tables[0].error)


class History(Lakestow):
    def __init__(self, spark, folder):
        super().__init__(spark, folder, keep=["history"])

    def read(self):
        return super().read("orders_history").where("stow_valid_to IS NULL")
