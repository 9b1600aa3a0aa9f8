"""Small inputs reduced from faults that users of other tools reported."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from zones import HEADERS, Zone, bag, parquet

COLUMNS = [("name", "STRING"), ("id", "INT4"), ("v", "STRING")]
KEYS = ("name", "id")

# A change is (operation, id, value, position), and L is a load row. Each case has two runs, then its rows.
CASES = {
    "an insert and its delete at one position": ([("I", 1, "a", 1), ("D", 1, None, 1)], [], {}),
    "three changes at one position": ([("I", 1, "a", 1), ("U", 1, "b", 1), ("U", 1, "c", 1)], [], {1: "c"}),
    "a low position is late, not stale": ([("I", 2, "b", 108)], [("I", 1, "a", 100)], {1: "a", 2: "b"}),
    "two inserts at one position, in two runs": ([("I", 1, "a", 5)], [("I", 2, "b", 5)], {1: "a", 2: "b"}),
    "a load file after its changes": ([("U", 1, "b", 1), ("D", 2, None, 2)], [("L", 1, "a"), ("L", 2, "a"), ("L", 3, "a")], {1: "b", 3: "a"}),
    "an insert after its delete": ([("D", 1, None, 3)], [("I", 1, "a", 1)], {}),
    "an old update after a new one": ([("U", 1, "new", 2)], [("U", 1, "old", 1)], {1: "new"}),
    "a key update": ([("L", 1, "a")], [("B", 1, "a", 1), ("U", 2, "a", 1)], {2: "a"}),
    "a key update cut between runs": ([("L", 1, "a"), ("B", 1, "a", 7)], [("U", 2, "a", 7)], {2: "a"}),
    "a new key twice in one batch": ([], [("I", 1, "a", 1), ("I", 1, "b", 2)], {1: "b"}),
    "part of a tie delivered again": ([("U", 1, "a", 1), ("U", 1, "b", 1)], [("U", 1, "a", 1)], {1: "b"}),
    "a key in two load files": ([("L", 1, "a")], [("L", 1, "b")], {1: "b"}),
    "a null key part": ([("L", None, "a"), ("L", 0, "z")], [("D", None, None, 1)], {0: "z"}),
}  # fmt: skip


@pytest.fixture(scope="module")
def stored(tmp_path_factory, spark):
    zone = Zone(tmp_path_factory.mktemp("cases"), spark).configure("replicate")
    for run in (0, 1):
        events = [(number, name, *e) for number, (name, case) in enumerate(CASES.items()) for e in case[run]]
        loads = [(name, *rest) for _, name, op, *rest in events if op == "L"]
        changes = [(f"{n}{rest[2]:04d}", op, name, *rest[:2]) for n, name, op, *rest in events if op != "L"]
        zone.land_described(f"S.T/LOAD{run}.csv", COLUMNS, loads, KEYS, at=1000)
        zone.land_described(f"S.T__ct/2027010{run + 1}-000000000.csv", HEADERS + COLUMNS, changes, KEYS, at=1000)
        zone.store()
    return list(zone.rows("t").elements())


@pytest.mark.parametrize("case", CASES)
def test_order(stored, case):
    assert bag(*(row[1:] for row in stored if row[0] == case)) == bag(*CASES[case][2].items())


def test_plain_files_through_their_life(zone):
    tables = {
        "customers": {"keys": ["id"]},
        "rates": {"keys": ["id"], "order_by": ["version"], "op_column": "op"},
    }
    zone.configure("files", tables=tables)
    zone.land("customers.csv", "id,v\n1,a\n2,b\n3,c\n")
    zone.land("rates/a.csv", "op,id,version,v\nU,1,10,new\nU,1,9,old\nI,2,1,x\n")
    zone.land("log/1.csv", "v\nsame\nsame\n")
    zone.store()

    zone.land("customers.csv", "id,v\n3,moved up\n1,a\n")
    zone.land("rates/b.csv", "op,id,version,v\nd,2,2,\nu,1,9.5,late\n")
    zone.grow("log/1.csv", "more\n")
    zone.land("later/1.csv", "v\nx\n")
    results = zone.store()
    assert zone.rows("customers") == bag(("1", "a"), ("2", "b"), ("3", "moved up"))
    assert zone.rows("rates") == bag(("1", "10", "new"))
    assert zone.rows("log") == bag(("same",), ("same",), ("more",))
    assert zone.rows("later") == bag(("x",))
    assert (results["rates"].upserted, results["rates"].deleted) == (0, 1)

    # Files that are copied again, or removed by retention, change nothing and start no Spark.
    zone.land("customers.csv", "id,v\n3,moved up\n1,a\n", at=5000)
    (zone.landing / "rates/a.csv").unlink()
    (zone.landing / "later/1.csv").unlink()
    zone.spark = object()
    results = zone.run()
    assert [result.files for result in results.values()] == [0] * 4
    assert [name for name, result in results.items() if result.error] == ["later"]
    assert "landing files that were stored are gone" in results["later"].error


def test_parquet_types_and_a_sensitive_column(zone):
    columns = {
        "id": pa.array([2**64 - 1], pa.uint64()),
        "nanos": pa.array([-1], pa.timestamp("ns")),
        "naive": pa.array([datetime(1, 1, 1, 12, 0, 0, 123456)], pa.timestamp("us")),
        "time": pa.array([45_296_789], pa.time32("ms")),
        "money": pa.array([Decimal("1" * 32 + ".000001")], pa.decimal128(38, 6)),
        "tags": pa.array([["a", None]]),
        "SSN": ["078-05-1120"],
    }
    zone.land("S/T/LOAD00000001.parquet", parquet(columns))
    second = {"id": pa.array([1], pa.uint64()), "SSN": ["219-09-9999"], "BI_SSN": ["457-55-5462"]}
    zone.land("S/T/20270102-000000000.parquet", parquet({"Op": ["U"]} | columns | second))
    result = zone.configure("dms", defaults={"keys": ["id"]}, sensitive_columns=["t.ssn"]).store()["t"]

    values = (
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        datetime(1, 1, 1, 12, 0, 0, 123456, UTC),
        "12:34:56.789000",
        Decimal("1" * 32 + ".000001"),
        ["a", None],
    )
    rows = sorted(tuple(row.values())[:-2] for row in zone.records("t"))
    assert rows == [(1, *values), (2**64 - 1, *values)]
    assert result.trimmed_times == 2
    typo = zone.configure("dms", defaults={"keys": ["id"]}, sensitive_columns=["t.ssn", "t.mony"]).run()["t"]
    assert "did you mean money?" in typo.error
    written = zone.written_bytes()
    assert b"12:34:56.789000" in written
    assert not [secret for secret in (b"078-05-1120", b"219-09-9999", b"457-55-5462") if secret in written]


def test_a_failed_table_keeps_its_rows_and_the_run_after_a_fix_succeeds(zone):
    zone.configure("dms", tables={"amounts": {"keys": ["id"], "columns": {"v": "decimal(12,2)"}}})
    zone.land("S/AMOUNTS/LOAD00000001.csv", "id,v\n1,1.00\n2,1.005\n")
    zone.land("S/KEYLESS/LOAD00000001.csv", 'id,v\n1,"two\nlines"\n2,b\n')
    zone.land("S/KEYLESS/20270102-000000000.csv", "Op,id,v\nI,3,c\nU,2,new\n")
    results = zone.run()
    assert 'LOAD00000001.csv, row 3, column v: "1.005" is not a decimal(12,2)' in results["amounts"].error
    assert not list(zone.storage.glob("amounts/_delta_log/*.json"))
    assert "an update cannot find its row in a table with no keys" in results["keyless"].error
    assert "Set tables.keyless.keys" in results["keyless"].error
    assert zone.rows("keyless") == bag(("1", "two\nlines"), ("2", "b"))

    zone.configure("dms", defaults={"keys": ["id"]}, tables={"amounts": {"columns": {"v": "decimal(12,3)"}}}).store()
    assert zone.rows("amounts") == bag(("1", Decimal("1.000")), ("2", Decimal("1.005")))
    assert zone.rows("keyless") == bag(("1", "two\nlines"), ("2", "new"), ("3", "c"))


def test_what_cannot_be_applied_exactly_is_refused(zone):
    zone.configure("replicate", sensitive_columns=["typo.naem", "secret.v"])
    timed = [("at", "DATETIME")]
    zone.land_described("S.SHORT/LOAD1.csv", COLUMNS, [("a", 1, "x")], KEYS, count=2)
    zone.land_described("S.NONE__ct/1.csv", HEADERS + COLUMNS, [], KEYS, count=2)
    zone.land_described("S.TWICE/LOAD1.csv", COLUMNS, [("a", 1, "x"), ("a", 1, "y")], KEYS)
    zone.land_described("S.OP__ct/1.csv", HEADERS + COLUMNS, [("1", "X", "a", 1, "x")], KEYS)
    zone.land_described("S.NOKEY__ct/1.csv", HEADERS + COLUMNS, [("1", "D", None, None, "x")], KEYS)
    zone.land_described("S.FINE/LOAD1.csv", timed, ["2027-01-02 00:00:00.1234567"], ["at"])
    zone.land_described("S.TYPO/LOAD1.csv", COLUMNS, [("a", 1, "x")], KEYS)
    zone.land_described("S.SECRET__ct/1.csv", HEADERS + COLUMNS, [("1", "I", "a", "078-05-1120", "x")], KEYS)
    expected = {
        "short": "S.SHORT/LOAD1.csv: the file has 1 rows, but its .dfm says 2",
        "none": "the file has 0 rows, but its .dfm says 2",
        "twice": "row 2: the row has the key of row 1 but other values",
        "op": 'row 1, column header__change_oper: "X" is not an operation',
        "nokey": "replica identity",
        "fine": "column at: the key has digits past the microsecond",
        "typo": "did you mean name?",
        "secret": "row 1, column id: the value is not an int",
    }
    errors = {name: result.error or "" for name, result in zone.run().items()}
    assert {name: error for name, error in errors.items() if expected[name] not in error} == {}
    assert not list(zone.storage.rglob("_delta_log/*.json"))


def test_a_table_can_be_registered_and_do_without_deletion_vectors(zone):
    tables = {"vectors": {}, "plain": {"deletion_vectors": False}}
    zone.configure("files", storage={"path": "storage", "database": "lake"}, defaults={"keys": ["id"]}, tables=tables)
    for name in tables:
        zone.land(f"{name}/1.csv", "id\n1\n")
    zone.store()
    assert [
        "deletionVectors" in (DeltaTable(zone.storage / name).protocol().reader_features or []) for name in tables
    ] == [True, False]
    assert [row.id for row in zone.spark.table("lake.plain").collect()] == ["1"]


def test_a_before_image_with_no_sequence_finds_its_update_across_lines(zone):
    zone.configure("replicate", defaults={"keys": ["id"]})
    header, start = "header__change_oper,id,v\n", 'I,1,"a\nb"\nB,1,"a\nb"\n'
    objects = [{"header__change_oper": op, "id": key, "v": "a\nb"} for op, key in ("I1", "B1", "U2")]
    files = {
        "lines.csv": f'{header}{start}U,2,"a\nb"\n',
        "blank.csv": f'{header}I,1,x\nB,1,x\n\nU,2,"a\nb"\n',
        "grows.csv": header + start,
        "spaced.json": "".join(json.dumps(each) + "\n\n" for each in objects),
        "indented.json": "".join(json.dumps(each, indent=1) + "\n" for each in objects),
    }
    for name, text in files.items():
        zone.land("S.{}__ct/20270102-000000000.{}".format(*name.split(".")), text)
    zone.store()
    zone.grow("S.grows__ct/20270102-000000000.csv", 'U,2,"a\nb"\n')
    zone.store()
    assert [zone.rows(name.partition(".")[0]) for name in files] == [bag(("2", "a\nb"))] * len(files)
