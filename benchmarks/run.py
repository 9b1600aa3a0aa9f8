"""Times lakestow beside its peers, in one warm Spark session with a 2 GB driver."""

import argparse
import tempfile
import time
from pathlib import Path

import apply
import cold
import compaction
import deferred
import formats
import history
import hive
import land
import scale
import shapes
import stream
from lakestow.config.models import Project
from lakestow.jobs.query import session
from peers import HAS_ICEBERG

_MODULES = (apply, deferred, cold, formats, hive, compaction, land, stream, history, scale, shapes)
BENCHMARKS = {module.__name__: module.run for module in _MODULES} | {"idle": cold.idle}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, action="append", help="run this benchmark (default: all)")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--batches", type=int, default=6)
    arguments = parser.parse_args()
    settings = {"project": "bench", "landing": {"path": "/", "producer": "files"}, "storage": {"path": "/"}}
    scratch = tempfile.TemporaryDirectory()
    settings["spark"] = {"spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict"}
    if HAS_ICEBERG:
        settings["spark"] |= {
            "spark.jars.packages": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
            "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.iceberg.type": "hadoop",
            "spark.sql.catalog.iceberg.warehouse": scratch.name,
        }
    with scratch, session(Project.model_validate(settings), metastore=True) as spark:
        for name in arguments.only or BENCHMARKS:
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                BENCHMARKS[name](spark, Path(folder), arguments.rows, arguments.batches)
                print(f"\n({name} took {time.monotonic() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
