"""History and change tables."""

import calendar
import json

import pytest

from lakestow.errors import LakestowError
from lakestow.jobs.query import query
from lakestow.state.ledger import Ledger
from streams import ALL, RUNS, STORED, Source, check_against_the_model, configure, land_replicate
from zones import bag, select

pytestmark = pytest.mark.slow

DAY = calendar.timegm((2026, 1, 2, 0, 0, 0))
HOURS = f"(unix_seconds(stow_valid_from) - {DAY}) / 3600, (unix_seconds(stow_valid_to) - {DAY}) / 3600"


def run_the_model(zone, stored, tables):
    configure(zone, "replicate", stored, tables={name: settings for name, (_, settings) in tables.items()})
    for run in range(RUNS):
        for name, (source, _) in tables.items():
            land_replicate(zone, name, source, run)
        zone.store()
        for name, (source, settings) in tables.items():
            if run == RUNS - 1 or not source.partial:  # see test_model
                check_against_the_model(zone, name, source, settings)


@pytest.mark.parametrize(
    "stored",
    [pytest.param(settings, id=name, marks=[pytest.mark.long] * bool(settings)) for name, settings in STORED.items()],
)
def test_history_and_changes_match_the_model(zone, stored):
    run_the_model(
        zone,
        stored,
        {
            "late": (Source(11), {"keep": ALL}),
            "ordered": (Source(12, in_order=True, key_updates=True), {"keep": ALL[1:]}),
        },
    )


@pytest.mark.long
def test_key_updates_partial_updates_and_the_view_match_the_model(zone):
    partial = {"key_updates": True, "partial": True}
    tables = {
        "moved": (Source(13, key_updates=True), {"keep": ALL}),
        "partial": (Source(14, **partial), {"keep": ["history"], "partial_updates": True}),
        "viewed": (Source(15), {"keep": ["changes"]}),
        "viewed_partial": (Source(16, **partial), {"keep": ["changes"], "partial_updates": True}),
    }
    run_the_model(zone, {}, tables)


def land_changes(zone, name, hour, *rows):
    zone.land(f"S/{name}/20260102-{hour:02d}0000000.csv", "Op,id,v,seen\n" + "".join(f"{row}\n" for row in rows))


def versions(zone, name):
    return select(zone, f"SELECT id, v, {HOURS} FROM {name}_history ORDER BY id, stow_position")


EVER = -DAY / 3600


@pytest.mark.long
@pytest.mark.parametrize("format_name", ["delta", "textfile"])
def test_a_reload_closes_only_what_it_changes(zone, format_name):
    """`asked` is published by --reload, which starts from a new log."""
    tables = {
        "settled": {"keep": ALL, "load_settle": "0s"},
        "asked": {"keep": ALL},
        "viewed": {"keep": ["changes"], "load_settle": "0s"},
    }
    zone.configure_with_catalog(
        "dms", defaults={"keys": ["id"], "reload_overlap": "0s", "format": format_name}, tables=tables
    )
    for name in tables:
        zone.land(f"S/{name}/LOAD00000001.csv", "id,v,seen\n1,same,\n2,old,\n3,goes,\n4,a,\n", at=DAY - 3600)
        land_changes(zone, name, 1, "U,4,b,", "I,6,x,")
        land_changes(zone, name, 6, "U,4,d,")  # stored before the reload, which began earlier, is noticed
    zone.store()
    for name in tables:
        zone.land(f"S/{name}/LOAD00000001.csv", "id,v,seen\n1,same,\n2,new,\n4,b,\n5,comes,\n6,x,\n", at=DAY + 5 * 3600)
    zone.store(tables=("asked",), reload=True)
    zone.store()
    for name in tables:
        land_changes(zone, name, 2, "U,2,late,")  # from before the reload
        land_changes(zone, name, 7, "I,3,back,")
    zone.store()

    history = [
        ("1", "same", EVER, None),
        ("2", "old", EVER, 2),
        ("2", "late", 2, 5),
        ("2", "new", 5, None),
        ("3", "goes", EVER, 5),
        ("3", "back", 7, None),
        ("4", "a", EVER, 1),
        ("4", "b", 1, 6),
        ("4", "d", 6, None),
        ("5", "comes", 5, None),
        ("6", "x", 1, None),
    ]
    assert versions(zone, "settled") == history
    assert versions(zone, "asked") == [history[0], ("2", "old", EVER, 5), *history[3:]]
    for name in tables:
        assert sorted(zone.sql(f"SELECT id, v FROM {{db}}.{name}")) == [row[:2] for row in history if row[3] is None], (
            name
        )
        assert select(zone, f"SELECT stow_op FROM {name}_changes WHERE id = 3 ORDER BY stow_position") == [
            ("L",),
            ("D",),
            ("I",),
        ], name


def test_truncates_ignored_columns_and_times_that_disagree(zone):
    def event(lsn, hour, op, *row):
        values = dict(zip(("id", "v", "seen"), row, strict=True)) if row else None
        return (
            json.dumps({"op": op, "after": values, "source": {"lsn": lsn, "ts_ms": (DAY + hour * 3600) * 1000}}) + "\n"
        )

    zone.configure("debezium", tables={"t": {"keys": ["id"], "keep": ALL[1:], "history_ignore": ["seen"]}})
    zone.land(
        "topics/t/t+0+0.json",
        event(1, 1, "c", 1, "a", "x")
        + event(3, 3, "u", 1, "a", "y")
        + event(4, 1, "c", 2, "a", "x")
        + event(5, 0, "u", 2, "b", "x"),
    )
    zone.store()
    assert select(zone, f"SELECT id, v, seen, {HOURS} FROM t_history ORDER BY stow_position") == [
        (1, "a", "y", 1, None),
        (2, "a", "x", 1, 1),
        (2, "b", "x", 1, None),
    ]
    zone.land(
        "topics/t/t+0+9.json", event(2, 2, "u", 1, "late", "x") + event(6, 6, "t") + event(7, 7, "c", 2, "b", "x")
    )
    zone.store()
    assert versions(zone, "t") == [
        (1, "a", 1, 2),
        (1, "late", 2, 3),
        (1, "a", 3, 6),
        (2, "a", 1, 1),
        (2, "b", 1, 6),
        (2, "b", 7, None),
    ]
    assert select(zone, "SELECT id, stow_op FROM t_changes ORDER BY stow_position, id") == [
        (1, "I"),
        (1, "U"),
        (1, "U"),
        (2, "I"),
        (2, "U"),
        (1, "D"),
        (2, "D"),
        (2, "I"),
    ]
    for hour, rows in [(2, [[1, "late"], [2, "b"]]), (6, [])]:
        assert query(zone.project, "SELECT id, v FROM t ORDER BY id", zone.spark, as_of=DAY + hour * 3600).rows == rows


@pytest.mark.long
def test_history_turned_on_later_starts_from_the_current_rows(zone):
    zone.configure("dms", tables={"t": {"keys": ["id"]}})
    zone.land("S/t/LOAD00000001.csv", "id,v,seen\n1,a,\n2,a,\n")
    land_changes(zone, "t", 1, "U,1,b,")
    land_changes(zone, "t", 3, "D,3,,")
    zone.store()
    with pytest.raises(LakestowError, match="needs the history of t"):
        query(zone.project, "SELECT * FROM t", zone.spark, as_of=DAY)
    zone.configure("dms", tables={"t": {"keys": ["id"], "keep": ALL[:2]}})
    assert "t_history starts from the current rows" in zone.store()["t"].notes[0]
    land_changes(zone, "t", 2, "I,3,late,")
    land_changes(zone, "t", 4, "U,1,c,")
    zone.store()
    assert versions(zone, "t") == [
        ("1", "b", EVER, 4),
        ("1", "c", 4, None),
        ("2", "a", EVER, None),
        ("3", "late", 2, 3),
    ]
    with pytest.raises(LakestowError, match="whole only from 2026-01-02T03:00"):
        query(zone.project, "SELECT * FROM t", zone.spark, as_of=DAY)


@pytest.mark.long
def test_snapshots_and_tables_with_no_keys(zone):
    zone.configure(
        "files",
        defaults={"snapshots": True, "load_settle": "0s"},
        tables={"keyed": {"keys": ["id"], "keep": ["history"]}, "keyless": {"keep": ALL}},
    )
    for hour, text in [(1, "1,a\n2,a\n3,a\n"), (2, "1,a\n2,b\n"), (3, "1,a\n2,b\n3,a\n")]:
        for name in ("keyed", "keyless"):
            zone.land(f"{name}/{hour}.csv", f"id,v\n{text}", at=DAY + hour * 3600)
        zone.store()
    expected = [
        ("1", "a", EVER, None),
        ("2", "a", EVER, 2),
        ("2", "b", 2, None),
        ("3", "a", EVER, 2),
        ("3", "a", 3, None),
    ]
    assert versions(zone, "keyed") == expected
    assert sorted(query(zone.project, "SELECT id, v FROM keyless", zone.spark, as_of=DAY + 2 * 3600).rows) == [
        ["1", "a"],
        ["2", "b"],
    ]
    zone.store(reload=True)
    assert versions(zone, "keyed") == expected


@pytest.mark.long
def test_hive_reads_the_view_over_changes(zone, in_hive):
    zone.configure_with_catalog("dms", tables={"t": {"keys": ["id"], "keep": ["changes"], "format": "orc"}})
    zone.land("S/t/LOAD00000001.csv", "id,v,seen\n1,a,\n2,a,\n")
    land_changes(zone, "t", 1, "U,1,b,", "D,2,,")
    zone.store()
    zone.land("S/t/20260103-000000000.csv", "Op,id,v,seen,more\nI,3,c,,m\n")
    zone.store()
    assert "partition_name=20260103T000000_20260104T000000" in dict.fromkeys(
        row[0] for row in zone.sql("SHOW PARTITIONS {db}.t_changes")
    )
    with in_hive() as hive:
        assert sorted(hive.run(f"SELECT id, v, `more` FROM {zone.database}.t")) == [["1", "b", "NULL"], ["3", "c", "m"]]


@pytest.mark.long
def test_a_death_at_each_step_leaves_all_three_tables_right(zone, monkeypatch):
    names = [f"t{number}" for number in range(2, 9)]
    zone.configure("dms", defaults={"keys": ["id"], "keep": ALL})
    for name in names:
        land_changes(zone, name, 1, "I,1,a,", "I,2,a,")
    zone.store()
    saves, save = [], Ledger.save

    def dying(self, path):
        saves.append(name := path.rpartition("/")[2].removesuffix(".json"))
        if saves.count(name) == int(name[1:]):
            raise SystemError
        save(self, path)

    for name in names:
        land_changes(zone, name, 2, "U,1,b,", "U,1,c,", "D,2,,")
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "save", dying)
        assert {result.state for result in zone.run().values()} == {"Error"}
    zone.store()
    for name in names:
        assert zone.rows(name) == bag(("1", "c", None))
        assert versions(zone, name) == [("1", "a", 1, 2), ("1", "b", 2, 2), ("1", "c", 2, None), ("2", "a", 1, 2)], name
        assert sorted(row["stow_op"] for row in zone.records(f"{name}_changes")) == list("DIIUU"), name


def test_a_source_table_cannot_share_the_name_of_a_history(dry_zone):
    dry_zone.configure("files", tables={"t": {"keep": ALL}})
    for name in ("t", "t_history"):
        dry_zone.land(f"{name}/1.csv", "id\n1\n")
    assert [name for name, result in dry_zone.run().items() if "would share a name" in result.error] == [
        "t",
        "t_history",
    ]


@pytest.mark.long
def test_settings_that_change_midway_and_reloads_without_keys(zone):
    keyed = {"keys": ["id"]}
    first = {
        "keyless": {"keep": ALL},
        "renamed": keyed | {"keep": ["history"]},
        "ghost": keyed,
        "secret": keyed,
        "ignoring": keyed | {"keep": ["history"]},
    }

    def configure(tables, **more):
        zone.configure_with_catalog(
            "dms", defaults={"load_settle": "0s", "reload_overlap": "0s"}, tables=first | tables, **more
        )

    configure({})
    for name in first:
        zone.land(
            f"S/{name}/LOAD00000001.csv", "id,v,seen\n1,a,SECRET\n" if name == "secret" else "id,v,seen\n1,a,\n", at=DAY
        )
    land_changes(zone, "keyless", 6, "I,2,after,")
    land_changes(zone, "renamed", 1, "U,1,b,")
    land_changes(zone, "ghost", 3, "D,3,,")
    land_changes(zone, "ignoring", 4, "U,1,a,y")
    zone.store()
    for name in ("keyless", "renamed"):
        zone.land(f"S/{name}/LOAD00000001.csv", "id,v,seen\n1,b,\n", at=DAY + 5 * 3600)
    zone.store()
    assert versions(zone, "keyless") == [("1", "a", EVER, 5), ("1", "b", 5, None), ("2", "after", 6, None)]
    assert select(zone, "SELECT v FROM keyless_changes ORDER BY stow_position") == [("a",), ("b",), ("after",)]

    changed = {
        "renamed": first["renamed"] | {"rename": {"id": "no", "v": "val"}},
        "ghost": keyed | {"keep": ["changes"]},
        "secret": keyed | {"keep": ALL},
    }
    configure(
        changed | {"ignoring": first["ignoring"] | {"history_ignore": ["seen"]}}, sensitive_columns=["secret.seen"]
    )
    land_changes(zone, "ghost", 2, "I,3,ghost,")
    land_changes(zone, "ignoring", 3, "U,1,a,x")
    zone.store()
    assert select(zone, f"SELECT no, val, {HOURS} FROM renamed_history ORDER BY stow_position") == [
        ("1", "a", EVER, 1),
        ("1", "b", 1, None),
    ]
    assert zone.sql("SELECT id FROM {db}.ghost") == [("1",)]
    assert select(zone, f"SELECT seen, {HOURS} FROM ignoring_history ORDER BY stow_position") == [
        ("x", EVER, 4),
        ("y", 4, None),
    ]
    assert (zone.rows("secret"), b"SECRET" in zone.written_bytes()) == ({("1", "a"): 1}, False)
