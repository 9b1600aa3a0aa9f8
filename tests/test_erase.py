"""erase leaves no byte of a key, and nothing brings it back."""

import hashlib
import hmac
import json
import shutil

import pyarrow.parquet
import pytest

from lakestow import api
from lakestow.cli.proving import keys_given, keys_in_file
from test_land import configure as configure_source
from zones import bag, select, tree

LOAD = "id,v,n\nGONE-1,SECRET-a,1\nkept-2,b,2\nkept-3,c,3\n"


def erase(zone, key="GONE-1", table="t", **options):
    return api.erase(zone.project, table, [{"id": key}], zone.spark, **options)


def holds(zone, *words):
    written = zone.written_bytes() + "".join(map(str, zone.storage.rglob("*"))).encode()
    return [word for word in words if word.encode() in written]


def test_a_key_is_erased_and_stays_so_until_that_is_undone(zone):
    zone.configure("dms", defaults={"keys": ["id"]})
    zone.land("S/t/LOAD00000001.csv", LOAD)
    zone.land("S/t/20270102-000000000.csv", "Op,id,v,n\nU,GONE-1,SECRET-b,1\n")
    zone.land("S/t/20270102-000000001.csv", "Op,id,v,n\nD,kept-3,,\n")
    zone.store()
    before = tree(zone.folder)
    shown = api.erase(zone.project, "t", [{"id": "GONE-1"}, {"id": "typo"}], zone.spark)
    assert (shown.keys, shown.unmatched) == (2, 1)
    assert (shown.done, shown.rows, tree(zone.folder)) == (False, {"t": 1, "the change log": 1}, before)
    assert shown.landing_files == ["S/t/20270102-000000000.csv", "S/t/LOAD00000001.csv"]
    assert holds(zone, "GONE", "SECRET") == ["GONE", "SECRET"]

    assert erase(zone, yes=True).done
    assert (zone.rows("t"), holds(zone, "GONE", "SECRET")) == (bag(("kept-2", "b", "2")), [])
    listed = zone.storage / "_lakestow/erased/t.json"
    secret = bytes.fromhex(json.loads(listed.with_suffix(".secret").read_text())["secret"])
    assert json.loads(listed.read_text())["hashes"] == [
        hmac.new(secret, b"GONE-1".hex().upper().encode(), hashlib.sha256).hexdigest()[:32]
    ]

    # The last of these moves a row onto the erased key.
    zone.land(
        "S/t/20270102-000000002.csv",
        "Op,id,v,n,BI_id\nI,GONE-1,SECRET-c,1,\nI,kept-4,d,4,\nU,GONE-1,SECRET-d,2,kept-2\n",
    )
    listed.rename(zone.folder / "lost")
    assert "erased keys" in zone.run()["t"].error
    (zone.folder / "lost").rename(listed)
    zone.store()
    assert (zone.rows("t"), holds(zone, "GONE", "SECRET")) == (bag(("kept-4", "d", "4")), [])


@pytest.mark.long
@pytest.mark.parametrize(
    "stored", [{"partition": {"by": ["v"]}}, {"format": "textfile", "partition": {"by": ["v"]}}], ids=["delta", "hive"]
)
def test_every_kept_table_the_quarantine_and_the_logs_are_purged(zone, stored):
    settings = {"keys": ["id"], "keep": ["current", "history", "changes"], "columns": {"n": "int"}} | stored
    zone.configure_with_catalog("dms", tables={"t": settings})
    zone.land("S/t/LOAD00000001.csv", LOAD)
    zone.land(
        "S/t/20270102-000000000.csv",
        "Op,id,v,n\nU,GONE-1,SECRET-b,1\nU,GONE-1,x,SECRET-n\nU,GONE-1,SECRET-short\nU,kept-2,b,other\n",
    )
    assert "SECRET" in zone.run()["t"].error
    zone.configure_with_catalog("dms", tables={"t": settings | {"on_bad_rows": "quarantine"}}).store()
    assert erase(zone, yes=True).rows == {"t": 1, "t_history": 2, "t_changes": 2, "the change log": 2}
    assert holds(zone, "GONE", "SECRET") == []
    assert select(zone, "SELECT row, record IS NULL FROM t_quarantine ORDER BY row") == [(4, True), (5, False)]
    assert api.verify(zone.project, zone.spark).ok

    zone.store(reload=True)
    assert (zone.rows("t"), holds(zone, "GONE", "SECRET")) == (bag(("kept-2", "b", 2), ("kept-3", "c", 3)), [])
    erase(zone, yes=True, undo=True)
    zone.store(reload=True)
    assert ("GONE-1", "SECRET-b", 1) in zone.rows("t")


@pytest.mark.long
def test_a_column_that_becomes_sensitive_is_purged_with_no_landing_files(zone):
    tables = {"t": {"keys": ["id"], "keep": ["current", "history"]}}
    zone.configure("dms", tables=tables).land("S/t/LOAD00000001.csv", LOAD)
    zone.store()
    shutil.rmtree(zone.landing / "S")
    zone.land("S/t/20270102-000000000.csv", "Op,id,v,n\nU,kept-2,SECRET-b,5\n")
    zone.configure("dms", {"files_expire": True}, tables=tables, sensitive_columns=["t.v"]).store()
    assert (zone.rows("t"), holds(zone, "SECRET")) == (bag(("GONE-1", "1"), ("kept-2", "5"), ("kept-3", "3")), [])
    assert zone.rows("t_history").total() == 4


@pytest.mark.long
def test_the_copies_that_land_wrote_are_purged_and_later_ones_leave_the_key_out(zone, postgresql):
    source = postgresql.make(
        "forget", "CREATE TABLE t (id numeric(5,2) PRIMARY KEY, v text); INSERT INTO t VALUES (1.5, 'SECRET'), (2, 'b')"
    )
    configure_source(zone, source).store(lands=True)

    def landed():
        return [
            row["v"] for path in zone.landing.rglob("part-*") for row in pyarrow.parquet.read_table(path).to_pylist()
        ]

    with pytest.raises(api.LakestowError, match=r"In key 1, id is not a decimal\(5,2\)"):
        erase(zone, "1.555", yes=True)
    assert erase(zone, "1.5", yes=True).landing_files == []
    assert (landed(), zone.store()["t"].files) == (["b"], 0)
    zone.store(lands=True)
    assert (landed(), holds(zone, "SECRET"), api.verify(zone.project, zone.spark, source=True).ok) == (["b"], [], True)


@pytest.mark.long
def test_encoded_keys_failures_control_tables_dropped_columns_and_new_names_hide_nothing(zone):
    coded = {"keys": ["id"], "encodings": {"id": "epoch_days"}, "columns": {"n": "int"}, "on_bad_rows": "quarantine"}
    tables = {"coded": coded, "t": {"keys": ["id"], "columns": {"n": "int"}}, "dropped": {}}
    zone.configure("dms", tables=tables, control_tables={"format": "delta"})
    zone.land("S/coded/LOAD00000001.csv", "id,v,n\n19000,SECRET-coded,x\n19001,b,1\n")
    zone.land("S/t/LOAD00000001.csv", LOAD)
    zone.land("S/t/20270102-000000000.csv", "Op,id,v,n\nU,GONE-1,a,SECRET-bad\n")
    zone.land("S/dropped/LOAD00000001.csv", "id,ssn\n1,SECRET-ssn\n")
    assert not api.store(zone.project, zone.spark).ok
    assert api.verify(zone.project, zone.spark, tables="t").ok
    zone.configure("dms", tables=tables | {"dropped": {"drop": ["ssn"]}}).store(tables=("dropped",))
    erase(zone, "2022-01-08", "coded", yes=True)
    erase(zone, yes=True)
    zone.configure(
        "dms",
        tables=tables | {"dropped": {"drop": ["ssn"]}},
        control_tables={"format": "delta"},
        sensitive_columns=["dropped.ssn"],
    )
    assert api.store(zone.project, zone.spark).ok
    assert holds(zone, "SECRET", "GONE") == []
    zone.configure("dms", tables={"renamed": {"source_table": "S.t"}})
    assert "were erased from the table t" in zone.run(tables=("renamed",))["renamed"].error


def test_keys_are_read_as_users_write_them(tmp_path):
    assert keys_given(["id=a,b=c", "ID="], ["id"]) == [{"id": "a,b=c"}, {"id": ""}]
    assert keys_given(["a=1,2,b=3", "b=4", "a=5"], ["a", "b"]) == [{"a": "1,2", "b": "3"}, {"b": "4", "a": "5"}]
    path = tmp_path / "keys.csv"
    path.write_bytes(b'\xef\xbb\xbfnote,B, a\r\nx,"1,2",3\r\n\r\n,,\r\n')
    assert keys_in_file(str(path), ["a", "b"]) == [{"a": "3", "b": "1,2"}]
    for content, message in [
        (b"42\n43\n", "must name the key's columns"),
        ("id\n1".encode("utf-16"), "not CSV in UTF-8"),
        (b"id\n1,2\n", "row 2"),
        (b"n;id\nx; 1\n", "row 2: the key has spaces"),
    ]:
        path.write_bytes(content)
        with pytest.raises(api.SettingsError, match=message):
            keys_in_file(str(path), ["id"])


@pytest.mark.slow
def test_what_was_computed_from_a_column_goes_when_it_becomes_sensitive(zone):
    table = {"keys": ["id"], "keep": ["current", "history"]}
    zone.configure("dms", tables={"t": table | {"computed": {"w": "concat('MADE-', lower(v))"}}})
    zone.land("S/t/LOAD00000001.csv", LOAD)
    zone.store()
    assert holds(zone, "MADE-secret") == ["MADE-secret"]
    zone.configure("dms", {"files_expire": True}, tables={"t": table}, sensitive_columns=["t.v"])
    shutil.rmtree(zone.landing / "S")
    zone.store()
    rows = bag(("GONE-1", "1"), ("kept-2", "2"), ("kept-3", "3"))
    assert (zone.rows("t"), zone.rows("t_history"), holds(zone, "SECRET", "MADE-")) == (rows, rows, [])


def test_an_error_that_quotes_a_column_goes_though_the_column_was_never_stored(zone):
    zone.configure("dms", tables={"t": {"keys": ["id"], "columns": {"v": "int"}}}).land("S/t/LOAD00000001.csv", LOAD)
    assert "SECRET" in zone.run()["t"].error
    assert holds(zone, "SECRET") == ["SECRET"]
    zone.configure("dms", tables={"t": {"keys": ["id"]}}, sensitive_columns=["t.v"]).store()
    assert (zone.rows("t").total(), holds(zone, "SECRET")) == (3, [])


@pytest.mark.slow
def test_a_purge_first_learns_what_format_1_computed(zone):
    def configure(computed, sensitive):
        return zone.configure(
            "files", tables={"t": {"keys": ["id"], "computed": computed}}, sensitive_columns=sensitive
        )

    zone.land("t/1.csv", "id,v,ssn\n1,plain,abcdef\n")
    configure({"v": "upper(ssn)"}, []).store()
    ledger = zone.storage / "_lakestow/ledger/t.json"
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"format": 1, "computed_from": {}}))
    assert b"ABCDEF" in zone.written_bytes()

    assert "back as it was" in configure({}, ["t.ssn"]).run()["t"].error
    assert "computed.v is made from" in configure({"v": "upper(ssn)"}, ["t.ssn"]).run()["t"].error
    configure({}, ["t.ssn"]).store()
    assert zone.rows("t") == bag(("1", "plain"))
    assert b"ABCDEF" not in zone.written_bytes()
