"""Apply every batch: lakestow beside Delta's stock and tuned MERGE recipes, Iceberg and delta-rs."""

import shutil
from statistics import median

from contenders import Lakestow
from peers import HAS_ICEBERG, DeltaRs, Iceberg, Merge
from timing import race, show_patterns
from workload import base_rows

WARM_UP = 2


def run(spark, folder, rows, batches):
    base_rows(spark, rows).write.parquet(str(folder / "base"))
    seconds = {pattern: _pattern(spark, folder, rows, batches, pattern) for pattern in ("recent", "uniform")}
    show_patterns(
        f"Apply every batch: {rows:,} rows, {batches} batches of {rows // 100:,}; median seconds a batch", seconds
    )


def _pattern(spark, folder, rows, batches, pattern):
    work = folder / pattern
    contenders = {
        "stock": Merge(spark, work / "stock", tuned=False),
        "tuned": Merge(spark, work / "tuned", tuned=True),
        **({"iceberg": Iceberg(spark, pattern)} if HAS_ICEBERG else {}),
        "delta-rs": DeltaRs(spark, work / "rs"),
        "lakestow": Lakestow(spark, work / "lakestow"),
    }
    seconds = race(spark, contenders, folder, work, rows, WARM_UP + batches, pattern)
    shutil.rmtree(work)
    return {name: median(times[WARM_UP:]) for name, times in seconds.items()}
