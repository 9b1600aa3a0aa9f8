"""Landing zones as they are in the field: copied by hand, named in local time, corrected and emptied."""

import os

import pytest
from deltalake import DeltaTable

from scenarios import DAY, HEADERLESS, HOUR, MINUTE, NOW, committed, stamp, stories_in, story


@story("dms", **HEADERLESS)
def clocks_go_back(t):
    t.load("1,new", "2,new", age=70 * DAY)
    t.put("S/{t}/2026/11/01/20261101-015000000.csv", "U,1,paid", age=60 * DAY + 20 * MINUTE)
    yield
    t.put("S/{t}/2026/11/01/20261101-011000000.csv", "U,1,shipped", "U,2,paid", age=60 * DAY)
    t.put("S/{t}/2026/11/01/20261101-020000000.csv", "U,2,shipped", age=60 * DAY - 50 * MINUTE)
    t.holds((yield), (1, "shipped"), (2, "shipped"))
    for path in (t.zone.landing / "S" / t.name).rglob("*.csv"):
        os.utime(path)
    assert t.is_verified()
    t.holds((yield {"reload": True}), (1, "shipped"), (2, "shipped"))


@story("dms", **HEADERLESS)
def reload_copied_late(t):
    t.load("1,a", "2,b", "3,c", age=2 * DAY)
    yield
    t.load("4,d", "1,a", "2,b", "3,c", age=20 * MINUTE)
    t.changes(2 * HOUR, "U,1,paid", "D,2,", landed=20 * MINUTE)
    assert "named before the reload" in (yield).error
    t.holds((yield {"answer": "apply"}), (1, "paid"), (3, "c"), (4, "d"))


@story("dms", **HEADERLESS)
def reload_west_of_utc(t):
    t.load("1,a", "2,b", age=2 * DAY)
    for age in (40 * HOUR, 30 * HOUR, 2 * HOUR):
        t.changes(age, "U,2,earlier", zone=-5)
    yield
    t.load("1,a2", "2,b2")
    t.changes(30 * MINUTE, "U,1,paid", zone=-5)
    t.holds((yield), (1, "paid"), (2, "b2"))


@story("dms", landing={"timestamp_column": "at"}, keep=["current", "history"], columns={"id": "int"}, **HEADERLESS)
def slow_commit_times_east_of_utc(t):
    t.load(",1,a", ",2,b", age=2 * DAY)
    t.changes(3 * HOUR, f"U,{committed(3 * HOUR, zone=9)},2,earlier")
    yield
    t.load(",1,a2", ",2,b2")
    t.changes(30 * MINUTE, f"U,{committed(30 * MINUTE, zone=9)},1,paid")
    t.holds((yield), (1, "paid"), (2, "b2"))
    assert [value for value, _ in t.versions(2)] == ["b", "earlier", "b2"]


@story("dms", **HEADERLESS)
def slow_first_change_after_a_reload_west_of_utc(t):
    t.load("1,a", age=2 * DAY)
    yield
    t.load("1,b", age=3 * HOUR)
    yield
    t.changes(2 * HOUR, "U,1,c", zone=-5)
    assert "another zone" in (yield).error
    t.changes(HOUR, "I,2,d", zone=-5)
    t.holds((yield), (1, "c"), (2, "d"))


@story("dms", **HEADERLESS)
def load_finished_late(t):
    t.load("1,a", "2,b", "3,c", age=3 * HOUR)
    t.changes(2 * HOUR, "U,1,paid", "D,2,")
    yield
    t.load("1,a", "2,b", "3,c", "4,d", age=20 * MINUTE)
    assert "has grown" in (yield).error
    t.still_holds((1, "paid"), (3, "c"))
    t.holds((yield {"answer": "apply"}), (1, "paid"), (3, "c"), (4, "d"))


@story("dms", keys=[], **HEADERLESS)
def slow_reload_of_a_table_that_only_grows(t):
    t.load("1,a", age=3 * HOUR)
    t.changes(2 * HOUR, "I,2,b")
    yield
    t.load("1,a", "2,b", "3,c", age=20 * MINUTE)
    t.holds((yield), (1, "a"), (2, "b"), (3, "c"))


@story("replicate")
def changes_older_than_the_first_load(t):
    then, header = committed(30 * DAY), "header__change_seq,header__change_oper,header__timestamp,id,v"
    t.put(f"S.{{t}}__ct/{stamp(30 * DAY)}.csv", header, f"1,U,{then},1,stale", f"2,D,{then},2,", age=30 * DAY)
    t.put("S.{t}/LOAD00000001.csv", "id,v", "1,fresh", "2,fresh", age=DAY)
    assert "days before the load" in (yield).error
    t.holds((yield {"answer": "skip"}), (1, "fresh"), (2, "fresh"))


@story("dms", **HEADERLESS)
def whole_zone_copied(t):
    t.put("S/{t}/20190118-184518184.csv", "U,1,paid", "D,2,", age=25 * MINUTE)
    t.load("1,a", "2,b", age=20 * MINUTE)
    t.holds((yield), (1, "paid"))


@story("dms", **HEADERLESS)
def hexadecimal_load_names(t):
    for number in range(1, 12):
        t.put(f"S/{{t}}/LOAD{number:08X}.csv", f"{number},first", age=DAY)
    yield
    t.load(*(f"{number},again" for number in range(1, 12)))
    t.holds((yield), *((number, "again") for number in range(1, 12)))


@story("dms", keep=["current", "history"], columns={"id": "int"}, **HEADERLESS)
def dms_truncate(t):
    load = t.load("1,a", "2,b")
    yield
    load.unlink()
    t.changes(20 * MINUTE, "I,9,after")
    assert "how DMS truncates" in (yield).error
    t.still_holds((1, "a"), (2, "b"))
    t.holds((yield {"answer": "truncated"}), (9, "after"))
    ends = {row["id"]: row["stow_valid_to"] for row in t.zone.records(f"{t.name}_history")}
    assert {key: end and NOW - end.timestamp() for key, end in ends.items()} == {1: 1200, 2: 1200, 9: None}


@story("files", snapshots=True, keep=["current", "changes"])
def slow_emptied_and_filled_again(t):
    file = t.put("{t}/1.csv", "id,v", "1,a")
    yield
    file.unlink()
    t.holds((yield {"answer": "truncated"}))
    t.put("{t}/2.csv", "id,v", "2,b")
    t.holds((yield), (2, "b"))
    assert sorted(row["id"] + row["stow_op"] for row in t.zone.records(f"{t.name}_changes")) == ["1D", "1L", "2I"]


@story("files")
def slow_source_that_is_gone(t):
    file = t.put("{t}/1.csv", "id,v", "1,a")
    yield
    file.unlink()
    assert "are gone" in (yield).error
    assert t.status().state == "Error"
    t.holds((yield {"answer": "expired"}), (1, "a"))
    t.holds((yield), (1, "a"))
    assert t.status().state == "Completed"


@story("dms", **HEADERLESS)
def corrected_change_file(t):
    t.load("1,a", "2,b", "3,c", "6,f", age=3 * HOUR)
    t.changes(2 * HOUR, "D,1,", "I,5,typo", "U,3,paid")
    yield
    t.changes(2 * HOUR, "D,2,", "I,4,right", "U,3,paid", landed=MINUTE)
    t.holds((yield), (1, "a"), (3, "paid"), (4, "right"), (6, "f"))


@story("dms", **HEADERLESS)
def slow_change_file_corrected_after_the_load_has_expired(t):
    load = t.load("1,a", "2,b", age=3 * HOUR)
    t.changes(2 * HOUR, "U,1,typo")
    yield
    load.unlink()
    t.changes(2 * HOUR, "U,1,right", landed=HOUR)
    t.holds((yield), (1, "right"), (2, "b"))
    t.changes(2 * HOUR, "U,2,right", landed=MINUTE)
    assert "no longer holds some changes" in (yield).error


@story("dms", **HEADERLESS)
def restored_by_someone_else(t):
    t.load("1,a", "2,a", age=3 * HOUR)
    yield
    loaded = DeltaTable(t.stored).version()
    t.changes(2 * HOUR, "U,1,b")
    yield
    DeltaTable(t.stored).restore(loaded)
    t.changes(HOUR, "U,2,z")
    assert "Someone else changed the rows" in (yield).error
    assert "RESTORE" in (yield).error
    t.holds((yield {"reload": True}), (1, "b"), (2, "z"))


@story("dms", **HEADERLESS)
def slow_deleted_from_by_someone_else(t):
    t.load("1,a", "2,a", "3,a", age=4 * HOUR)
    t.changes(3 * HOUR, "U,1,b")
    yield
    name = f"delta.`{t.stored}`"
    t.zone.spark.sql(f"OPTIMIZE {name}")
    t.zone.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('team' = 'sales')")
    t.changes(2 * HOUR, "U,1,c")
    t.holds((yield), (1, "c"), (2, "a"), (3, "a"))
    t.zone.spark.sql(f"DELETE FROM {name} WHERE id = '3'")
    t.changes(HOUR, "U,1,d")
    assert "DELETE" in (yield).error
    assert "DELETE" in (yield {"stores": False, "compacts": "all"}).error
    t.holds((yield {"answer": "accept"}), (1, "d"), (2, "a"))


def damaged_commit(t, folder, damage, fault):
    t.load("1,a", "2,a", age=3 * HOUR)
    t.changes(2 * HOUR, "U,1,b")
    yield
    commit = max((folder / "_delta_log").glob("*.json"))
    commit.write_text(damage(commit.read_text()))
    t.zone.land(f"../storage/_lakestow/permits/{t.name}/left_by_the_power_cut", "")
    t.changes(HOUR, "U,2,z")
    assert f"{commit} is damaged: it is {fault}" in (yield).error
    t.holds((yield {"reload": True}), (1, "b"), (2, "z"))


@story("dms", **HEADERLESS)
def commit_left_empty(t):
    yield from damaged_commit(t, t.stored, lambda text: "", "empty")


@story("dms", **HEADERLESS)
def slow_commit_cut_at_a_line_end(t):
    yield from damaged_commit(t, t.stored, lambda text: text.partition("\n")[0], "not as it was written")


@story("dms", **HEADERLESS)
def slow_commit_of_the_change_log_cut_short(t):
    yield from damaged_commit(t, t.zone.storage / f"_lakestow/changes/{t.name}/0", lambda text: text[:-9], "cut short")


@story("dms", landing={"timestamp_column": "at"}, **HEADERLESS)
def slow_commit_times_west_of_utc_that_show_only_after_a_reload(t):
    t.load(",1,a", ",2,b", age=2 * DAY)
    yield
    t.load(",1,a2", ",2,c", age=3 * HOUR)
    yield
    t.changes(2 * HOUR, f"U,{committed(2 * HOUR, zone=-5)},1,paid")
    assert "another zone than UTC" in (yield).error
    t.changes(HOUR, f"D,{committed(HOUR, zone=-5)},2,")
    t.holds((yield), (1, "paid"))


@story("dms", **HEADERLESS)
def slow_reload_that_is_stored_before_the_rest_of_its_copy(t):
    t.load("1,a", "2,b", age=2 * DAY)
    t.changes(90 * MINUTE, "U,2,on time")
    yield
    t.load("3,d", "1,a", "2,b")
    yield
    t.changes(2 * HOUR, "U,1,paid", landed=58 * MINUTE)
    assert "named before the reload" in (yield).error
    t.holds((yield {"answer": "apply"}), (1, "paid"), (2, "on time"), (3, "d"))
    assert t.is_verified()


@story("dms", **HEADERLESS)
def slow_source_restored_to_its_first_load(t):
    t.load("1,a", "2,a", age=2 * DAY)
    changes = t.changes(DAY, "D,1,", "U,2,mistake")
    yield
    changes.unlink()
    t.load("1,a", "2,a")
    assert "written again with the same content" in (yield).error
    t.holds((yield {"answer": "skip"}), (1, "a"), (2, "a"))


@story("dms", **HEADERLESS)
def slow_someone_elses_delete_that_is_undone(t):
    t.load("1,a", "2,a", age=3 * HOUR)
    yield
    t.zone.spark.sql(f"DELETE FROM delta.`{t.stored}` WHERE id = '2'")
    t.zone.spark.sql(f"RESTORE delta.`{t.stored}` TO VERSION AS OF 0")
    t.changes(HOUR, "U,1,b")
    t.holds((yield), (1, "b"), (2, "a"))


@pytest.mark.parametrize("name", stories_in(globals()))
def test_story(played, name):
    if played[name]:
        raise played[name]
