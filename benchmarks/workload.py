"""The reference workload: a table of 12 mixed columns, and batches of changes to it."""

from pathlib import Path

COLUMNS = {
    "id": "id",
    "customer": "pmod(xxhash64(id, 1), 500000)",
    "status": "element_at(array('new', 'paid', 'packed', 'sent', 'returned'), int(pmod(xxhash64(id, salt, 2), 5)) + 1)",
    "amount": "CAST(pmod(xxhash64(id, salt, 3), 10000000) / 100 AS decimal(12,2))",
    "quantity": "int(pmod(xxhash64(id, salt, 4), 50))",
    "weight": "pmod(xxhash64(id, 5), 1000000) / 1000D",
    "express": "pmod(xxhash64(id, 6), 4) = 0",
    "ordered_on": "date_add(DATE'2024-01-01', int(id DIV 5000))",
    "updated_at": "timestamp_micros(1700000000000000 + id * 1000003 + salt)",
    "country": "concat('C', pmod(xxhash64(id, 7), 60))",
    "reference": "substring(md5(string(id)), 1, 16)",
    "note": "IF(id % 10 = 0, NULL, concat('note, ', substring(sha1(concat(id, salt)), 1, 24)))",
}


def rows_of(ids, *extra):
    """`ids` has the columns id and salt; another salt gives the same row other values."""
    return ids.selectExpr(*extra, *(f"{value} AS {name}" for name, value in COLUMNS.items()))


def base_rows(spark, rows, files=16):
    return rows_of(spark.range(0, rows, numPartitions=files).selectExpr("id", "0L AS salt"))


def batch_rows(spark, rows, events, number, pattern):
    """70% updates, 25% inserts and 5% deletes, of the newest 5% of keys or of any."""
    span = rows // 20 if pattern == "recent" else rows
    kind = f"pmod(xxhash64(id, {number}, 8), 100)"
    ids = spark.range(number * events, (number + 1) * events, numPartitions=1).selectExpr(
        "id + 1 AS salt",
        f"CASE WHEN {kind} < 70 THEN 'U' WHEN {kind} < 95 THEN 'I' ELSE 'D' END AS op",
        f"IF({kind} BETWEEN 70 AND 94, {rows} + id, {rows - 1} - pmod(xxhash64(id, 9), {span})) AS id",
    )
    return rows_of(ids, "op AS Op", "lpad(salt, 35, '0') AS AR_H_CHANGE_SEQ")


def parts(folder):
    return sorted(Path(folder).glob("part-*"))


def digest(frame, columns=COLUMNS):
    """A count and an order-free checksum of every value."""
    values = ", ".join(f"{name} IS NULL, {name}" for name in columns)
    return tuple(frame.selectExpr("count(*)", f"sum(CAST(xxhash64({values}) AS decimal(38,0)))").collect()[0])
