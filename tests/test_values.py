"""Text to typed values: exact, or NULL, which the reader reports."""

from itertools import groupby

from lakestow.landing.ordering import sortable
from lakestow.landing.values import convert
from lakestow.sql import literal

CASES = {
    "int": {"7": "7", " -07 ": "-7", "7.0": "7", "1e3": "1000", "7.5": None, "str": None, "2147483648": None, "1,000": None},
    "decimal(12,2)": {
        **{"1.5": "1.50", "1.500": "1.50", "+5.0656000000000000e+05": "506560.00", "100e-4": "0.01", "0e-9": "0.00"},
        **dict.fromkeys(["1.005", "1e-3", "12,50", "12345678901", "1.2345e1", "NaN", "\u0661.\u0662\u0663\u0669"]),
    },
    "double": {"+5.0656000000000000e+05": "506560.0", "-Infinity": "-Infinity", "0e5": "0.0", "1e999": None, "1e-999": None, "1d": None},
    "boolean": {"TRUE": "true", "0": "false", "2": None},
    "date": {"0001-01-01": "0001-01-01", "2027-01-02 00:00:00": "2027-01-02"}
    | dict.fromkeys(["2027", "2027-02-30", "01/02/2027", "2027-01-02 10:00:00", "2027-01-02 x", "0000-00-00"]),
    "timestamp": {
        "2027-01-02 12:00:00.123456": "2027-01-02 12:00:00.123456",
        "2027-01-02T12:00:00+05:30": "2027-01-02 06:30:00",
        "1582-10-10": "1582-10-10 00:00:00",
        **dict.fromkeys(["12:00:00", "2027-01-02 25:00:00", "now"]),
    },
    "binary": {"4142": "AB", "0x41": "A", "414": None, "4g": None},
}  # fmt: skip


def test_conversions(spark):
    columns = ", ".join(f"string({convert('text', 'string', kind)})" for kind in CASES)
    texts = ", ".join(f"({literal(text)})" for cases in CASES.values() for text in cases)
    rows = {
        row[0]: dict(zip(CASES, row[1:], strict=True))
        for row in spark.sql(f"SELECT text, {columns} FROM VALUES {texts} t(text)").collect()
    }
    assert {kind: {text: rows[text][kind] for text in cases} for kind, cases in CASES.items()} == CASES


def test_untyped_text_orders_as_numbers(spark):
    ranks = [
        [None],
        ["-100"],
        ["-2.5"],
        ["-2.25"],
        ["-2"],
        ["0", "0.0"],
        [".5"],
        ["2", "02.00"],
        ["2.25"],
        ["9"],
        ["10"],
    ]
    texts = ", ".join(f"({literal(text)})" for rank in ranks for text in rank)
    rows = spark.sql(f"SELECT {sortable('text', 'string', False)} k, text FROM VALUES {texts} t(text)").collect()
    assert [
        [row.text for row in tied] for _, tied in groupby(sorted(rows, key=lambda row: row.k), lambda row: row.k)
    ] == ranks


def test_users_text_stays_text(spark):
    texts = ["it's", "back\\slash\\u0041", "${env:HOME}", "'); DROP TABLE t; --", "line\nbreak\x00", "🙂"]
    assert list(spark.sql(f"SELECT {', '.join(map(literal, texts))}").first()) == texts
