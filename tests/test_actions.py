"""Table actions, adoption and the statements that `plan` shows."""

import re
import shutil

import pytest

from hive_reader import hive
from lakestow.config.layout import SERDES
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.preview import preview
from lakestow.jobs.query import query
from lakestow.state.ledger import Ledger
from lakestow.storage.catalog import CatalogName
from zones import BIN, Zone, bag, command

TYPED = {"columns": {"c1": "int"}, "keys": ["c1"]}
LOAD = "c1,c2\n1,new\n2,new\n"


def land(zone, names, text=LOAD, file="LOAD00000001.csv"):
    for name in names:
        zone.land(f"S/{name}/{file}", text)


def planned(zone, **options):
    return {table.name: table for table in preview(zone.project, StoreOptions(**options), zone.spark).tables}


def rows(zone, name):
    return sorted(map(tuple, query(zone.project, f"SELECT c1, c2 FROM {name}", zone.spark).rows))


def theirs(zone, name, kind="STORED AS ORC", columns="c1 int, c2 string"):
    """Someone else's table, with two rows."""
    zone.sql(f"CREATE TABLE {{db}}.{name} ({columns}) {kind}")
    zone.sql("SET hive.exec.dynamic.partition.mode=nonstrict")
    zone.sql(f"INSERT INTO {{db}}.{name} (c1, c2) VALUES (1, 'old'), (9, 'old')")


def test_plan_shows_the_statements_and_writes_nothing(zone):
    tables = {
        "t1": {"format": "textfile", "text": {"field_delimiter": "\\054"}, "location": "managed"},
        "t2": {"format": "avro", "serde": SERDES["columnar"], "location": "managed"},
        "t3": {"format": "rcfile", "location": "/apps/hive/t3"},
        "skewed": {"format": "orc", "skewed_by": {"columns": ["c1"], "values": [1, 5]}},
        "often": {"partition": {"length": "5min"}},
    }
    zone.configure_with_catalog("dms", defaults={"columns": {"c1": "int"}}, tables=tables)
    land(zone, tables)
    shown = planned(zone)

    def bare(name):
        [statement] = shown[name].statements
        return re.sub(rf"`{zone.database}`\.|`|EXTERNAL |, `stow_\w+` \w+| TBLPROPERTIES .*", "", statement)

    assert (
        bare("t1")
        == r"CREATE TABLE t1 (c1 int, c2 string) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\054' LINES TERMINATED BY '\n' STORED AS TEXTFILE"
    )
    assert (
        bare("t2")
        == "CREATE TABLE t2 (c1 int, c2 string) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe' STORED AS AVRO"
    )
    assert bare("t3") == "CREATE TABLE t3 (c1 int, c2 string) STORED AS RCFILE LOCATION '/apps/hive/t3'"
    assert "cannot be read back" in shown["t2"].warnings[0]
    assert "SKEWED BY (c1) ON ('1', '5')" in bare("skewed") and "Spark cannot issue" in shown["skewed"].warnings[0]
    assert "105,120 partitions a year" in shown["often"].warnings[0]
    assert (shown["t1"].files, shown["t1"].bytes, shown["t1"].action) == (1, len(LOAD), "append")
    assert not zone.storage.exists() and not zone.spark.catalog.databaseExists(zone.database)


def test_someone_elses_table_is_kept_adopted_or_given_up(zone):
    tables = {
        "kept": {},
        "adopted": {"adopt": True},
        "replaced": {"table_action": "replace"},
        "unready": {"table_action": "replace"},
    }
    zone.configure_with_catalog("dms", defaults=TYPED | {"format": "orc"}, tables=tables)
    for name in tables:
        theirs(zone, name)
    land(zone, tables)
    land(zone, ["unready"], "c1,c2\n1,a\nx,b\n")
    results = zone.run()
    assert "Set adopt: true" in results["kept"].error and "is not an int" in results["unready"].error
    assert zone.rows("kept") == zone.rows("unready") == bag((1, "old"), (9, "old"))
    assert zone.rows("adopted") == bag((1, "new"), (2, "new"), (9, "old"))
    assert zone.rows("replaced") == bag((1, "new"), (2, "new"))


@pytest.mark.long
@pytest.mark.parametrize("format_name", ["delta", "textfile", "parquet"])
def test_each_action_on_each_kind_of_table(zone, format_name):
    kind = "USING delta" if format_name == "delta" else f"STORED AS {format_name}"
    new, both = [(1, "new"), (2, "new")], [(1, "new"), (2, "new"), (9, "old")]
    by_c2 = {"partition": {"by": ["c2"]}}
    cases = {
        "adopt": ({"adopt": True}, both),
        "adopt_keyless": ({"adopt": True, "keys": [], **by_c2}, [(1, "new"), (1, "old"), (2, "new"), (9, "old")]),
        "adopt_parted": ({"adopt": True, **by_c2}, both),
        "create": ({"table_action": "create"}, "The create statement failed"),
        "create_regardless": ({"table_action": "create", "abort_on_create_failure": False}, both),
        "replace": ({"table_action": "replace"}, new),
        "truncate": ({"table_action": "truncate"}, new),
        "truncate_parted": ({"table_action": "truncate", **by_c2}, new),
        "bad_truncate": (
            {"table_action": "truncate", "truncate_statement": "TRUNCATE nonsense"},
            "The truncate statement failed",
        ),
        "narrow": ({"adopt": True, "columns": {"c1": "bigint"}}, "its column c1 is int, but the rows have bigint"),
        "unparted": ({"adopt": True}, "it is partitioned by c2, but the settings ask for nothing"),
    }
    made = {
        "given": {"create_statement": f"CREATE TABLE given (C2 string, C1 bigint) {kind}"},
        "managed": {"location": "managed"},
    }
    zone.configure_with_catalog(
        "dms", defaults=TYPED | {"format": format_name}, tables={name: case[0] for name, case in cases.items()} | made
    )
    for name, (settings, _) in cases.items():
        parted = " PARTITIONED BY (c2)" * ("partition" in settings or name == "unparted")
        theirs(zone, name, f"{kind}{parted} LOCATION '{zone.folder}/theirs/{name}'")
    land(zone, [*cases, *made])
    results, good = zone.run(), dict.fromkeys(made, new)
    for name, (_, expected) in cases.items():
        if isinstance(expected, str):
            assert expected in (results[name].error or ""), name
            assert sorted(zone.sql(f"SELECT * FROM {{db}}.{name}")) == [(1, "old"), (9, "old")], name
        else:
            good[name] = expected
    assert {name: results[name].error or rows(zone, name) for name in good} == good
    assert "Going on" in results["create_regardless"].notes[0]

    land(zone, good, "Op,c1,c2,c3\nI,3,old,x\n", "20270102-000000000.csv")
    zone.store(tables=tuple(good))
    for name, expected in good.items():
        assert sorted(zone.sql(f"SELECT c1, c2 FROM {{db}}.{name}")) == sorted([*expected, (3, "old")]), name
    zone.sql("ALTER TABLE {db}.replace SET TBLPROPERTIES ('mark' = 'x')")
    again = ("replace", "truncate", "truncate_parted", "managed")
    zone.store(tables=again, reload=True)
    assert {name: sorted(zone.sql(f"SELECT c1, c2 FROM {{db}}.{name}")) for name in again} == {
        name: [*new, (3, "old")] for name in again
    }
    assert "mark" not in dict(zone.sql("SHOW TBLPROPERTIES {db}.replace"))


@pytest.mark.long
def test_an_action_runs_once_wherever_the_run_dies(zone, monkeypatch):
    """The table that is named for a number dies at that write of its ledger: first in its load, then in a reload."""
    names = [f"t{number}" for number in range(2, 9)]
    statements = {
        name: {"create_statement": f"CREATE TABLE {name} (c1 int, c2 string) STORED AS ORC"} for name in names
    }
    zone.configure_with_catalog(
        "dms", defaults={"columns": {"c1": "int"}, "format": "orc", "table_action": "replace"}, tables=statements
    )
    for name in names:
        theirs(zone, name)
    land(zone, names)
    ran, run, save = [], CatalogName.run, Ledger.save
    monkeypatch.setattr(
        CatalogName,
        "run",
        lambda self, statement: (ran.append((self.name, statement.split()[0])), run(self, statement)),
    )
    for reload in (False, True):
        saves = []

        def dying(self, path, saves=saves):
            saves.append(name := path.rpartition("/")[2].removesuffix(".json"))
            if saves.count(name) == int(name[1:]) - reload:  # noqa: B023
                raise SystemError
            save(self, path)

        monkeypatch.setattr(Ledger, "save", dying)
        assert {result.state for result in zone.run(reload=reload).values()} == {"Error"}
        monkeypatch.setattr(Ledger, "save", save)
        untouched = [name for name in names if name not in dict(ran)]
        zone.store()
        for name in names:
            assert zone.rows(name) == bag((1, "new"), (2, "new")), name
            assert [word for table, word in ran if table == name] in (
                ["DROP", "CREATE"],
                *[[]] * (reload and name in untouched),
            ), name
        ran.clear()


@pytest.mark.long
def test_deltas_first_write_makes_the_table_that_plan_shows(zone):
    zone.configure("dms", tables={"t": TYPED | {"partition": {"by": ["c2"]}}})
    land(zone, ["t"], "c1,c2,odd name\n1,a,b\n")
    [statement] = planned(zone)["t"].statements
    zone.sql(statement.replace("/storage/t`", "/by_hand`"))
    zone.store()
    for question in ("DESCRIBE", "SHOW TBLPROPERTIES"):
        assert zone.sql(f"{question} delta.`{zone.storage}/t`") == zone.sql(f"{question} delta.`{zone.folder}/by_hand`")


@pytest.mark.long
def test_a_table_that_hive_made_with_a_skew_keeps_it(dry_zone):
    """Through the command and its embedded metastore, which Hive and lakestow take turns to open."""
    zone = dry_zone.configure_with_catalog(
        "dms",
        state={"path": "state"},
        tables={"t": TYPED | {"format": "textfile", "adopt": True, "skewed_by": {"columns": "c2", "values": ["new"]}}},
    )
    land(zone, ["t"])

    def lakestow(*arguments):
        return command(BIN / "lakestow", *arguments, cwd=zone.folder)

    assert "Spark cannot issue SKEWED BY" in lakestow("store").stderr
    statement = re.search(r"CREATE .*(?=;)", lakestow("plan").stdout)[0]
    with hive(zone.folder / "state/metastore", zone.folder) as session:
        session.run(f"CREATE DATABASE IF NOT EXISTS {zone.database}")
        session.run(statement)
    land(zone, ["t"], 'Op,c1,c2\nU,1,"two\nlines"\n', "20270102-000000000.csv")
    assert (done := lakestow("store")).returncode == 0, done.stderr
    with hive(zone.folder / "state/metastore", zone.folder) as session:
        assert sorted(session.run(f"SELECT c1, length(c2) FROM {zone.database}.t")) == [["1", "9"], ["2", "3"]]
        assert "skewedColNames:[c2]" in str(session.run(f"DESCRIBE EXTENDED {zone.database}.t"))


@pytest.mark.long
def test_what_is_not_lakestows_is_left_alone(zone):
    names = ["clash", "misfit", "swapped", "holed", "unlisted", "noted"]
    zone.configure("dms", defaults=TYPED, include_tables=["clash"])
    land(zone, names)
    zone.store()
    by_c2 = {"partition": {"by": ["c2"]}}
    tables = {
        "misfit": {"table_action": "truncate", **by_c2},
        "holed": by_c2,
        "unlisted": by_c2,
        "noted": {"format": "delta"},
    }
    zone.configure_with_catalog("dms", defaults=TYPED | {"format": "orc"}, tables=tables)
    for name in ("clash", "misfit"):
        theirs(zone, name)
    assert "it is partitioned by nothing" in planned(zone)["misfit"].error
    results = zone.run(rebuild=True)
    assert "cannot take its name" in results["clash"].error and "does not fit" in results["misfit"].error

    zone.sql("DROP TABLE {db}.swapped")
    theirs(zone, "swapped", f"STORED AS ORC LOCATION '{zone.folder}/theirs'")
    shutil.rmtree(next((zone.storage / "holed").glob("v*")))
    zone.sql("ALTER TABLE {db}.unlisted DROP PARTITION (stow_by_c2 = 'new')")
    (zone.storage / "noted/NOTES.md").write_text("mine")
    zone.configure_with_catalog("dms", defaults=TYPED | {"format": "orc"}, tables=tables | {"noted": {}})
    results = zone.run(rebuild=True, tables=tuple(names[2:]))
    assert (
        "no longer the table that lakestow stored" in results["swapped"].error and "is gone" in results["holed"].error
    )
    assert zone.rows("unlisted") == zone.rows("noted") == bag((1, "new"), (2, "new"))
    assert (zone.storage / "noted/NOTES.md").exists() and not [*(zone.storage / "noted").glob("part-*")]
    for name in ("clash", "misfit", "swapped"):
        assert sorted(zone.sql(f"SELECT * FROM {{db}}.{name}")) == [(1, "old"), (9, "old")], name

    copy = Zone(shutil.copytree(zone.folder, zone.folder.with_name("copy")), zone.spark)
    assert "moved or copied" in copy.run(tables=("noted",), reload=True)["noted"].error


@pytest.mark.long
def test_replace_of_a_delta_table_with_no_catalog(zone):
    zone.sql(f"CREATE TABLE delta.`{zone.folder}/theirs` USING delta TBLPROPERTIES ('mark' = 'x') AS SELECT 1 AS other")
    zone.configure("dms", tables={"t": TYPED | {"table_action": "replace", "location": "theirs"}})
    land(zone, ["t"])
    zone.store()
    assert rows(zone, "t") == [(1, "new"), (2, "new")]
    assert "mark" not in dict(zone.sql(f"SHOW TBLPROPERTIES delta.`{zone.folder}/theirs`"))
