"""A Hive table partitioned by day: lakestow beside a window over everything and INSERT OVERWRITE."""

from statistics import median

from contenders import Lakestow
from peers import Overwrite
from timing import race
from workload import base_rows

BATCHES = 3


def run(spark, folder, rows, batches):
    base_rows(spark, rows).write.parquet(str(folder / "base"))
    by_day = {"format": "parquet", "partition": {"column": "ordered_on", "length": "1d"}}
    contenders = {
        "overwrite": Overwrite(spark, folder / "overwrite"),
        "lakestow": Lakestow(spark, folder / "hive", **by_day),
    }
    seconds = {
        name: median(times[1:])
        for name, times in race(spark, contenders, folder, folder, rows, 1 + BATCHES, "recent").items()
    }
    print(f"\nHive Parquet by day: {rows:,} rows, {BATCHES} batches of {rows // 100:,} recent keys; median seconds\n")
    print("| Way | Seconds | Its time over lakestow's |\n|---|---|---|")
    for name, time in seconds.items():
        print(f"| {name} | {time:.2f} | {time / seconds['lakestow']:.2f}x |")
