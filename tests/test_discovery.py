import pytest

from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs.store import store
from lakestow.landing.discovery import discover
from lakestow.landing.source import name_order


def found(zone, *names):
    for name in names:
        zone.land(name, "a\n")
    tables = discover(zone.project, {}).tables
    return {
        name: [
            (f.name.rpartition("/")[2], f.is_load)
            for f in sorted(t.source.files, key=lambda f: (not f.is_load, f.order))
        ]
        for name, t in tables.items()
    }


def test_replicate_layout(dry_zone):
    assert found(
        dry_zone.configure("replicate"),
        "S.A/LOAD00000001.csv",
        "S.A/LOAD00000001.dfm",
        "S.A/20270101-000000000.csv",
        "S.A__ct/partition_name=20270101T000000_20270101T080000/20270101-010000000.csv",
        "S.A__ct/.20270101-020000000.csv.crc",
        "S.B/20270101-000000000.csv",
        "attrep_status/1.csv",
        "S.attrep_history/1.csv",
        "endpoint00000001.csv",
    ) == {
        "a": [("LOAD00000001.csv", True), ("20270101-010000000.csv", False)],
        "b": [("20270101-000000000.csv", False)],
    }


def test_dms_layout(dry_zone):
    assert found(
        dry_zone.configure("dms"),
        "S/A/01-02-2027/20270201-000000000.csv",
        "S/A/31-01-2027/20270131-000000000.csv",
        "S/A/p1/LOAD0000000A.csv",
        "S/A/SEGMENT1_LOAD00000001.csv",
        "S/awsdms_status/LOAD00000001.csv",
    ) == {
        "a": [
            ("LOAD0000000A.csv", True),
            ("SEGMENT1_LOAD00000001.csv", True),
            ("20270131-000000000.csv", False),
            ("20270201-000000000.csv", False),
        ]
    }


def test_files_sort_as_people_read_them():
    names = ["a 2.csv", "a.csv", "a2.csv", "a10.csv", "b.csv"]
    assert sorted(set(names), key=name_order) == names


def test_exclude_wins_over_include(dry_zone):
    dry_zone.configure("files", include_tables=["ORD%", "tmp%"], exclude_tables=["tmp_%"])
    assert list(found(dry_zone, "orders/1.csv", "Order Lines/1.csv", "tmp_a/1.csv", "tmpb.csv", "x/1.csv")) == [
        "order_lines",
        "orders",
        "tmpb",
    ]


def test_two_sources_with_one_name_need_source_table(dry_zone):
    assert found(dry_zone.configure("dms"), "A/T/LOAD1.csv", "B/T/LOAD1.csv") == {}
    assert "A.T and B.T would both be stored as t" in discover(dry_zone.project, {}).clashes["t"]
    tables = discover(dry_zone.configure("dms", tables={"t": {}, "other": {"source_table": "b.t"}}).project, {}).tables
    assert {name: table.source.full_name for name, table in tables.items()} == {"t": "A.T", "other": "B.T"}


def test_a_table_may_have_its_own_folder_and_producer(dry_zone):
    dry_zone.configure("dms", tables={"rates": {"landing": {"producer": "files", "path": "elsewhere"}}})
    assert found(dry_zone, "../elsewhere/2027/1.csv") == {"rates": [("1.csv", False)]}


def test_a_sensitive_column_of_no_table_is_refused(dry_zone):
    with pytest.raises(SettingsError, match="did you mean customers"):
        found(dry_zone.configure("files", sensitive_columns=["custmers.ssn"]), "customers/1.csv")


def test_a_storage_folder_belongs_to_one_project(dry_zone):
    store(dry_zone.configure("files").project)
    with pytest.raises(LakestowError, match="belongs to the project 'test'"):
        store(dry_zone.configure("files", project="other").project)


def test_someone_elses_folder_is_left_alone(dry_zone):
    dry_zone.land("../storage/thesis.txt", "mine")
    with pytest.raises(LakestowError, match="lakestow did not make it"):
        store(dry_zone.configure("files").project)
    assert [path.name for path in dry_zone.storage.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("producer", "name"), [("replicate", "task/S.A/LOAD1.csv"), ("dms", "task/HR/EMP/20270102-000000000.csv")]
)
def test_a_landing_path_that_is_too_high_is_refused(dry_zone, producer, name):
    dry_zone.configure(producer).land(name, "id\n1\n")
    assert ["further down" in result.error for result in dry_zone.run().values()] == [True]


@pytest.mark.parametrize("settings", [{"keys": ["id"]}, {"snapshots": True}])
def test_dates_that_do_not_sort_are_refused_where_names_decide(dry_zone, settings):
    for name in ("odd/at 31-12-2026", "odd/at 01-01-2027", "even/2026-12-31-2030", "even/2027-01-01-1915"):
        dry_zone.land(f"{name}.csv", "id\n1\n")
    dry_zone.configure("files", defaults=settings)
    with pytest.raises(LakestowError, match=r"odd/at 31-12-2026\.csv: .* Put the year first"):
        dry_zone.plan("odd")
    assert dry_zone.plan("even").pieces
    assert len(dry_zone.configure("files", defaults={"keys": ["id"], "order_by": ["id"]}).plan("odd").pieces) == 2
