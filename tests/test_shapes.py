"""Schema changes, mappings, the DDL history, growing files and bad rows."""

import json
from decimal import Decimal

from lakestow.changes.ddl import DdlEvent
from lakestow.config.models import TableSettings
from lakestow.landing.columns import names_of
from lakestow.landing.source import LandingTable, SourceTable
from zones import HEADERS, bag, csv_line

ID = ("id", "INT4")


def test_columns_are_added_widened_and_dropped(zone):
    zone.configure("replicate")
    wide = [(f"c{number}", "STRING") for number in range(33)]
    zone.land_described(
        "S.T/LOAD1.csv", [ID, ("n", "NUMERIC", 17, 0), ("gone", "STRING")], [(1, 5, "x"), (2, 6, "y")], ["id"]
    )
    zone.land_described("S.WIDE/LOAD1.csv", [*wide, ("my key", "INT4")], [(*"x" * 33, 1)], ["my key"])
    zone.store()
    zone.land_described(
        "S.T__ct/1.csv", [*HEADERS, ("ID", "INT8"), ("n", "NUMERIC", 17, 2)], [("1", "U", 2, 6.25)], ["ID"]
    )
    odd = [("select", "STRING"), ("Größe (cm), `a`.b", "INT4")]
    zone.land_described("S.T__ct/2.csv", [*HEADERS, *odd, ID], [("2", "I", "s", 7, 3)], ["id"])
    zone.land_described("S.WIDE__ct/1.csv", [*HEADERS, ("my key", "INT8"), wide[0]], [("1", "U", 1, "y")], ["my key"])
    zone.store()

    def rows(table):  # delta-rs cannot follow column mapping
        frame = zone.spark.read.format("delta").load(str(zone.storage / table)).drop("stow_position", "stow_changed_at")
        return frame.dtypes, bag(*map(tuple, frame.collect()))

    columns = [
        ("id", "bigint"),
        ("n", "decimal(19,2)"),
        ("gone", "string"),
        ("select", "string"),
        ("Größe (cm), `a`.b", "int"),
    ]
    assert rows("t") == (
        columns,
        bag((1, 5, "x", None, None), (2, Decimal("6.25"), None, None, None), (3, None, None, "s", 7)),
    )
    assert rows("wide")[1] == bag(("y", *[None] * 32, 1))

    zone.land_described("S.T__ct/3.csv", [*HEADERS, ID, ("n", "STRING")], [("3", "U", 1, "five")], ["id"])
    error = zone.run()["t"].error
    assert "The table has (id bigint, n decimal(19,2), gone string" in error
    assert "the file has (id int, n string)" in error


def test_mappings_see_whole_rows(zone):
    table = {
        "keys": ["no"],
        "rename": {"id": "no", "state": "status"},
        "drop": ["price", "junk"],
        "columns": {"price": "decimal(5,2)", "quantity": "int", "junk": "int"},
        "computed": {"total": "int(price * quantity * quantity / quantity)"},
        "where": "status != 'void'",
        "partial_updates": True,
    }
    zone.configure("dms", tables={"t": table, "broken": {"computed": {"x": "missing + 1"}}})
    header = "id,state,price,quantity,junk\n"
    zone.land("S/T/LOAD00000001.csv", header + "1,open,1.50,2,x\n2,open,1.00,1,x\n3,void,2.00,3,x\n")
    zone.land("S/BROKEN/LOAD00000001.csv", "id\n1\n")
    assert "The setting computed.x cannot be used" in zone.run()["broken"].error
    zone.land("S/T/20270102-000000000.csv", "Op," + header + "U,1,,1,0,\n")
    assert "computed.total or where fails on a row: Division by zero" in zone.run(tables=("t",))["t"].error
    zone.land("S/T/20270102-000000000.csv", "Op," + header + "U,1,,,4,\nU,2,void,,,\nU,3,open,,,\n")
    zone.store(tables=("t",))
    assert list(zone.records("t")[0])[:4] == ["no", "status", "quantity", "total"]
    assert zone.rows("t") == bag(("1", "open", 4, 6), ("3", "open", 3, 6))


def test_truncates_and_renames_come_from_the_ddl_history(zone):
    zone.configure("replicate", landing={"change_suffix": "_chg", "header_prefix": "h_"}, defaults={"keys": ["id"]})

    def ddl(number, table, kind, details):
        line = csv_line(
            ["server", "task", "S", table, f"{number:035d}", "2027-01-02 08:00:00", 2, kind, json.dumps(details)]
        )
        zone.land(f"attrep_ddl_history/20270102-0{number}0000000.csv", line + "\n")

    zone.land("S.T/LOAD1.csv", "id,a\n1,load\n")
    zone.land("S.T_chg/1.csv", "h_change_seq,h_change_oper,id,a\n1,I,2,before\n4,I,3,after\n")
    zone.store()
    ddl(3, "T", "TRUNCATE_TABLE", {})
    ddl(5, "T", "ALTER_TABLE", {"columns": {"a": {"columnNewName": "b", "action": "RENAME"}}})
    ddl(6, "T", "ALTER_TABLE", {"tableNewName": "U"})
    zone.land("S.T_chg/2.csv", "h_change_seq,h_change_oper,id,a\n2,I,4,late and truncated\n")
    zone.land("S.U_chg/3.csv", "h_change_seq,h_change_oper,id,b\n7,I,5,renamed\n")
    assert list(zone.store()) == ["t"]
    assert {row["id"]: row["b"] for row in zone.records("t")} == {"3": "after", "5": "renamed"}
    assert "a" not in zone.records("t")[0]


def test_a_growing_hive_file_gives_each_whole_row_once(zone):
    zone.configure("replicate", defaults={"column_names": ["id", "v"]})
    name = "sales.db/t__ct/partition_name=20270102T000000_20270102T080000/000000_0"
    zone.land(name, "\ufeff" + "1\x01I\x01\\N\x011\x01a\n2\x01I\x01\\N\x012\x01ha")
    zone.store()
    assert zone.rows("t") == bag(("1", "a"))
    zone.grow(name, "lf\n3\x01I\x01\\N\x013\x01\\N\n4")
    zone.store()
    assert zone.rows("t") == bag(("1", "a"), ("2", "half"), ("3", None))


def test_a_last_line_that_was_stored_and_then_grew_is_put_right(zone):
    zone.configure("files").land("t/1.csv", "v\nhal")
    zone.store()
    zone.grow("t/1.csv", "f\n")
    zone.store()
    assert zone.rows("t") == bag(("half",))


def test_bad_rows_go_to_quarantine_without_sensitive_values(zone):
    settings = {"keys": ["id"], "columns": {"id": "int"}, "on_bad_rows": "quarantine"}
    zone.configure("dms", defaults=settings, sensitive_columns=["t.ssn"])
    zone.land("S/T/LOAD00000001.csv", "id,v,ssn\n1,a,078-05-1120\nx,b,219-09-9999\n")
    zone.land("S/T/20270102-000000000.csv", "Op,id,v,ssn\nU,1,457-55-5462\nI,3,c,\n")
    assert zone.store()["t"].quarantined == 2
    assert zone.rows("t") == bag((1, "a"), (3, "c"))
    assert zone.rows("t_quarantine") == bag(
        ("S/T/LOAD00000001.csv", 3, "id", "the value is not an int", '{"stow_op":"L","v":"b"}'),
        ("S/T/20270102-000000000.csv", 2, None, "the row has 3 fields, but the header has 4", None),
    )
    assert zone.store()["t"].quarantined_in_all == 2

    zone.land("S/T/20270102-000000001.csv", "Op,id,v,tax_no\nU,1,a,123-45-6789\n")
    assert "it may be that one under another name" in zone.run()["t"].error
    zone.land("S/T/20270102-000000001.csv", 'Op,id,v,ssn\nU,1,"open,\nI,4,d,\n')
    assert "quote that is not closed" in zone.run()["t"].error
    assert not [
        s for s in (b"078-05-1120", b"219-09-9999", b"457-55-5462", b"123-45-6789") if s in zone.written_bytes()
    ]


def test_a_column_that_becomes_sensitive_leaves_the_quarantine(zone):
    zone.configure("dms", defaults={"keys": ["id"], "on_bad_rows": "quarantine"})
    zone.land("S/T/LOAD00000001.csv", "id,ssn\n1,x\n2,078-05-1120,y\n", at=1000)
    zone.store()
    assert b"078-05-1120" in zone.written_bytes()
    zone.configure("dms", defaults={"keys": ["id"], "on_bad_rows": "quarantine"}, sensitive_columns=["t.ssn"]).store()
    assert (zone.rows("t"), b"078-05-1120" in zone.written_bytes()) == (bag(("1",)), False)
    zone.land("S/T/LOAD00000001.csv", "id,ssn\n1,x\n2,y\n", at=2000)
    assert "the load had rows in quarantine" in zone.run()["t"].error


def test_a_name_that_is_freed_by_a_rename_may_be_taken_by_another_column():
    events = [
        DdlEvent(str(n), "s", "t", "ALTER_TABLE", None, "", (pair,))
        for n, pair in enumerate([("a", "old"), ("b", "a")])
    ]
    table = LandingTable("t", SourceTable("s", "t", ddl=events), TableSettings())
    for present in (["a", "b"], ["old", "b"], ["old", "a"]):
        assert [names_of(name, table, present)[-1] for name in present] == ["old", "a"]
