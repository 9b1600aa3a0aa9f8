"""Reloads and snapshots. Which files belong to one is planned without Spark."""

import time
from dataclasses import replace

import pytest

from lakestow.errors import LakestowError
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import record_of
from lakestow.jobs.plan import plan_table
from lakestow.jobs.tables import Tables
from lakestow.state.ledger import TableState
from zones import HEADERS, bag

HOUR = 3600
DAY = 1_798_761_600 - 400 * 24 * HOUR  # 2025-11-27, long settled


def as_if_stored(zone, state=None, **options):
    plan = plan_table(Tables(zone.project, zone.table("t")), state or TableState(), StoreOptions(**options))
    return replace(plan.state, files=plan.state.files | plan.touched | {p.file.name: record_of(p) for p in plan.pieces})


def planned(zone, state, **options):
    plan = plan_table(Tables(zone.project, zone.table("t")), state, StoreOptions(**options))
    return [piece.file.name[-5] for piece in plan.loads], plan.replaces


@pytest.fixture
def loaded(dry_zone):
    for number in range(1, 6):
        dry_zone.land(f"S/T/LOAD0000000{number}.csv", f"id\n{number}\n", at=DAY + number)
    return dry_zone.configure("dms"), as_if_stored(dry_zone)


def test_a_copy_of_the_load_is_no_reload(loaded):
    zone, state = loaded
    zone.land("S/T/LOAD00000002.csv", "id\n2\n", at=DAY + HOUR)
    assert planned(zone, state) == ([], False)


def test_a_reload_of_three_files_over_five_is_the_three(loaded):
    zone, state = loaded
    for number, content in ((1, "1"), (2, "new"), (3, "3")):
        zone.land(f"S/T/LOAD0000000{number}.csv", f"id\n{content}\n", at=DAY + 10 + number)
    assert planned(zone, state) == (["1", "2", "3"], True)
    state = as_if_stored(zone, state)
    assert planned(zone, state) == ([], False)
    assert planned(zone, state, reload=True) == (["1", "2", "3"], True)
    zone.land("S/T/LOAD00000004.csv", "id\n4\n", at=DAY + HOUR)
    assert planned(zone, state) == (["4"], False)


def test_a_reload_waits_until_it_settles(loaded):
    zone, state = loaded
    zone.land("S/T/LOAD00000001.csv", "id\nnew\n", at=time.time() - 60)
    assert not plan_table(Tables(zone.project, zone.table("t")), state, StoreOptions()).needs_spark
    assert planned(zone, state, reload=True) == (["1"], True)


def test_one_edited_load_file_does_not_drop_the_others(loaded):
    zone, state = loaded
    zone.land("S/T/LOAD00000002.csv", "id\nedited\n", at=DAY + HOUR)
    with pytest.raises(LakestowError, match=r"LOAD00000001\.csv was not written with it"):
        planned(zone, state)
    assert planned(zone, state, allow_removal=True) == (["2"], True)


def test_a_load_file_that_was_still_empty_is_no_reload(loaded):
    zone, state = loaded
    zone.land("S/T/LOAD00000006.csv.gz", b"")
    state = as_if_stored(zone, state)
    zone.land("S/T/LOAD00000006.csv.gz", "id\n6\n")
    assert planned(zone, state)[1] is False


@pytest.mark.parametrize(
    ("name", "later", "is_reload"), [("1.csv", HOUR, True), ("1.csv", 30, False), ("1.csv.gz", HOUR, True)]
)
def test_a_load_that_comes_again_with_more_rows(loaded, name, later, is_reload):
    zone, state = loaded
    (zone.landing / "S/T/LOAD00000001.csv").unlink()
    zone.land(f"S/T/LOAD0000000{name}", "id\n1\n6\n", at=DAY + later)
    assert planned(zone, state, answer="skip")[1] == is_reload


def test_starting_again_needs_the_files(loaded):
    zone, state = loaded
    (zone.landing / "S/T/LOAD00000001.csv").unlink()
    with pytest.raises(LakestowError, match=r"LOAD00000001\.csv is gone"):
        planned(zone, state, reload=True)
    assert planned(zone, state, reload=True, reload_from=DAY + 4) == (["4", "5"], True)


def test_a_reload_takes_only_the_changes_after_it(zone):
    zone.configure("dms", defaults={"keys": ["id"]}, tables={"partial": {"partial_updates": True}})

    def land(name, text, hour):
        for table in ("whole", "partial"):
            zone.land(f"S/{table}/{name}.csv", text, at=DAY + hour * HOUR)

    land("LOAD00000001", "id,v\n1,old\n2,old\n3,old\n", 0)
    land("20251127-010000000", "Op,id,v\nU,1,before\nI,4,before\n", 1)
    land("20251127-060000000", "Op,id,v\nU,2,after and logged\n", 6)
    zone.store()
    land("LOAD00000001", "id,v\n1,new\n2,new\n4,new\n5,new\n", 5)
    land("20251127-020000000", "Op,id,v\nD,4,\n", 7)
    land("20251127-070000000", "Op,id,v\nD,5,\n", 7)
    assert zone.store()["whole"].deleted == 1
    assert (
        zone.rows("whole")
        == zone.rows("partial")
        == (rows := bag(("1", "new"), ("2", "after and logged"), ("4", "new")))
    )

    land("LOAD00000001", "", 9)
    assert "would remove 3 of the table's 3 rows" in zone.run(tables=("whole",))["whole"].error
    assert zone.rows("whole") == rows
    zone.store(tables=("whole",), allow_removal=True)
    assert zone.rows("whole") == bag()


def test_only_a_snapshots_differences_become_changes(zone):
    zone.configure("files", defaults={"snapshots": True}, tables={"t": {"keys": ["id"]}})
    first = "id,v\n1,a\n2,b\n3,c\n,no key\n"
    zone.land("t/day=9/1.csv", first)
    zone.land("t/day=10/1.csv", "id,v\n1,a\n2,changed\n")
    zone.land("keyless/1/1.csv", "v\nold\n")
    assert "waits for its _SUCCESS" in zone.store()["t"].notes[0]

    zone.land("t/day=10/2.csv", "id,v\n4,new\n,no key\n")
    zone.land("t/day=10/_SUCCESS", "")
    zone.land("keyless/2/1.csv", "v\nnew\nnew\n", at=DAY)
    result = zone.store()["t"]
    assert zone.rows("t") == bag(("1", "a"), ("2", "changed"), ("4", "new"), (None, "no key"))
    assert (result.upserted, result.deleted) == (2, 1)
    assert zone.rows("keyless") == bag(("new",), ("new",))

    zone.configure("files", defaults={"snapshots": True, "on_bad_rows": "quarantine"}, tables={"t": {"keys": ["id"]}})
    zone.land("t/day=10b/1.csv", "id,v\n1,a\ntoo,many,fields\n4,new\n,no key\n", at=DAY)
    assert zone.store()["t"].deleted == 0

    zone.land("t/day=8/1.csv", "id,v\n1,too late\n")
    zone.land("t/day=11/1.csv", first)
    zone.land("t/day=12/1.csv", "id,v\n", at=DAY)
    assert "Held back" in zone.run()["t"].error
    assert zone.rows("t") == bag(("1", "a"), ("2", "b"), ("3", "c"), (None, "no key"))


def test_a_reload_with_other_keys_and_types_is_taken_on_request(zone):
    zone.configure("replicate")
    old, new = [("id", "INT4"), ("v", "INT4")], [("id", "INT4"), ("org", "INT4"), ("v", "STRING")]
    zone.land_described("S.T/LOAD1.csv", old, [(1, 1)], ["id"], at=DAY)
    zone.land_described("S.T__ct/20251127-010000000.csv", HEADERS + old, [("1", "U", 1, 2)], ["id"], at=DAY + HOUR)
    zone.store()
    zone.land_described("S.T/LOAD1.csv", new, [(1, 1, "a"), (1, 2, "b")], ["id", "org"], at=DAY + 2 * HOUR)
    assert "store --reload" in zone.run()["t"].error
    zone.store(reload=True)
    assert zone.rows("t") == bag((1, 1, "a"), (1, 2, "b"))
