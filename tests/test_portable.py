"""What differs between platforms. The matrix runs these on each Spark, and over Connect."""

from collections import Counter

import pytest

from lakestow import api
from lakestow.jvm import is_connect
from zones import bag, select

pytestmark = [pytest.mark.portable, pytest.mark.long]


def test_tables_that_are_known_only_by_name_live_a_whole_life(zone):
    """As in Unity Catalog: three-part names, managed tables, and no file of theirs under storage.path."""
    table = {
        "keys": ["id"],
        "columns": {"id": "int"},
        "op_column": "op",
        "keep": ["current", "history"],
        "on_bad_rows": "quarantine",
    }
    storage = {"path": "storage", "database": f"spark_catalog.{zone.database}"}
    zone.configure("files", storage=storage, tables={"t": table})
    zone.land("t/2.csv", "op,id,v\nI,1,a\nI,2,b\nI,x,c\nD,3,\n")
    zone.land("plain/1.csv", "v\na\n")
    zone.store()
    zone.land("t/1.csv", "op,id,v\nI,3,late\n")
    zone.land("t/3.csv", "op,id,v,more\nU,1,a2,m\nD,2,,\n")
    zone.land("plain/2.csv", "v\na\n")
    zone.store()
    assert zone.compact()["plain"].files_after == 1
    assert select(zone, "SELECT id, v, more FROM t") == [(1, "a2", "m")]
    assert Counter(select(zone, "SELECT id, v FROM t_history")) == bag((1, "a"), (1, "a2"), (2, "b"), (3, "late"))
    assert select(zone, "SELECT row, (SELECT count(*) FROM plain) FROM t_quarantine") == [(4, 2)]

    zone.store(reload=True, tables=("plain",))
    assert select(zone, "SELECT v FROM plain") == [("a",), ("a",)]
    assert sum(row[1].startswith("stow_log_plain") for row in zone.sql("SHOW TABLES IN {db}")) == 1
    assert list(zone.storage.rglob("*.parquet")) == []
    (zone.storage / "_lakestow/ledger/plain.json").unlink()
    assert zone.run()["plain"].error
    assert zone.sql("SELECT count(*) FROM {db}.plain") == [(2,)]


def test_snapshots_the_live_view_and_compaction_by_path(zone):
    waits = {"keys": ["id"], "apply_when": {"elapsed": "1d"}, "vacuum_retention": "0s"}
    zone.configure(
        "files", tables={"s": {"keys": ["id"], "snapshots": True, "keep": ["history"], "load_settle": "0s"}, "w": waits}
    )
    for number, rows in enumerate(["1,a\n2,b\n3,c\n", "1,a2\n3,c\n"]):
        zone.land(f"s/{number}.csv", f"id,v\n{rows}")
        zone.land(f"w/{number}.csv", f"id,v\n{number},x\n")
        zone.store()
    assert Counter(select(zone, "SELECT id, v FROM s_history WHERE stow_valid_to IS NULL")) == bag(
        ("1", "a2"), ("3", "c")
    )
    assert Counter(select(zone, "SELECT id FROM w_live")) == bag(("0",), ("1",))
    zone.store(apply=True)
    assert zone.compact(tables=("w",))["w"].files_after == 1
    assert (zone.rows("w"), len(list((zone.storage / "w").glob("*.parquet")))) == (bag(("0", "x"), ("1", "x")), 1)


def test_plan_says_what_needs_more_than_connect_has(zone):
    if not is_connect(zone.spark):
        pytest.skip("make test-connect runs this")
    zone.configure_with_catalog("files", tables={"t": {"format": "orc"}}).land("t/1.csv", "id\n1\n")
    assert "The format orc does not work over Spark Connect" in api.plan(zone.project, zone.spark).tables[0].error
