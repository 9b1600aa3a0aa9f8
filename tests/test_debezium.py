"""Debezium: the captured streams against the databases' own rows, and synthetic events for the rest."""

import base64
import json
import random
import re
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from lakestow.landing.encodings import decode
from lakestow.sql import literal
from zones import SAMPLES, Zone, bag, needs_samples, parquet

CAPTURED = [
    (folder, table)
    for folder, tables in {
        "captured/postgres": ["customers", "order_lines", "documents", "stock_counts"],
        "captured/mysql": ["accounts", "ledger_entries", "cart_items"],
        "captured-traps/postgres": ["open_at_snapshot", "toast_key_update"],
    }.items()
    for table in tables
]
TIMES = {
    "packed_at": "epoch_micros",
    "booked_at": "epoch_micros",
    "added": "epoch_millis",
    "slot": "time_micros",
    "cutoff": "time_micros",
}
TYPES = {
    "date": "date",
    "bytea": "binary",
    "blob": "binary",
    "integer": "int",
    "int": "int",
    "bigint": "bigint",
    "smallint": "smallint",
}


def settings_for(folder, table, schema):
    """What a user would write, from the source's own table definition."""
    described = json.loads((SAMPLES / "debezium" / folder / "tables.json").read_text())[table]
    columns, encodings = (
        {},
        {name: "unsigned" for name, kind in described["columns"].items() if kind == "bigint unsigned"},
    )
    for name, kind in described["columns"].items() if schema == "no-schema" else ():
        if name in TIMES:
            encodings[name] = TIMES[name]
        elif kind.startswith(("numeric(", "decimal(")):
            columns[name], encodings[name] = kind, "base64"
        elif kind.startswith("timestamp") or kind in TYPES:
            columns[name] = TYPES.get(kind, "timestamp")
    path = SAMPLES / "debezium" / folder / schema / described["topic"]
    return {"landing": {"path": str(path)}, "keys": described["key"], "columns": columns, "encodings": encodings}


def as_selected(value, expected):
    if isinstance(value, str) and isinstance(expected, str) and re.fullmatch(r"-?\d+\.\d+|\{\".*", expected):
        # The files themselves drop a numeric's trailing zeros, and the spaces in MySQL's JSON.
        return (
            expected if json.loads(value, parse_float=Decimal) == json.loads(expected, parse_float=Decimal) else value
        )
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z" * str(expected).endswith("Z")
    if isinstance(value, Decimal):
        return int(value) if isinstance(expected, int) else f"{value:f}"
    return value.hex() if isinstance(value, bytes) else value.isoformat() if isinstance(value, date) else value


@pytest.fixture(scope="module")
def captured(tmp_path_factory, spark):
    tables = {
        f"{table}_{schema[:2]}": settings_for(folder, table, schema)
        for folder, table in CAPTURED
        for schema in ("with-schema", "no-schema")
    }
    zone = Zone(tmp_path_factory.mktemp("captured"), spark).configure("debezium", tables=tables)
    return zone, zone.run()


@needs_samples
@pytest.mark.parametrize("schema", ["wi", "no"])
@pytest.mark.parametrize(("folder", "table"), CAPTURED)
def test_captured_streams_give_the_databases_rows(captured, folder, table, schema):
    zone, results = captured
    assert results[f"{table}_{schema}"].error is None
    keys = settings_for(folder, table, "with-schema")["keys"]
    lines = (SAMPLES / "debezium" / folder / f"expected/{table}.jsonl").read_text().split("\n")
    expected = {tuple(row[key] for key in keys): row for row in map(json.loads, filter(None, lines))}
    stored = zone.records(f"{table}_{schema}")
    assert len(stored) == len(expected)
    for row in stored:
        wanted = expected[tuple(row[key] for key in keys)]
        assert {
            name: as_selected(value, wanted.get(name)) for name, value in row.items() if not name.startswith("stow_")
        } == wanted


@needs_samples
def test_other_projects_samples(zone):
    folder = SAMPLES / "debezium"
    streams = {f"flink{number}": path for number, path in enumerate(sorted(folder.glob("flink-*/*schema-*")))}
    for name, path in {
        **streams,
        "identity": next(folder.glob("*/*replica-identity*")),
        "orders": next(folder.glob("memiiso*/*")),
    }.items():
        zone.land(f"{name}/{path.name}", path.read_bytes())
    zone.land("types/1.txt", next(folder.glob("paimon*/*")).read_text().partition("*/")[2])
    results = zone.configure("debezium", defaults={"keys": ["id"]}, tables={"types": {"keys": ["_id"]}}).run()

    assert "replica identity" in results.pop("identity").error
    assert [result.error for result in results.values()] == [None] * 6
    for name in streams:
        rows = {row["id"]: row for row in zone.records(name)}
        assert (sorted(rows), rows[106]["description"], rows[110]["weight"]) == (
            list(range(101, 111)),
            "18oz carpenter hammer",
            0.5,
        )
    assert zone.rows("orders") == bag((10003, date(2016, 2, 19), 1002, 2, 106))
    (row,) = zone.records("types")
    assert (row["_date"], row["_datetime6"]) == (
        date(2023, 3, 23),
        datetime(2023, 3, 23, 14, 30, 5, 123456, UTC),
    )
    assert (Decimal(row["_fixed"]), row["_time"], row["_varbin"]) == (
        Decimal("123456789876543212345678987654321.11"),
        "10:13:23.000000",
        b"more bytes",
    )


def event(op, row, at=1000, /, **source):
    return {
        "before": row if op == "d" else None,
        "after": None if op == "d" else row,
        "source": source,
        "op": op,
        "ts_ms": at,
    }


def lines(*events):
    return "".join(json.dumps(each) + "\n" for each in events)


def test_each_connectors_order_and_each_wrapping(zone):
    def newer_first(key, newer, older):
        return [event("u", {"id": key, "v": "new"}, **newer), event("u", {"id": key, "v": "old"}, **older)]

    events = [
        *newer_first(1, {"lsn": 100, "ts_ms": 2}, {"lsn": 99, "ts_ms": 1}),
        *newer_first(2, {"file": "bin.1000000", "pos": 4, "row": 0}, {"file": "bin.999999", "pos": 900, "row": 0}),
        *newer_first(
            3,
            {"commit_lsn": "27:0a", "change_lsn": "27:01", "event_serial_no": 1},
            {"commit_lsn": "27:0a", "change_lsn": None},
        ),
        *newer_first(4, {"commit_scn": "1000", "scn": "5"}, {"commit_scn": "999", "scn": "8"}),
        event("x", {"id": 9, "v": "bad"}, lsn=1),
        None,
        {"op": "m", "source": {"lsn": 5}, "message": {"prefix": "p"}},
        {"key": {"id": 5}, "value": event("c", {"id": 5, "v": "new"}, lsn=7), "offset": 1},
        {"key": {"id": 6}, "value": event("c", {"id": 6, "v": "old"}, lsn=7), "offset": 2},
        {"key": {"id": 6}, "value": event("d", None, lsn=8), "offset": 3},
        {"key": {"id": 6}, "value": None, "offset": 4},
        {"id": 7, "v": "new", "__op": "u", "__lsn": 12, "__deleted": "false"},
        {"id": 7, "v": None, "__lsn": 11, "__deleted": "true"},
        {"id": 8, "v": "old", "__op": "c", "__lsn": 11},
        {"id": 8, "v": None, "__lsn": 12, "__deleted": "true"},
    ]
    zone.land("db.public.t-0-0.gz", lines(*events))
    zone.land("topics/db/partition=0/db+0+0000000000.json", lines({"ddl": "CREATE TABLE t"}))
    assert list(zone.configure("debezium", defaults={"keys": ["id"], "on_bad_rows": "quarantine"}).store()) == ["t"]
    assert [row["reason"] for row in zone.records("t_quarantine")] == ['"x" is not an operation']
    assert zone.rows("t") == bag(*((key, "new") for key in (1, 2, 3, 4, 5, 7)))


def test_placeholders_across_runs_and_a_second_snapshot(zone):
    zone.configure("debezium", defaults={"keys": ["id"]})
    name, unchanged = "topics/d.s.t/partition=0/d.s.t+0+{:010d}.json".format, "__debezium_unavailable_value"
    rows = [{"id": key, "doc": "X"} for key in (1, 2, 3)]
    zone.land(
        name(0),
        lines(
            *(event("r", row, lsn=10, snapshot="first" if row["id"] == 1 else "true") for row in rows),
            event("d", {"id": 3}, lsn=11),
        ),
    )
    zone.store()
    changes = [
        event("c", {"id": 4, "doc": unchanged}, lsn=11),
        event("u", {"id": 1, "doc": unchanged}, lsn=12),
        event("u", {"id": 2, "doc": "Y"}, lsn=13),
    ]
    zone.land(name(4), lines(*changes))
    zone.store()
    assert zone.rows("t") == (before := bag((1, "X"), (2, "Y"), (4, "X")))

    again = [
        event("r", {"id": 1, "doc": "X"}, 5000, lsn=90, snapshot="true"),
        event("r", {"id": 2, "doc": "Z"}, 5001, lsn=90, snapshot="last"),
    ]
    zone.land(name(7), lines(*again, event("u", {"id": 1, "doc": "open at the snapshot"}, 5002, lsn=80)))
    assert "A reload is arriving" in zone.store()["t"].notes[0]
    assert zone.rows("t") == before
    zone.configure("debezium", defaults={"keys": ["id"], "load_settle": "0s"})
    assert "lacks 1 of the table's rows" in zone.run()["t"].error
    assert zone.rows("t") == before
    zone.store(answer="whole")
    assert zone.rows("t") == bag((1, "open at the snapshot"), (2, "Z"))


@pytest.mark.parametrize(
    ("value", "settings", "message"),
    [
        (19439, {}, "the number may stand for a date or a time"),
        (1679581805123, {"columns": {"v": "timestamp"}}, "Set tables.t.encodings.v to epoch_millis"),
        ("1234", {"columns": {"v": "decimal(9,2)"}}, "the decimal may be base64"),
        ("BfXhAA==", {"columns": {"v": "decimal"}, "encodings": {"v": "base64"}}, "its scale is unknown"),
    ],
)
def test_what_is_ambiguous_without_a_schema_is_refused(zone, value, settings, message):
    zone.land("t/1.json", lines(event("c", {"id": 1, "v": value}, lsn=1)))
    assert message in zone.configure("debezium", defaults={"keys": ["id"], **settings}).parse("t")


def test_decimals_of_any_length(spark):
    rng = random.Random(3)
    numbers = [
        (100000000, 0),
        (156, 2),
        (0, 0),
        (0, 2),
        (-1, 3),
        (-(2**63), 1),
        (2**63, 0),
        (-(2**71), 0),
        (-(10**30), 4),
        (12, -2),
    ]
    numbers += [(rng.choice((-1, 1)) * rng.getrandbits(rng.randrange(1, 250)), rng.randrange(45)) for _ in range(150)]

    def encoded(number, scale):
        data = number.to_bytes((number if number >= 0 else ~number).bit_length() // 8 + 1, "big", signed=True)
        return literal(json.dumps({"scale": scale, "value": base64.b64encode(data).decode()}))

    value, _ = decode("v", "string", "variable_decimal", None)
    rows = spark.sql(
        f"SELECT {value} FROM VALUES {', '.join(f'({encoded(*each)})' for each in numbers)} t(v)"
    ).collect()
    assert Counter(row[0] for row in rows) == Counter(f"{Decimal(f'{number}e{-scale}'):f}" for number, scale in numbers)


def test_a_sensitive_column_that_is_renamed_within_a_batch_is_noticed(zone):
    zone.land("t/1.json", lines(event("c", {"id": 1, "ssn": "x"}, lsn=1), event("c", {"id": 2, "tax_no": "y"}, lsn=2)))
    assert "may be that one under another name" in zone.configure("debezium", sensitive_columns=["t.ssn"]).parse("t")


def test_arrays_and_a_sink_that_writes_parquet(zone):
    days = {"type": "array", "items": {"type": "int32", "name": "io.debezium.time.Date"}, "field": "days"}
    row = {"type": "struct", "field": "after", "fields": [{"type": "int32", "field": "id"}, days]}
    schema = {"type": "struct", "fields": [row, {"type": "string", "field": "op"}]}
    zone.land("t/1.json", lines({"schema": schema, "payload": event("c", {"id": 1, "days": [1, None]}, lsn=1)}))
    zone.land("u/1.parquet", parquet({"op": ["c"], "after": [{"id": 1, "v": 'say "1"'}], "source": [{"lsn": 5}]}))
    assert zone.configure("debezium").parse("t") == [(1, [date(1970, 1, 2), None])]
    assert zone.parse("u") == [(1, 'say "1"')]


def test_a_minus_sign_is_no_digit(zone):
    zone.configure("debezium", defaults={"keys": ["id"]})
    zone.land("db.s.t/1.json", lines(event("c", {"id": 1, "n": -999}, lsn=1)))
    assert zone.parse("t") == [(1, -999)]
