"""Failovers, restores and restarts: which of two changes is the later."""

import pytest

from lakestow import api
from lakestow.changes.new_logs import Contradiction, log_starts
from lakestow.landing.producers.sink_names import offset_gaps, sink_name, topic_of
from scenarios import DAY, HOUR, MINUTE, committed, event, mysql, postgres, snapshot, stamp, stories_in, story

ALL = ["current", "history", "changes"]


@story("debezium")
def mysql_failover(t):
    t.events(0, mysql("c", 1, "old", 9 * DAY, 412, 100), mysql("c", 2, "old", 9 * DAY, 412, 200))
    yield
    t.events(
        2, mysql("u", 1, "new", HOUR, 3, 100), mysql("d", 2, None, HOUR, 3, 101), mysql("c", 3, "new", HOUR, 3, 102)
    )
    result = yield
    t.holds(result, (1, "new"), (3, "new"))
    assert "positions began again" in result.notes[0]
    assert t.is_verified()


@story("debezium", keep=ALL)
def slow_late_file_from_before_a_failover(t):
    """Nothing contradicts the new log until the old one's last file comes."""
    t.events(0, mysql("c", 1, "a", 9 * HOUR, 412, 100))
    t.events(3, mysql("u", 2, "new", 3 * HOUR, 3, 100))
    yield
    t.events(1, mysql("c", 2, "old", 8 * HOUR, 412, 200), mysql("u", 1, "b", 7 * HOUR, 412, 300))
    t.holds((yield), (1, "b"), (2, "new"))
    assert t.versions(2) == [("old", 8 * HOUR), ("new", 3 * HOUR)]
    last = max(
        (row for row in t.zone.records(f"{t.name}_changes") if row["id"] == 2), key=lambda row: row["stow_position"]
    )
    assert last["v"] == "new"
    t.events(4, mysql("u", 1, "c", 2 * HOUR, 3, 200), mysql("u", 1, "d", HOUR, 1, 50))
    t.holds((yield), (1, "d"), (2, "new"))
    t.holds((yield {"reload": True}), (1, "d"), (2, "new"))
    assert [value for value, _ in t.versions(1)] == ["a", "b", "c", "d"]


@story("debezium")
def slow_failover_after_a_truncate(t):
    t.events(0, postgres("c", 1, "a", 9 * HOUR, 900), postgres("t", None, None, 8 * HOUR, 950))
    yield
    t.events(2, postgres("c", 2, "b", 3 * HOUR, 100), postgres("c", 3, "c", 3 * HOUR, 990))
    t.holds((yield), (2, "b"), (3, "c"))
    t.events(4, postgres("t", None, None, 2 * HOUR, 10), postgres("c", 4, "d", HOUR, 11))
    t.holds((yield), (4, "d"))


@story("debezium", apply_when={"elapsed": "1h"})
def slow_failover_while_changes_wait(t):
    t.events(0, postgres("c", 1, "a", 9 * HOUR, 800))
    yield
    t.events(1, postgres("u", 1, "b", 8 * HOUR, 900))
    assert (yield).waiting == 1
    t.events(2, postgres("u", 1, "c", HOUR, 100))
    t.holds((yield), (1, "c"))


@story("debezium")
def postgres_restored(t):
    t.events(0, *snapshot({1: "old", 2: "old"}, 9 * DAY, 9000), postgres("u", 1, "older", 8 * DAY, 9100))
    yield
    t.events(3, *snapshot({1: "new", 2: "new", 3: "new"}, 2 * HOUR, 100), postgres("u", 3, "newer", HOUR, 150))
    t.holds((yield), (1, "new"), (2, "new"), (3, "newer"))


@story("debezium")
def slow_first_snapshot_of_a_stream_that_began_without_one(t):
    t.events(0, postgres("u", 1, "stale", 9 * DAY, 100))
    yield
    t.events(1, *snapshot({1: "right", 2: "right"}, HOUR, 900))
    t.holds((yield), (1, "right"), (2, "right"))


@story("debezium")
def replay_after_a_restart(t):
    """The second update began before the first, and waited for its lock."""
    changes = [("c", "a", 60, 100), ("u", "b", 50, 200), ("u", "c", 51, 300)]
    t.events(0, *(mysql(op, 1, value, age * MINUTE, 7, pos) for op, value, age, pos in changes))
    yield
    t.events(3, *(mysql(op, 1, value, age * MINUTE, 7, pos, sent=MINUTE) for op, value, age, pos in changes[:2]))
    result = yield
    t.holds(result, (1, "c"))
    assert result.notes == []


@story("debezium")
def long_postgres_transaction(t):
    t.events(0, postgres("c", 1, "a", 3 * HOUR, 50), postgres("c", 2, "a", 2 * HOUR, 108))
    yield
    t.events(2, postgres("u", 1, "long", HOUR, 100))
    result = yield
    t.holds(result, (1, "long"), (2, "a"))
    assert result.notes == []


@story("debezium")
def mysql_compressed_transaction(t):
    inserts = [mysql("c", row + 1, "new", HOUR, 3, 500, row) for row in range(3)]
    t.events(0, *inserts, mysql("u", 2, "paid", HOUR, 3, 500))
    yield
    t.events(4, mysql("d", 3, None, HOUR, 3, 500))
    t.holds((yield), (1, "new"), (2, "paid"))


@story("debezium", keys=[])
def slow_equal_rows_of_one_mysql_statement(t):
    t.events(0, mysql("c", 1, "a", HOUR, 3, 500, 0))
    t.events(1, mysql("c", 1, "a", HOUR, 3, 500, 1))
    t.events(2, mysql("c", 1, "a", HOUR, 3, 500, 1))
    t.holds((yield), (1, "a"), (1, "a"))


@story("debezium")
def postgres_incremental_snapshot(t):
    t.events(0, *(postgres(op, key, "new", 3 * HOUR, lsn) for op, key, lsn in [("c", 1, 1), ("c", 2, 2), ("d", 2, 3)]))
    yield
    rows = [(1, "mended"), (2, "back"), (3, "early")]
    t.events(
        3, *(postgres("r", *row, 2 * HOUR, None, snapshot="incremental", sequence='["900","1000"]') for row in rows)
    )
    t.events(6, postgres("u", 3, "late", HOUR, 1001))
    result = yield
    t.holds(result, (1, "mended"), (2, "back"), (3, "late"))
    assert (result.notes, result.gaps.unseen_updates) == ([], 0)


@story("debezium")
def slow_incremental_snapshot_with_no_position(t):
    unplaced = {"connector": "mysql", "file": "", "pos": 0, "snapshot": "incremental", "ts_ms": 0}
    t.events(
        0, mysql("c", 1, "stale", 3 * HOUR, 3, 100), *(event("r", key, "read", 2 * HOUR, **unplaced) for key in (1, 2))
    )
    t.events(3, mysql("u", 2, "later", HOUR, 3, 200))
    t.holds((yield), (1, "read"), (2, "later"))


@story("debezium")
def slow_failover_of_sql_server(t):
    def change(op, value, age, lsn):
        return event(op, 1, value, age, connector="sqlserver", commit_lsn=lsn, change_lsn=lsn, event_serial_no=1)

    t.events(0, change("c", "old", DAY, "000000f7:00000758:0005"), change("u", "new", HOUR, "00000027:00000010:0001"))
    t.holds((yield), (1, "new"))


@story("debezium")
def dated_file_names(t):
    t.put("{t}/orders-2027-01-31.json", {"id": 1, "v": "new", "__op": "c"})
    t.put("{t}/orders-2027-02-01.json", {"id": 1, "v": "paid", "__op": "u"})
    t.holds((yield), (1, "paid"))


@story("replicate", log_retention="0s")
def slow_change_sequence_that_starts_again(t):
    def land(age, *lines):
        header = "header__change_seq,header__change_oper,header__timestamp,id,v"
        t.put(f"S.{{t}}__ct/{stamp(age)}.csv", header, *(line.replace("@", committed(age)) for line in lines), age=age)

    land(9 * HOUR, "900,I,@,1,old")
    land(4 * HOUR, "1,U,@,2,new")
    yield
    assert t.zone.compact(tables=(t.name,))[t.name].trimmed_changes == 2
    land(8 * HOUR, "901,I,@,2,old")
    land(3 * HOUR, "2,U,@,1,new")
    t.holds((yield), (1, "new"), (2, "new"))


@story("debezium")
def filtered_snapshot(t):
    t.events(0, *snapshot(dict.fromkeys(range(1, 5), "a"), DAY, 50), postgres("u", 3, "stale", 9 * HOUR, 60))
    yield
    t.events(5, *snapshot({3: "b", 4: "b"}, 2 * HOUR, 900), postgres("u", 4, "open at the snapshot", HOUR, 800))
    assert "lacks 2 of the table's rows" in (yield).error
    t.still_holds((1, "a"), (2, "a"), (3, "stale"), (4, "a"))
    rows = [(1, "a"), (2, "a"), (3, "b"), (4, "open at the snapshot")]
    t.holds((yield {"answer": "filtered"}), *rows)
    assert t.is_verified()
    t.holds((yield {"reload": True}), *rows)


@story("debezium")
def slow_two_snapshots_in_the_first_run(t):
    t.events(0, *snapshot(dict.fromkeys(range(1, 6), "a"), DAY, 50), *snapshot({4: "b", 5: "b"}, HOUR, 900))
    assert "--answer whole" in (yield).error
    t.holds((yield {"answer": "whole"}), (4, "b"), (5, "b"))


@story("debezium", keys=[])
def slow_filtered_snapshot_of_a_table_with_no_keys(t):
    t.events(0, *snapshot({1: "a", 2: "a", 3: "a"}, DAY, 50), *snapshot({2: "a", 3: "a"}, 2 * HOUR, 900))
    assert "lacks 1 of" in (yield).error
    yield {"answer": "filtered"}
    t.events(5, postgres("c", 4, "b", HOUR, 950))
    t.holds((yield), (1, "a"), (2, "a"), (3, "a"), (4, "b"))


@story("debezium")
def slow_signs_of_lost_changes(t):
    t.events(0, postgres("c", 1, "a", 3 * HOUR, 1), None)
    t.events(2, postgres("u", 1, "__debezium_unavailable_value", 3 * HOUR, 2))
    assert str((yield).gaps) == ""
    t.events(9, postgres("u", 2, "__debezium_unavailable_value", HOUR, 9), postgres("u", 3, "c", HOUR, 10))
    t.events(11, postgres("c", 4, "d", HOUR, 11), postgres("u", 4, "e", HOUR, 12), postgres("u", 1, "b", HOUR, 13))
    result = yield
    t.holds(result, (1, "b"), (2, None), (3, "c"), (4, "e"))
    assert result.gaps.model_dump() == {"offset_gaps": 1, "missing_values": 1, "unseen_updates": 2}
    assert t.status().gaps == result.gaps
    t.events(4, postgres("u", 1, "late", 2 * HOUR, 5), postgres("u", 5, "late", 2 * HOUR, 6))
    assert (yield).gaps.unseen_updates == 3


@story("debezium")
def slow_sink_that_writes_a_name_again(t):
    t.events(0, postgres("c", 1, "a", DAY, 900), age=DAY)
    yield
    t.events(0, postgres("c", 2, "b", HOUR, 950))
    t.holds((yield), (1, "a"), (2, "b"))


@story("debezium")
def slow_replay_after_a_later_snapshot(t):
    def changes(sent):
        return [postgres("u", 1, "stale", 9 * HOUR, 60, sent=sent), postgres("c", 4, "gone", 9 * HOUR, 70, sent=sent)]

    t.events(0, *snapshot(dict.fromkeys((1, 2, 3), "a"), DAY, 50), *changes(sent=9 * HOUR))
    t.events(5, *snapshot(dict.fromkeys((1, 2, 3), "b"), 2 * HOUR, 900))
    yield {"answer": "whole"}
    t.events(8, *changes(sent=HOUR))
    result = yield
    t.holds(result, (1, "b"), (2, "b"), (3, "b"))
    assert result.notes == ["Changes that are older than the last reload were passed over: 2."]


@story("debezium")
def slow_failover_after_a_truncate_in_another_partition(t):
    t.events(500, postgres("c", 1, "a", 9 * HOUR, 900), postgres("t", None, None, 8 * HOUR, 950))
    t.put("topics/x/db.public.{t}+1+0000000020.json", postgres("c", 2, "new", HOUR, 100))
    t.holds((yield), (2, "new"))


@story("debezium")
def slow_failover_to_a_new_kafka(t):
    t.events(500, mysql("c", 1, "old", DAY, 412, 100, sent=DAY - 1))
    yield
    t.events(0, mysql("u", 1, "new", HOUR, 3, 100, sent=HOUR - 1))
    t.holds((yield), (1, "new"))


@story("debezium")
def slow_lock_wait_just_as_a_failover_shows(t):
    t.events(0, mysql("c", 1, "old", 9 * HOUR, 412, 100), mysql("c", 2, "a", 3 * HOUR, 3, 50))
    t.events(
        2, mysql("u", 1, "new", HOUR, 3, 100), mysql("u", 2, "b", HOUR, 3, 200), mysql("u", 2, "c", HOUR + 2, 3, 300)
    )
    t.holds((yield), (1, "new"), (2, "c"))


@story("debezium", keep=ALL)
def slow_compressed_transaction_that_sets_a_row_back(t):
    def changes(key, *values, sent=HOUR):
        return [mysql("u", key, value, HOUR, 3, 500, sent=sent) for value in values]

    t.events(0, *changes(1, "free", "busy"), *changes(2, "free", "busy"))
    assert api.plan(t.zone.project, t.zone.spark, tables=t.name).tables[0].error is None
    yield
    t.events(4, *changes(1, "free"), *changes(2, "free", sent=MINUTE))
    t.holds((yield), (1, "free"), (2, "busy"))
    assert [value for value, _ in t.versions(1)] == ["free", "busy", "free"]
    assert t.is_verified()


@story("debezium")
def slow_corrected_event(t):
    t.events(0, postgres("c", 1, "a", 3 * HOUR, 10))
    t.events(1, postgres("d", 1, None, 2 * HOUR, 20))
    yield
    t.events(1, postgres("c", 2, "b", 2 * HOUR, 21), age=30 * MINUTE)
    t.holds((yield), (1, "a"), (2, "b"))


@story("debezium")
def slow_sink_that_ends_a_file_earlier_after_a_restart(t):
    expired, changes = (
        t.events(0, postgres("c", 1, "a", DAY, 10)),
        [postgres("c", n, "a", HOUR, n * 10) for n in (2, 3)],
    )
    t.events(1, *changes)
    yield
    expired.unlink()
    t.events(1, changes[0], age=30 * MINUTE)
    yield
    t.events(2, changes[1])
    t.holds((yield), (1, "a"), (2, "a"), (3, "a"))


@pytest.mark.parametrize("name", stories_in(globals(), portable=["mysql_failover", "filtered_snapshot"]))
def test_story(played, name):
    if played[name]:
        raise played[name]


def test_one_log_start_serves_every_pair_that_it_lies_within():
    assert log_starts([Contradiction(1, 9), Contradiction(2, 5), Contradiction(5, 7), Contradiction(6, 8)]) == [5, 7]


@pytest.mark.parametrize(
    ("name", "topic", "offset"),
    [
        ("topics/a.b.c/partition=3/a.b.c+3+0000000017.json.gz", "a.b.c", 17),
        ("a.b.c-3-17.gz", "a.b.c", 17),
        ("a.b.c-0000000003-00000000000000000017", "a.b.c", 17),
        ("a.b.c-0-2027", "a.b.c", 2027),
        ("orders-2027-01-31.json", "orders", None),
        ("x/a.b.c-2027-01-31-08.json", "a.b.c", None),
        ("t/orders-20270131-081500.json", "t", None),
        ("t/orders-2027-12.json", "t", None),
    ],
)
def test_a_date_is_not_a_partition_and_an_offset(name, topic, offset):
    assert (topic_of(name), sink_name(name) and sink_name(name).offset) == (topic, offset)


def test_offsets_are_followed_within_a_partition():
    assert offset_gaps({"t+0+0.json": 2, "t+1+7.json": 1, "t+0+2.json": 2, "t+0+5.avro": None, "t+0+9.json": 1}) == 1
