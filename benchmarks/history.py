"""History: lakestow beside the SCD type 2 MERGE recipe of Delta's documentation."""

import shutil
from statistics import median

from contenders import History
from peers import SlowlyChanging
from timing import race, show_patterns
from workload import base_rows

BATCHES = 3


def run(spark, folder, rows, batches):
    base_rows(spark, rows).write.parquet(str(folder / "base"))
    seconds = {}
    for pattern in ("recent", "uniform"):
        work = folder / pattern
        contenders = {"recipe": SlowlyChanging(spark, work / "recipe"), "lakestow": History(spark, work / "lakestow")}
        times = race(spark, contenders, folder, work, rows, 1 + BATCHES, pattern)
        seconds[pattern] = {name: median(each[1:]) for name, each in times.items()}
        shutil.rmtree(work)
    show_patterns(f"History: {rows:,} rows, {BATCHES} batches of {rows // 100:,}; median seconds a batch", seconds)
