"""Delimited text as producers write it and as people save it."""

import gzip
import random

import pytest

from zones import csv_line

CLEAN = 'id,name,note\n1,"a,b",\n2,"","say ""hi"""\n3,é🙂,5" disk\n'
ROWS = [("1", "a,b", None), ("2", "", 'say "hi"'), ("3", "é🙂", '5" disk')]


def test_ordinary_variants_give_the_clean_files_rows(zone):
    variants = {
        "a clean [1]*.csv": CLEAN,
        "b mark+%20.csv": "\ufeff" + CLEAN,
        "c 10:00 é.CSV": CLEAN.replace("\n", "\r\n"),
        "d.csv": "\n" + CLEAN.replace("\n", "\n\n  \n"),
        "e.csv": CLEAN.rstrip("\n"),
        "f.csv.gz": CLEAN,
        "g.csv": CLEAN.replace("id,name,note", '"ID", Name ,NOTE'),
    }
    for name, text in variants.items():
        zone.land(f"t/{name}", text)
    zone.land("t/h empty.csv", "")
    zone.land("t/i header only.csv", "id,name,note\n")
    assert zone.configure("files").parse("t") == ROWS * len(variants)


def quoted_with_backslashes(value):
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_hive_writes(value):
    return value.replace("\\", "\\\\").replace("\x01", "\\\x01").replace("\n", "\\n").replace("\r", "\\r")


@pytest.mark.parametrize(
    ("settings", "field", "record", "null", "write"),
    [
        ({}, ",", "\n", "", lambda value: csv_line([value])),
        ({"escape": "\\", "null_value": "NULL"}, ",", "\r\n", "NULL", quoted_with_backslashes),
        (
            {"field_delimiter": "0x7C5E", "record_delimiter": "\\002~"},
            "|^",
            "\x02~",
            "",
            lambda value: csv_line([value]),
        ),
        ({"header": "names", "field_delimiter": "\\001", "escape": "\\"}, "\x01", "\n", "\\N", as_hive_writes),
        ({"encoding": "utf-16", "field_delimiter": "\t"}, "\t", "\r\n", "", lambda value: csv_line([value])),
    ],
    ids=["rfc 4180", "backslash in quotes", "long delimiters", "hive", "utf-16"],
)
def test_random_values_come_back(zone, settings, field, record, null, write):
    rng = random.Random(7)
    parts = [
        "a",
        "n",
        '"',
        '"',
        ",",
        "\n",
        "\r",
        "\\",
        "\\N",
        "NULL",
        "|",
        "^",
        "\x01",
        "\x02~",
        "~",
        " ",
        "🙂",
        "\t",
        "\ufffd",
    ]
    rows = [
        tuple(None if rng.random() < 0.1 else "".join(rng.choices(parts, k=rng.randrange(5))) for _ in "abc")
        for _ in range(600)
    ]
    rows.append(('"' * 20_000, "", "\n" * 100))
    lines = [field.join("abc"), *(field.join(null if value is None else write(value) for value in row) for row in rows)]
    zone.land("t/1.txt", (record.join(lines) + record).encode(settings.get("encoding", "utf-8")))
    assert zone.configure("files", landing={"text": settings}).parse("t") == rows


def test_an_escape_guards_a_delimiter(zone):
    zone.land("t/1.csv", "1,a\\,b\n2,C:\\dir é\n".encode("cp1252"))
    zone.configure(
        "files", landing={"text": {"escape": "\\", "encoding": "cp1252"}}, defaults={"column_names": ["k", "v"]}
    )
    assert zone.parse("t") == [("1", "a,b"), ("2", "C:\\dir é")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.csv", 'id,v\n1,"a\nb"\n2\n', "t/1.csv, row 4: the row has 1 fields, but the header has 2."),
        ("1.csv", "id,v\n1,a,b\n", "row 2: the row has 3 fields"),
        ("1.csv", 'id,v\n1,"a\n2,b\n', "row 2: field 2 has a quote that is not closed"),
        ("1.csv", "id,v\n1,a\nstr,b\n", 't/1.csv, row 3, column id: "str" is not an int. Nothing was applied. Correct'),
        ("1.csv", b"id,v\n1,caf\xe9\n", "row 2: the row is not utf-8 text"),
        ("1.csv", "id;v\n1;a\n", 'Set landing.text.field_delimiter: ";"'),
        ("1.csv", "Orders\nid,v\n1,a\n", "remove the title"),
        ("1.csv", "id,ID\n1,a\n", "column 2 repeats the name ID"),
        ("1.csv", "id,v\n1,a\n".encode("utf-16"), "the file is UTF-16"),
        ("1.csv.gz", gzip.compress(b"id,v\n1,a\n")[:-4], "t/1.csv.gz: the file cannot be read"),
        ("1.csv.gz", gzip.compress(b"id,v\n" + b"1,a\n" * 99_000)[:-4], "t/1.csv.gz: the file cannot be read"),
        ("1.parquet", b"PAR1 cut short", "t/1.parquet: the file cannot be read"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_row_and_cause(zone, name, content, message):
    zone.land(f"t/{name}", content)
    assert message in zone.configure("files", defaults={"keys": ["id"], "columns": {"id": "int"}}).parse("t")


def test_a_first_row_is_never_taken_for_a_header_on_a_guess(zone):
    zone.land("S/T/LOAD00000001.csv", "north,red\nsouth,blue\n")
    assert "column_names" in zone.configure("dms").parse("t")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("id,social\n1,078-05-1120\n", "id,ssn\n2,x\n", "t/1.csv: a column is new and ssn is missing"),
        ("ssn,id\nx,1\n", "078-05-1120,2\n", "t/2.csv: a column is new and ssn is missing"),
    ],
)
def test_a_sensitive_column_cannot_come_in_under_another_name(zone, first, second, message):
    zone.land("t/1.csv", first)
    zone.land("t/2.csv", second)
    error = zone.configure("files", sensitive_columns=["t.ssn"]).parse("t")
    assert (message in error, "078" in error) == (True, False)


def test_a_file_that_lost_its_header_is_refused(zone):
    zone.land("t/1.csv", "id,name\n1,a\n")
    zone.land("t/2.csv", "2,b\n3,c\n")
    assert "t/2.csv: it has none of the table's columns" in zone.configure("files").parse("t")


def test_dms_words_do_not_swallow_source_columns(zone):
    zone.land("S/T/20270102-000000000.csv", "Op,id,op,bi_op\nU,1,x,y\n")
    zone.land("S/U/20270102-000000000.csv", "operation,id\nD,1\n")
    assert zone.configure("dms", defaults={"keys": ["id"]}).parse("t") == [("1", "x", "y")]
    assert "the file has no Op column" in zone.parse("u")
