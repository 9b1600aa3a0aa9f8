"""Other shapes than the reference workload: lakestow beside the tuned MERGE recipe, on uniform keys."""

import shutil
from dataclasses import dataclass, field

from contenders import Lakestow
from peers import Merge
from timing import apply_all, check_equal, medians, timed
from workload import COLUMNS, base_rows, batch_rows, digest, parts, rows_of

WARM_UP, BATCHES = 2, 3
_TIMES = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}
_UUID = "regexp_replace(md5(string(id)), '(.{8})(.{4})(.{4})(.{4})', '$1-$2-$3-$4-')"


@dataclass
class Shape:
    size: float = 1  # of the reference table
    share: float = 0.01  # of the table, in a batch
    keys: tuple = ("id",)
    more: dict = field(default_factory=dict)  # columns
    files: str = "parquet"
    late: bool = False


SHAPES = {
    "UUID key": Shape(keys=("uuid",), more={"uuid": _UUID}),
    "Composite key": Shape(keys=("shop", "line"), more={"shop": "concat('S', id % 90)", "line": "id DIV 90"}),
    "300 columns": Shape(
        0.04, more={f"c{n}": f"{'string' if n % 3 else 'int'}(quantity + id % 97 + {n})" for n in range(288)}
    ),
    "100 rows a batch": Shape(share=0.00002),
    "10% a batch": Shape(share=0.1),
    "Gzip CSV": Shape(files="csv"),
    "Debezium JSON": Shape(0.2, 0.05, files="debezium"),
    "1% late": Shape(late=True),
    "Ten times the rows": Shape(10),
}


def run(spark, folder, rows, batches, only=SHAPES):
    print(f"\nOther shapes; median seconds of {BATCHES} batches\n")
    print("| Shape | Rows | A batch | Tuned | lakestow | Ratio | lakestow's load |\n" + "|---" * 7 + "|")
    for number, name in enumerate(only):
        shape, work = SHAPES[name], folder / str(number)
        size = int(rows * shape.size)
        events = max(1, round(size * shape.share))
        tuned, ours, load = _race(spark, work, shape, size, events)
        print(
            f"| {name} | {size:,} | {events:,} | {tuned:.2f} | {ours:.2f} | {tuned / ours:.2f}x | {load:.1f} |",
            flush=True,
        )
        shutil.rmtree(work)


def _race(spark, work, shape, rows, events):
    more = [f"{value} AS {name}" for name, value in shape.more.items()]
    base = base_rows(spark, rows, files=max(4, int(16 * shape.size))).selectExpr("*", *more)
    base.write.parquet(str(work / "base"))
    declared = {} if shape.files == "parquet" else {"columns": dict(base.dtypes)}
    producer = "debezium" if shape.files == "debezium" else "dms"
    contenders = {
        "tuned": Merge(spark, work / "tuned", True, shape.keys, _parser(spark, shape, base)),
        "lakestow": Lakestow(spark, work / "lakestow", producer, keys=list(shape.keys), **declared),
    }
    contenders["tuned"].load(parts(work / "base"))
    if shape.files == "debezium":
        _write(base.selectExpr("'L' AS Op", "'0' AS AR_H_CHANGE_SEQ", "*"), shape, work / "snapshot")
    load = timed(contenders["lakestow"].load, parts(work / ("snapshot" if shape.files == "debezium" else "base")))
    turns = []
    for number in range(WARM_UP + BATCHES):
        batch = batch_rows(spark, rows, events, number, "uniform")
        batch = _with_late(batch, events // 100, number) if shape.late else batch
        _write(batch.selectExpr("*", *more), shape, work / f"batch{number}")
        turns.append(apply_all(contenders, parts(work / f"batch{number}")[0], number))
    check_equal({name: digest(each.read(), base.columns) for name, each in contenders.items()})
    return *medians(turns[WARM_UP:]).values(), load


def _with_late(batch, count, number):
    """The late ones have keys that no other change has, or the recipe would get them wrong."""
    ids = batch.sparkSession.range(number * count, (number + 1) * count).selectExpr("id * 100 AS id", "id + 1 AS salt")
    late = rows_of(ids, "'U' AS Op", "lpad(salt, 35, '0') AS AR_H_CHANGE_SEQ")
    return batch.where("id % 100 != 0").unionByName(late).coalesce(1)


def _write(batch, shape, folder):
    if shape.files == "debezium":
        row, lsn = f"struct({', '.join(COLUMNS)})", "bigint(AR_H_CHANGE_SEQ) + 1"
        events = batch.selectExpr(
            f"IF(Op = 'D', {row}, NULL) AS before",
            f"IF(Op = 'D', NULL, {row}) AS after",
            f"named_struct('connector', 'postgresql', 'lsn', {lsn}, 'ts_ms', 1700000000000 + {lsn}) AS source",
            "translate(Op, 'LIUD', 'rcud') AS op",
        )
        events.write.options(**_TIMES, ignoreNullFields=False).json(str(folder))
    elif shape.files == "csv":
        batch.write.options(**_TIMES, header=True, compression="gzip").csv(str(folder))
    else:
        batch.write.parquet(str(folder))


def _parser(spark, shape, base):
    row = ", ".join(map(" ".join, base.dtypes))

    def envelopes(file):
        events = spark.read.json(
            file, f"before struct<{row}>, after struct<{row}>, source struct<lsn bigint>, op string"
        )
        rows = events.selectExpr("upper(op) AS Op", "source.lsn AS AR_H_CHANGE_SEQ", "coalesce(after, before) AS row")
        return rows.select("Op", "AR_H_CHANGE_SEQ", "row.*")

    def lines(file):
        return spark.read.csv(file, f"Op string, AR_H_CHANGE_SEQ string, {row}", header=True)

    return {"debezium": envelopes, "csv": lines}.get(shape.files)
