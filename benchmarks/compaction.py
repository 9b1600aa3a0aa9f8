"""Compacting 2,000 small files: lakestow beside Spark's read, coalesce and write, and beside Delta's OPTIMIZE."""

import os
import shutil

from lakestow.jobs.foreign import Foreign, compact_foreign
from peers import STOCK, settings
from timing import check_equal, timed
from workload import base_rows, digest

FILES = 2000


def run(spark, folder, rows, batches):
    rows = rows * 4 // 5
    print(f"\nCompaction: {rows:,} rows in {FILES:,} files; seconds\n")
    print("| Table | Peer | lakestow | Ratio | Read before | After the peer | After lakestow |")
    print("|---" * 7 + "|")
    for kind in ("parquet", "csv", "delta"):
        _race(spark, folder / f"{kind}-warm", kind, rows // 20, FILES // 20)
        peer, ours, *reads = _race(spark, folder / kind, kind, rows, FILES)
        cells = [kind, f"{peer:.2f}", f"{ours:.2f}", f"{peer / ours:.2f}x", *(f"{each:.2f}" for each in reads)]
        print(f"| {' | '.join(cells)} |", flush=True)


def _race(spark, folder, kind, rows, files):
    options = {"compression": "gzip"} if kind == "csv" else {}
    source = base_rows(spark, rows, files=os.cpu_count())
    source.write.format(kind).options(**options, maxRecordsPerFile=rows // files).save(str(folder / "ours"))
    shutil.copytree(folder / "ours", folder / "peer")
    digests = {}

    def read(name):
        reader = spark.read.format(kind)
        return (reader if kind == "delta" else reader.schema(source.schema)).load(str(folder / name))

    def reading(label, name):
        return timed(lambda: digests.update({label: digest(read(name))}))

    def peer():
        if kind == "delta":
            with settings(spark, STOCK):
                spark.sql(f"OPTIMIZE delta.`{folder / 'peer'}`").collect()
        else:
            read("peer").coalesce(os.cpu_count()).write.format(kind).options(**options).save(str(folder / "rewritten"))

    before = reading("before", "peer")
    if kind == "delta":  # both tables have then been opened once
        read("ours").count()
    ours = timed(lambda: compact_foreign(Foreign(str(folder / "ours"), kind, header=False), spark=spark))
    theirs = timed(peer)
    after = reading("peer", "peer" if kind == "delta" else "rewritten"), reading("lakestow", "ours")
    check_equal(digests)
    shutil.rmtree(folder)
    return theirs, ours, before, *after
