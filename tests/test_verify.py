"""verify says Same for what is right, however it came about, and names what is wrong."""

import shutil

import pytest

from lakestow import api
from streams import ALL, RUNS, Source, configure, land_replicate
from test_land import configure as configure_source
from zones import tree


def verdicts(zone, **options):
    return {table.name: table for table in api.verify(zone.project, zone.spark, **options).tables}


def found(verdict):
    assert not verdict.error
    return {(each.table, each.kind): (each.count, each.samples, *each.columns) for each in verdict.findings}


def test_what_others_do_to_a_table_is_found_and_pending_files_are_not(zone):
    settings = {"keys": ["id"], "columns": {"id": "int", "n": "int"}, "on_bad_rows": "quarantine"}
    zone.configure("dms", tables={"t": settings})
    zone.land("S/t/LOAD00000001.csv", 'id,v,n\n1,"a\nb",1\n2,b,2\n3,c,3\n4,d,4\n5,e,5\n9,bad,x\n')
    zone.land("S/t/20270102-000000000.csv", "Op,id,v,n\nU,2,b2,2\nD,3,,\n")
    zone.store()
    zone.land("S/t/20270102-000000001.csv", "Op,id,v,n\nD,1,,\n")
    before = tree(zone.folder)
    right = verdicts(zone)["t"]
    assert (right.state, right.rows, tree(zone.folder)) == ("Same", 4, before)

    table = f"delta.`{zone.storage}/t`"
    zone.sql(
        f"MERGE INTO {table} t USING (SELECT id FROM range(1, 3)) s ON t.id = s.id WHEN MATCHED AND s.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = NULL"
    )
    zone.sql(f"INSERT INTO {table} VALUES (3, 'c', 3, '0', NULL), (4, 'd', 4, '0', NULL)")
    (zone.storage / "t/extra.parquet").write_bytes(b"")
    assert found(verdicts(zone)["t"]) == {
        ("t", "missing"): (1, ['{"id":1}']),
        ("t", "different"): (1, ['{"id":2}'], "n"),
        ("t", "extra"): (1, ['{"id":3}']),
        ("t", "duplicate"): (1, ['{"id":4}']),
        ("t", "file added"): (1, [f"{zone.storage}/t/extra.parquet"]),
    }


@pytest.mark.long
def test_random_streams_verify_in_every_kept_table_also_once_files_are_gone(zone):
    sources = {"whole": Source(1), "partial": Source(3, key_updates=True, partial=True)}
    configure(zone, "replicate", {}, tables={"whole": {"keep": ALL}, "partial": {"partial_updates": True}})
    for run in range(RUNS):
        for table, source in sources.items():
            land_replicate(zone, table, source, run)
        zone.store() if run else None
    assert {name: (each.state, each.rows, each.error) for name, each in verdicts(zone).items()} == {
        name: ("Same", source.expected().total(), None) for name, source in sources.items()
    }
    loads, changes = [*zone.landing.glob("*/LOAD00000001*")], [*zone.landing.glob("*/20270102-0[278]*")]
    assert loads and changes
    for path in loads + changes:
        path.unlink()
    for name, each in verdicts(zone).items():
        assert (each.state, each.rows + each.unchecked, "are gone" in each.notes[0]) == (
            "Partly checked",
            sources[name].expected().total(),
            True,
        )

    history = f"delta.`{zone.storage}/whole_history`"
    zone.sql(
        f"UPDATE {history} SET stow_valid_to = TIMESTAMP'2999-01-01' WHERE stream = 1000 AND stow_valid_to IS NOT NULL"
    )
    assert list(found(verdicts(zone, tables="whole")["whole"])) == [("whole_history", "overlapping")]


@pytest.mark.long
def test_hive_folders_keyless_tables_snapshots_mappings_and_waiting_changes(zone):
    tables = {
        "hive": {"format": "textfile", "partition": {"by": ["v"]}},
        "snap": {"keys": ["id"], "snapshots": True, "load_settle": "0s"},
        "mapped": {"keys": ["id"], "where": "v != 'b'", "computed": {"up": "upper(v)", "at": "current_timestamp()"}},
        "waits": {"keys": ["id"], "apply_when": {"elapsed": "1d"}},
    }
    zone.configure_with_catalog("files", tables=tables)
    for number, rows in enumerate(["1,a\n2,a\n3,c\n", "1,a\n2,b\n"]):
        for table in tables:
            zone.land(f"{table}/{number}.csv", f"id,v\n{rows}")
        zone.store()
    assert {name: (each.state, each.rows, each.error) for name, each in verdicts(zone).items()} == {
        "hive": ("Same", 5, None), "snap": ("Same", 2, None), "mapped": ("Same", 2, None), "waits": ("Same", 1, None),
    }  # fmt: skip
    part = next((zone.storage / "hive").glob("*/*=c/part-*"))
    shutil.copy(part, part.with_name("copy"))
    next(path for path in (zone.storage / "snap").glob("part-*")).unlink()
    wrong = verdicts(zone, tables="hive,snap")
    assert found(wrong["hive"]) == {
        ("hive", "file added"): (1, [str(part.with_name("copy"))]),
        ("hive", "extra"): (1, ['{"id":"3","v":"c"}']),
    }
    assert list(found(wrong["snap"])) == [("snap", "file removed")]


@pytest.mark.slow
def test_the_source_database_is_compared_with(zone, postgresql):
    source = postgresql.make(
        "proof",
        "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, n numeric(5,2)); INSERT INTO t VALUES (1, now(), 1.5), (2, NULL, 2)",
    )
    configure_source(zone, source, tables={"t": {"rename": {"n": "amount"}}}).store(lands=True)
    assert (verdicts(zone)["t"].rows, verdicts(zone, source=True)["t"].rows) == (2, 2)
    postgresql.run("UPDATE proof.t SET n = 1.51 WHERE id = 1")
    assert found(verdicts(zone, source=True)["t"]) == {("t", "different"): (1, ['{"id":1}'], "amount")}
