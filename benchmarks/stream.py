"""A long `run --watch`: whether batch time and memory stay flat, and how soon a landed file shows in the live view."""

import queue
import threading
import time
from statistics import median

import psutil

from contenders import Lakestow
from lakestow.config.loader import load_project
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.watch import watch
from timing import check_equal, timed
from workload import base_rows, batch_rows, digest, parts

BATCHES, EVENTS, WINDOW = 200, 1000, 20


def run(spark, folder, rows, batches):
    rows //= 10
    base_rows(spark, rows, files=2).write.parquet(str(folder / "base"))
    # Several batches wait between two applies.
    lakestow = Lakestow(spark, folder / "lakestow", apply_when={"idle": "0s", "size": "900KB"})
    lakestow.load(parts(folder / "base"))
    stop, done, marks, seconds, delays = threading.Event(), queue.Queue(), {}, [], []
    arguments = (load_project(lakestow.config), StoreOptions(compacts="due"), stop, spark)
    watcher = threading.Thread(target=watch, args=arguments, kwargs={"on_batch": done.put})
    watcher.start()
    try:
        for number in range(1, BATCHES + 1):
            batch_rows(spark, rows, EVENTS, number, "recent").write.parquet(str(folder / f"batch{number}"))
            landed = time.perf_counter()
            lakestow.land(parts(folder / f"batch{number}")[0], number)
            while not (result := done.get()).files:  # a turn may be a clean-up alone
                if result.error:
                    raise SystemExit(result.error)
            delays.append(time.perf_counter() - landed)
            seconds.append(result.seconds)
            if number in (WINDOW, 2 * WINDOW, BATCHES // 2, BATCHES):
                read = min(timed(lambda: digest(lakestow.read("orders_live"))) for _ in range(2))
                marks[number] = (sum(seconds[-WINDOW:]) / WINDOW, median(delays[-WINDOW:]), read, *_memory(spark))
    finally:
        stop.set()
        watcher.join()
    changes = spark.read.parquet(str(folder / "batch*"))
    every = spark.read.parquet(str(folder / "base")).unionByName(changes, allowMissingColumns=True)
    ranked = every.selectExpr("*", "row_number() OVER (PARTITION BY id ORDER BY AR_H_CHANGE_SEQ DESC) AS rank")
    check_equal(
        {
            "window": digest(ranked.where("rank = 1 AND NOT Op <=> 'D'")),
            "lakestow": digest(lakestow.read("orders_live")),
        }
    )
    print(f"\nA watch of {BATCHES} batches of {EVENTS:,} changes to {rows:,} rows\n")
    print(f"| After batch | Mean of {WINDOW} batches | From landing to the live view | Read | JVM heap | Python |")
    print("|---|---|---|---|---|---|")
    for number, (batch, delay, read, heap, python) in marks.items():
        print(f"| {number} | {batch:.2f} s | {delay:.2f} s | {read:.2f} s | {heap} MB | {python} MB |")


def _memory(spark):
    """What is in use after a collection, once Spark has let go of what that freed."""
    runtime = spark._jvm.Runtime.getRuntime()
    for _ in range(2):
        runtime.gc()
        time.sleep(1)
    return (runtime.totalMemory() - runtime.freeMemory()) >> 20, psutil.Process().memory_info().rss >> 20
