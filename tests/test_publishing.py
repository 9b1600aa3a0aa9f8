"""A Hive write that dies is rolled forward or cleared away, and a reader never sees half a partition."""

import threading
from collections import Counter, defaultdict

import pytest

from faults import Killer
from lakestow import api
from zones import bag

LOAD = "id,p,v\n1,a,x\n2,b,x\n3,c,x\n"
KINDS = {
    # Settings, a change file, and the rows after it.
    "moves": (
        {"keys": ["id"]},
        "Op,id,p,v,w\nU,1,b,y,n\nD,3,,,\nI,4,d,y,n\n",
        [("1", "b", "y", "n"), ("2", "b", "x", None), ("4", "d", "y", "n")],
    ),
    "appends": (
        {},
        "Op,id,p,v\nI,4,a,y\nI,5,b,y\nI,6,d,y\n",
        [("1", "a", "x"), ("2", "b", "x"), ("3", "c", "x"), ("4", "a", "y"), ("5", "b", "y"), ("6", "d", "y")],
    ),
}


def check_tidy(zone, name, files):
    assert [table for _, table, _ in zone.sql("SHOW TABLES IN {db}") if "staging" in table] == []
    assert len([*(zone.storage / name).rglob("part-*")]) == files


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_kill_at_each_step_of_a_publish(zone, monkeypatch, kind):
    settings, changes, expected = KINDS[kind]
    zone.configure_with_catalog(
        "dms", defaults=settings | {"format": "parquet", "partition": {"by": ["p"]}, "grace_period": "0s"}
    )
    for step in range(1, 40):
        name = f"t{step}"
        zone.land(f"S/{name}/LOAD00000001.csv", LOAD)
        zone.store()
        zone.land(f"S/{name}/20270102-000000000.csv", changes)
        with monkeypatch.context() as patch:
            died = Killer(patch, name).run(zone, step)
        zone.store()
        assert zone.rows(name) == bag(*expected), step
        check_tidy(zone, name, 2 if kind == "moves" else 6)
        if not died:
            break
    assert 8 < step < 39


@pytest.mark.long
@pytest.mark.parametrize("location", [{}, {"location": "managed"}])
def test_a_rebuild_that_is_killed_again_and_again_gets_through(zone, monkeypatch, location):
    """Each run gets a step further than the last did, in its own work or in rolling the last one's forward."""
    zone.configure_with_catalog("dms", defaults={"format": "orc", "grace_period": "0s"} | location).land(
        "S/t/LOAD00000001.csv", LOAD
    )
    zone.store()
    zone.configure_with_catalog(
        "dms", defaults={"format": "parquet", "partition": {"by": ["p"]}, "grace_period": "0s"} | location
    )
    killer = Killer(monkeypatch, "t")
    deaths = next(step for step in range(1, 30) if not killer.run(zone, step, rebuild=True))
    assert deaths > 3
    assert zone.rows("t") == bag(("1", "a", "x"), ("2", "b", "x"), ("3", "c", "x"))


@pytest.mark.long
@pytest.mark.parametrize("format_name", ["parquet", "textfile"])
def test_a_looping_reader_sees_each_partition_whole(zone, format_name):
    zone.configure_with_catalog(
        "files", tables={"t": {"format": format_name, "keys": ["id"], "partition": {"by": ["p"]}}}
    )

    def store(version):
        zone.land(f"t/{version}.csv", "id,p,v\n" + "".join(f"{key},p{key % 6},{version}\n" for key in range(600)))
        zone.store()

    store(0)
    seen, done, session = [], threading.Event(), zone.spark.newSession()

    def read():
        while not done.is_set():
            session.catalog.refreshTable(f"{zone.database}.t")
            seen.append(
                session.sql(f"SELECT p, v, count(DISTINCT id), count(*) FROM {zone.database}.t GROUP BY p, v").collect()
            )

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for version in (1, 2, 3):
            store(version)
        assert reader.is_alive()
    finally:
        done.set()
        reader.join()
    versions = defaultdict(set)
    for rows in seen:
        assert Counter((p, keys, count) for p, _, keys, count in rows) == bag(*((f"p{n}", 100, 100) for n in range(6)))
        versions[rows[0].p].add(rows[0].v)
    assert len(set().union(*versions.values())) >= 3


@pytest.mark.slow
def test_files_that_others_changed_stop_a_rewrite_until_a_reload(zone):
    text = {"format": "textfile", "partition": {"by": ["p"]}}
    tables = {name: text | {"keys": ["id"]} for name in ("removed", "replaced", "copied")}
    zone.configure_with_catalog("files", tables=tables | {"added": text})
    for name in (*tables, "added"):
        zone.land(f"{name}/1.csv", "id,p,v\n1,a,x\n2,a,x\n")
    zone.store()
    part = {name: next((zone.storage / name).glob("*/*=a/part-*")) for name in (*tables, "added")}
    part["removed"].unlink()
    part["added"].with_name("part-more").write_bytes(part["added"].read_bytes())
    part["replaced"].write_text(part["replaced"].read_text().replace("x", "z"))
    part["replaced"].with_name(f".{part['replaced'].name}.crc").unlink(missing_ok=True)
    part["copied"].write_bytes(part["copied"].read_bytes())  # as a backup that is restored is

    (compacted,) = api.compact(zone.project, zone.spark, tables="added").tables
    assert "Someone else added the file" in compacted.error
    for name in part:
        zone.land(f"{name}/2.csv", "id,p,v\n3,a,y\n")
    results = zone.run()
    assert results["copied"].error is None
    for how in ("removed", "replaced", "added"):
        assert f"Someone else {how} the file" in results[how].error and "store --reload" in results[how].error
        assert ("3", "a", "y") not in zone.rows(how)
    zone.store(reload=True, tables=("removed", "replaced", "added"), allow_removal=True)
    for name in part:
        assert zone.rows(name) == bag(("1", "a", "x"), ("2", "a", "x"), ("3", "a", "y")), name
