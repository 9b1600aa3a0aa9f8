"""Each landing format: lakestow's full load beside a bare typed read of the same files and a Delta write."""

import shutil

from contenders import Lakestow
from timing import check_equal, timed
from workload import COLUMNS, base_rows, digest, parts

_TIMES = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}
FORMATS = {
    "csv": ("csv", {"header": "true", **_TIMES}),
    "csv, gzip": ("csv", {"header": "true", "compression": "gzip", **_TIMES}),
    "json": ("json", _TIMES),
    "parquet": ("parquet", {}),
    "orc": ("orc", {}),
    "avro": ("avro", {}),
    "sequencefile": ("sequencefile", {}),
    "rcfile": ("rcfile", {}),
}
_HIVE = ("sequencefile", "rcfile")


def run(spark, folder, rows, batches):
    rows //= 5
    print(f"\nFull load of {rows:,} rows in 4 files; seconds\n")
    print("| Format | Bare read and write | lakestow | Ratio |\n|---|---|---|---|")
    for number, (name, (kind, options)) in enumerate(FORMATS.items()):
        _compare(spark, folder, rows // 10, kind, options, number)  # warms the JVM
        bare, ours = _compare(spark, folder, rows, kind, options, number)
        print(f"| {name} | {bare:.1f} | {ours:.1f} | {ours / bare:.2f}x |", flush=True)


def _compare(spark, folder, rows, kind, options, turn):
    work, source = folder / "work", base_rows(spark, rows, files=4)
    if kind in _HIVE:  # Spark reads these only through a Hive table
        serde = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe'" if kind == "rcfile" else ""
        columns = ", ".join(map(" ".join, source.dtypes))
        spark.sql(f"CREATE TABLE landed ({columns}) {serde} STORED AS {kind} LOCATION '{work}/files'")
        source.write.insertInto("landed")
        landed = spark.table("landed")
    else:
        source.write.format(kind).options(**options).save(str(work / "files"))
        landed = spark.read.format(kind).options(**options).schema(source.schema).load(str(work / "files"))
    names = {"column_names": list(COLUMNS)} if kind in _HIVE else {}
    lakestow = Lakestow(spark, work / "lakestow", columns=dict(source.dtypes), **names)
    ways = {
        "bare": lambda: landed.write.format("delta").save(str(work / "bare")),
        "lakestow": lambda: lakestow.load(parts(work / "files")),
    }
    seconds = {name: timed(ways[name]) for name in sorted(ways, reverse=turn % 2)}
    check_equal(
        {"bare": digest(spark.read.format("delta").load(str(work / "bare"))), "lakestow": digest(lakestow.read())}
    )
    spark.sql("DROP TABLE IF EXISTS landed")
    shutil.rmtree(work)
    return seconds["bare"], seconds["lakestow"]
