"""Deferred apply: six batches and their one apply, beside peers that merge each; and reading the live view."""

import shutil
from collections import Counter

from contenders import Lakestow
from peers import HAS_ICEBERG, Iceberg, Merge
from timing import apply_all, check_equal, in_turn, medians, show_patterns, timed
from workload import base_rows, batch_rows, digest, parts

WARM_UP = 2


def run(spark, folder, rows, batches):
    base_rows(spark, rows).write.parquet(str(folder / "base"))
    seconds = {pattern: _pattern(spark, folder, rows, batches, pattern) for pattern in ("recent", "uniform")}
    title = f"Deferred apply: {rows:,} rows, {batches} batches of {rows // 100:,}; seconds in all"
    show_patterns(title, seconds, lambda name: "plain read" if name in ("plain read", "live view") else "lakestow")


def _pattern(spark, folder, rows, batches, pattern):
    work = folder / pattern
    lakestow = Lakestow(spark, work / "lakestow", apply_when={"size": "1GB"})
    contenders = {
        "tuned": Merge(spark, work / "tuned", tuned=True),
        **({"iceberg": Iceberg(spark, pattern)} if HAS_ICEBERG else {}),
        "lakestow": lakestow,
    }
    for contender in contenders.values():
        contender.load(parts(folder / "base"))
    for numbers in (range(WARM_UP), range(WARM_UP, WARM_UP + batches)):
        seconds = Counter()
        for number in numbers:
            batch_rows(spark, rows, rows // 100, number, pattern).write.parquet(str(work / f"batch{number}"))
            seconds.update(apply_all(contenders, parts(work / f"batch{number}")[0], number))
        seen = {}
        reads = {
            "plain read": lambda: digest(lakestow.read()),
            "live view": lambda seen=seen: seen.update(live=digest(lakestow.read("orders_live"))),
        }
        seconds.update(medians([in_turn(reads, turn) for turn in range(min(3, len(numbers) - 1))]))
        seconds["lakestow"] += timed(lambda: lakestow.store(apply=True))
    check_equal(seen | {name: digest(contender.read()) for name, contender in contenders.items()})
    shutil.rmtree(work)
    return seconds
