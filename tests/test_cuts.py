"""Which changes a load replaces, and what is asked, as planned without Spark."""

import json
from dataclasses import replace

import pytest

from lakestow import api
from lakestow.changes.record import Schema
from lakestow.errors import HeldBackError
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import record_of
from lakestow.jobs.plan import plan_table
from lakestow.jobs.tables import Tables
from lakestow.landing.clocks import FileTimes, named_in_repeated_hour, shown_distance
from lakestow.landing.discovery import discover
from lakestow.landing.source import name_time
from lakestow.state.ledger import TableState
from scenarios import DAY, HOUR, MINUTE, NOW, Table


class Planner(Table):
    def __init__(self, zone, **landing):
        super().__init__(zone.configure("dms", landing, defaults={"keys": ["id"]}), "t")
        self.state = TableState()

    def plan(self, **options):
        table = discover(self.zone.project, {"t": "S.t"}).tables["t"]
        return plan_table(Tables(self.zone.project, table), self.state, StoreOptions(**options))

    def store(self, **options):
        plan = self.plan(**options)
        files = plan.state.files | plan.touched | {piece.file.name: record_of(piece) for piece in plan.pieces}
        self.state = replace(plan.state, files=files)
        return plan


@pytest.fixture
def t(dry_zone):
    return Planner(dry_zone)


@pytest.mark.parametrize(
    ("files", "distance"),
    [
        pytest.param([], None, id="no files"),
        pytest.param([(-100, -95)], 5, id="one on time"),
        pytest.param([(-5060, -5000), (-600, 0)], 600, id="one that was open for longer"),
        pytest.param([(-9000, 0)], None, id="one late, or in another zone"),
        pytest.param([(9000, 0)], -9000, id="one east of UTC"),
        pytest.param([(-9000, 0), (-8900, 1), (-8800, 2)], None, id="one copy"),
        pytest.param([(-18000, 0), (-28000, -10000)], 18000, id="two west of UTC"),
        pytest.param([(-9000, 0), (-8000, 1000), (-20000, -20000)], 0, id="a backlog, after files on time"),
        pytest.param([(-18000, 0), (-19000, -1000), (-34400, -20000), (-44400, -30000)], 18000, id="summer time ends"),
        pytest.param([(-9 * DAY, 0), (-10 * DAY, -DAY)], None, id="further than any zone"),
    ],
)
def test_a_distance_is_used_once_the_files_have_shown_it(files, distance):
    assert shown_distance([FileTimes("", own, landed) for own, landed in files], at=0) == distance


@pytest.mark.parametrize(
    ("hour", "late", "repeated"),
    [("20261025-02", HOUR, {"10", "55"}), ("20261025-02", 2 * HOUR, set()), ("20261215-02", HOUR, set())],
)
def test_an_hour_comes_twice_only_on_a_night_when_clocks_go_back(hour, late, repeated):
    def named(minute, late):
        own = name_time(f"{hour}{minute}00000.csv")
        return FileTimes(minute, own, own - 2 * HOUR + late)

    assert named_in_repeated_hour([named("05", 0), named("50", 20), named("10", late), named("55", late)]) == repeated


def test_a_late_file_from_before_a_reload_is_no_question_once_the_clock_is_known(t):
    t.load("1,a", age=DAY)
    t.changes(9 * HOUR, "U,1,b")
    t.store()
    t.load("1,c", age=3 * HOUR)
    t.changes(4 * HOUR, "U,1,late", landed=HOUR)
    horizon = t.store().state.horizon
    assert (horizon.cut, horizon.clocks.names) == (NOW - 3 * HOUR - 60, 0)


@pytest.mark.parametrize("stored_between", [False, True])
def test_changes_that_were_copied_just_before_a_reload_are_asked_about(t, stored_between):
    t.load("1,a", age=DAY)
    t.changes(9 * HOUR, "U,1,b")
    t.store()
    t.changes(4 * HOUR, "U,1,d", landed=HOUR + 5 * MINUTE)
    if stored_between:
        t.store()
    t.load("1,c")
    with pytest.raises(HeldBackError, match=r"(?s)--tables t --answer apply.*--answer skip"):
        t.plan()
    assert t.plan(answer="skip").state.horizon.cut == NOW - HOUR - 60
    assert NOW - 9 * HOUR < t.plan(answer="apply").state.horizon.cut < NOW - 4 * HOUR


def test_a_copy_of_the_zone_does_not_make_it_forget_the_clock(t):
    t.load("1,a", age=DAY)
    for age in (9 * HOUR, 8 * HOUR):
        t.changes(age, "U,1,b", zone=-8)
    t.store()
    for age in (9 * HOUR, 8 * HOUR):
        t.changes(age, "U,1,b", zone=-8, landed=2 * HOUR)
    t.store()
    t.load("1,c")
    assert t.plan().state.horizon.clocks.names == 8 * HOUR


def test_a_later_load_file_that_grows_alone_is_the_same_load(t):
    t.load("1,a", age=DAY)
    t.put("S/t/LOAD00000002.csv", "2,b", age=DAY)
    t.store()
    t.put("S/t/LOAD00000002.csv", "2,b", "3,c")
    plan = t.plan()
    assert (plan.replaces, [piece.start for piece in plan.loads]) == (False, [4])


def test_a_first_load_file_that_grows_alone_does_not_drop_the_others(t):
    t.load("1,a", age=DAY)
    t.put("S/t/LOAD00000002.csv", "3,c", age=DAY)
    t.store()
    t.load("1,a", "2,b")
    with pytest.raises(HeldBackError, match="has grown"):
        t.plan()
    assert (t.plan(answer="apply").replaces, t.plan(answer="skip").replaces) == (False, True)


def test_old_changes_are_asked_about_once(t):
    t.changes(30 * DAY, "U,1,b")
    t.store()
    t.load("1,a")
    with pytest.raises(HeldBackError, match="days before the load"):
        t.plan()
    t.store(answer="apply")
    t.changes(29 * DAY, "U,1,c")
    assert len(t.plan().changes) == 1


def test_changes_from_during_a_long_load_are_no_question(t):
    t.changes(20 * HOUR, "U,1,b")
    t.load("1,a")
    assert len(t.plan().pieces) == 2


@pytest.mark.parametrize(
    ("landing", "keeps_one", "is_held"),
    [
        ({}, True, False),
        ({}, False, True),
        ({"files_expire": True}, False, False),
        ({"retention": "7d"}, False, False),
        ({"retention": "90d"}, False, True),
    ],
)
def test_files_that_expire(dry_zone, landing, keeps_one, is_held):
    t = Planner(dry_zone, **landing)
    files = [t.load("1,a", age=40 * DAY), t.changes(30 * DAY, "U,1,b")]
    t.store()
    for path in files[: 1 if keeps_one else 2]:
        path.unlink()
    t.changes(HOUR, "U,1,c")
    if is_held:
        with pytest.raises(HeldBackError, match=r"landing\.files_expire"):
            t.plan()
    plan = t.store(answer="expired" if is_held else None)
    assert (plan.replaces, len(plan.changes)) == (False, 1)


def test_a_reload_that_deletes_the_old_files_first_is_no_truncate(t):
    load = t.load("1,a", age=DAY)
    t.store()
    load.unlink()
    t.put("S/t/LOAD00000001.csv.gz", "1,b")
    assert t.plan().replaces


def test_plan_accounts_for_every_file(dry_zone):
    change, bound = {"op": "c", "after": {"id": 1}}, {"status": "BEGIN", "id": "5", "event_count": None}
    files = {"public.transaction": change, "shop.transaction": bound, "shop": {"ddl": "x"}, "shop.public.a": change}
    for topic, content in files.items():
        dry_zone.land(f"{topic}/1.json.gz", json.dumps(content))
    dry_zone.land("shop.public.a/2.json.tmp", "")
    dry_zone.configure("debezium", exclude_tables=["a", "transaction"])
    assert api.plan(dry_zone.project).passed_over == {
        "include_tables or exclude_tables leaves its table out": [
            "public.transaction/1.json.gz",
            "shop.public.a/1.json.gz",
        ],
        "its name or folder begins with _, or marks it as temporary": ["shop.public.a/2.json.tmp"],
        "its topic holds Debezium's schema changes or transaction bounds": [
            "shop.transaction/1.json.gz",
            "shop/1.json.gz",
        ],
    }


def test_changes_are_replayed_from_before_a_large_load_file_was_begun(t):
    t.load("1,a", age=DAY)
    t.store()
    t.state = replace(t.state, schema=Schema({"id": "string"}, ["id"]))
    t.load(*["2," + "b" * 997] * 2000)
    assert t.plan().state.horizon.cut == NOW - HOUR - 60 - 10
