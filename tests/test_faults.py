"""After a fault at any durable step, the next run gives the model's result. `make test-faults` runs them all."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from faults import Faults, intercept
from lakestow import api
from lakestow.landing import loads
from lakestow.state import lease
from model import Event, replay
from test_land import configure
from zones import bag, csv_line

pytestmark = pytest.mark.faults
LOAD = {("KEY-1",): ("a", "p"), ("KEY-2",): ("b", "q"), ("KEY-3",): ("c", "q")}
EVENTS = [Event(1, "U", ("KEY-1",), ("a2", "q")), Event(2, "D", ("KEY-2",)), Event(3, "I", ("KEY-4",), ("d", "r"))]
STORED = {"delta": {}, "hive": {"format": "parquet", "partition": {"by": ["p"]}, "grace_period": "0s"}}
in_both = pytest.mark.parametrize("stored", STORED)


def land(zone, table, events=EVENTS):
    zone.land(
        f"S/{table}/LOAD00000001.csv",
        "id,v,p\n" + "".join(csv_line(key + values) + "\n" for key, values in LOAD.items()),
    )
    if events:
        zone.land(
            f"S/{table}/20270102-000000000.csv",
            "Op,id,v,p\n" + "".join(csv_line((e.op, *e.key, *e.values)) + "\n" for e in events),
        )


def at_every_step(monkeypatch, prepare, job, finish):
    """The job runs once unhindered, to count its steps. Then each step has a table that crashes there, and one whose
    step seems to fail, unless it is a delete. Gives all the tables."""
    faults = Faults(monkeypatch)
    prepare(["x000"])
    faults.arm()
    faults.deletes.clear()
    job(["x000"])
    steps = faults.taken["x000"]
    assert steps >= 2
    crashes = {f"x{n:03d}": n for n in range(1, steps + 1)}
    lies = {f"x{500 + n}": n for n in range(1, steps + 1) if n not in faults.deletes}
    tables = [*crashes, *lies]
    prepare(tables)
    faults.arm(crashes, lies)
    job(tables)
    assert [table for table, step in (crashes | lies).items() if faults.taken[table] < step] == []
    faults.arm()
    finish(tables)
    print(f"{steps} steps")
    return ["x000", *tables]


@pytest.mark.long
@in_both
def test_store(zone, monkeypatch, stored):
    (zone.configure_with_catalog if STORED[stored] else zone.configure)(
        "dms", defaults={"keys": ["id"]} | STORED[stored]
    )
    tables = at_every_step(
        monkeypatch, lambda tables: [land(zone, each) for each in tables], lambda _: zone.run(), lambda _: zone.store()
    )
    assert {table: zone.rows(table) for table in tables} == dict.fromkeys(tables, replay(LOAD, EVENTS))


@pytest.mark.long
@in_both
def test_compact(zone, monkeypatch, stored):
    settings = {"max_batch_size": "1B", "vacuum_retention": "0s"} | (
        {"format": "parquet", "grace_period": "0s"} if STORED[stored] else {}
    )
    (zone.configure_with_catalog if STORED[stored] else zone.configure)("files", defaults=settings)

    def prepare(tables):
        for table in tables:
            zone.land(f"{table}/1.csv", "id\n1\n")
            zone.land(f"{table}/2.csv", "id\n1\n")
        zone.store()

    tables = at_every_step(
        monkeypatch,
        prepare,
        lambda tables: api.compact(zone.project, zone.spark, tables=tables),
        lambda _: zone.compact(),
    )
    assert {table: zone.rows(table) for table in tables} == dict.fromkeys(tables, bag(("1",), ("1",)))
    assert {len(list((zone.storage / table).rglob("part-*"))) for table in tables} == {1}


@pytest.mark.long
@in_both
def test_erase(zone, monkeypatch, stored):
    (zone.configure_with_catalog if STORED[stored] else zone.configure)(
        "dms", defaults={"keys": ["id"]} | STORED[stored]
    )
    events = [Event(1, "U", ("KEY-1",), ("a2", "q"))] if stored == "hive" else []  # so each purges one Delta table

    def prepare(tables):
        for table in tables:
            land(zone, table, events)
        zone.store()

    def erase(table):
        with suppress(api.LakestowError):
            api.erase(zone.project, table, [{"id": "KEY-1"}], zone.spark, yes=True)

    def job(tables):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(erase, tables))

    def finish(tables):
        """Once a key is on the list, any run finishes the work."""
        job([table for table in tables if not (zone.storage / f"_lakestow/erased/{table}.json").exists()])
        zone.store()

    tables = at_every_step(monkeypatch, prepare, job, finish)
    assert {table: zone.rows(table) for table in tables} == dict.fromkeys(
        tables, bag(("KEY-2", "b", "q"), ("KEY-3", "c", "q"))
    )
    assert [key for key in (b"KEY-1", b"KEY-2") if key in zone.written_bytes()] == [b"KEY-2"]


@pytest.mark.slow
def test_land(zone, monkeypatch, postgresql):
    configure(zone, postgresql.make("faults", "SELECT 1"))

    def prepare(tables):
        for table in tables:
            postgresql.run(f"CREATE TABLE faults.{table} AS SELECT 1 AS id; GRANT SELECT ON faults.{table} TO reader")
            (zone.landing / f"faults.{table}/20200101T000000000000Z-full").mkdir(
                parents=True
            )  # what an earlier crash left

    def finish(tables):
        zone.store()  # whatever is there is whole
        zone.store(lands=True)

    tables = at_every_step(monkeypatch, prepare, lambda _: zone.run(lands=True, stores=False), finish)
    assert {
        table: (zone.rows(table), len(list(zone.landing.glob(f"*{table}/*")))) for table in tables
    } == dict.fromkeys(tables, (bag((1,)), 1))


@pytest.mark.slow
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_full_disk_and_a_read_only_folder(zone, monkeypatch, number):
    zone.configure("dms", defaults={"keys": ["id"]})
    land(zone, "t", [])
    zone.store()
    land(zone, "t")
    allowed = [2]

    def step(subject, take):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise OSError(number, os.strerror(number), subject.partition(" ")[2])
        return take()

    with monkeypatch.context() as patch:
        intercept(patch, step)
        assert os.strerror(number) in zone.run()["t"].error
    assert zone.rows("t") == replay(LOAD, [])
    zone.store()
    assert zone.rows("t") == replay(LOAD, EVENTS)


@pytest.mark.long
def test_a_landing_file_that_vanishes_or_changes_as_it_is_read(zone, monkeypatch):
    zone.configure("files")
    paths = {table: zone.land(f"{table}/1.csv", "id\n1\n2\n", at=1e9) for table in ("vanishes", "changes")}

    def step(subject, take):
        if subject.startswith("append") and "/changes/vanishes/" in subject:
            paths["vanishes"].unlink()
        elif subject.startswith("append") and "/changes/changes/" in subject:
            paths["changes"].write_text("id\n3\n4\n5\n")
        return take()

    with monkeypatch.context() as patch:
        intercept(patch, step)
        results = zone.run()
    zone.land("vanishes/1.csv", "id\n1\n2\n")
    assert "1.csv" in results["vanishes"].error and "changed while it was read" in results["changes"].error
    zone.store()
    assert (zone.rows("vanishes"), zone.rows("changes")) == (bag(("1",), ("2",)), bag(("3",), ("4",), ("5",)))


@pytest.mark.slow
def test_a_load_that_grows_as_it_is_read_doubles_no_row(zone, monkeypatch):
    zone.configure("dms", tables={"t": {"keys": [], "column_names": ["v"]}})
    zone.land("S/T/LOAD00000001.csv", "a\nb\n")
    survey = loads._if_plain

    def survey_and_grow(*arguments):
        load = survey(*arguments)
        zone.grow("S/T/LOAD00000001.csv", "c\nd\n")
        return load

    with monkeypatch.context() as patch:
        patch.setattr(loads, "_if_plain", survey_and_grow)
        zone.store()
    zone.store()
    assert zone.rows("t") == bag(("a",), ("b",), ("c",), ("d",))
    assert not zone.store()["t"].files


@pytest.mark.long
@pytest.mark.parametrize(
    ("at", "merges"), [("append", False), ("write", False), ("put_and_remove", False), ("put_and_remove", True)]
)
def test_a_paused_run_that_wakes_after_a_takeover(zone, monkeypatch, at, merges):
    """It sleeps between checking its lease and committing, while another run stores the same changes and later ones."""
    zone.configure("dms", defaults={"keys": ["id"], "deletion_vectors": not merges})
    land(zone, "t", [])
    zone.store()
    land(zone, "t")
    later = [Event(4, "U", ("KEY-1",), ("newest", "q")), Event(5, "D", ("KEY-4",))]
    sleeper, afterwards = [], []

    def step(subject, take):
        if not sleeper and subject.startswith(at):
            sleeper.append(threading.get_ident())
            zone.land(
                "S/t/20270102-000000001.csv",
                "Op,id,v,p\n" + "".join(csv_line((e.op, *e.key, *e.values)) + "\n" for e in later),
            )
            with monkeypatch.context() as patch:
                patch.setattr(lease, "EXPIRES_AFTER", 0)
                zone.store()
            sleeper.append("awake")
        elif sleeper == [threading.get_ident(), "awake"]:
            afterwards.append(subject)
        return take()

    with monkeypatch.context() as patch:
        intercept(patch, step)
        assert ("The ledger is behind" if at == "write" else "took this table over") in zone.run()["t"].error
    assert afterwards == []
    if at == "write":  # its ledger has replaced the newer one
        assert "The ledger is behind" in zone.run()["t"].error
    zone.store(reload=at == "write")
    assert zone.rows("t") == replay(LOAD, EVENTS + later)
