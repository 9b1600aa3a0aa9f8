"""Compaction and clean-up of a project's own tables."""

import json
import threading
import time
from collections import Counter

import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable

from awkward import AS_TEXT, HIVE_FORMATS, ROWS, check_both_readers, land_rows, parsed
from faults import Killer
from lakestow.config.stored_checks import CODECS
from lakestow.storage.compaction import delta as delta_compaction
from streams import ALL, RUNS, Source, check_against_the_model, land_replicate
from zones import HEADERS, bag, parquet, select


def live_files(zone, name):
    if (zone.storage / name / "_delta_log").exists():
        return DeltaTable(zone.storage / name).file_uris()
    return [file for (file,) in zone.sql(f"SELECT DISTINCT input_file_name() FROM {{db}}.{name}")]


def store_in_pieces(zone, names, pieces=3):
    """A load goes to the table a file at a time, so each of these makes a small file."""
    for number in range(pieces):
        for name in names:
            land_rows(zone, f"S/{name}/LOAD0000000{number + 1}.parquet", ROWS[number::pieces])
        zone.store()


def test_compaction_changes_no_value_and_then_has_nothing_to_do(zone):
    tables = {name: {"format": name} for name in ("delta", "parquet", "textfile")}
    zone.configure_with_catalog("dms", defaults={"grace_period": "0s"}, tables=tables)
    store_in_pieces(zone, tables, pieces=2)
    before = {name: live_files(zone, name) for name in tables}
    assert {(done.files_before, done.files_after) for done in zone.compact(dry_run=True).values()} == {(2, 1)}
    assert {name: live_files(zone, name) for name in tables} == before
    assert {(done.files_before, done.files_after) for done in zone.compact().values()} == {(2, 1)}
    for name in tables:
        assert (
            len(live_files(zone, name)) == 1
            and sorted(map(parsed, zone.sql(f"SELECT {AS_TEXT} FROM {{db}}.{name}"))) == ROWS
        )
    [merged] = (zone.storage / "parquet").rglob("part-*")
    footer = pyarrow.parquet.read_metadata(merged)
    assert footer.num_row_groups == 1 and footer.created_by.startswith("parquet-mr-arrow")
    assert not any(zone.compact().values())


@pytest.mark.long
def test_hive_reads_the_same_after_compaction_in_every_format_and_codec(zone, in_hive):
    tables = {name: {"format": name, "partition": {"by": ["flag"]}} for name in HIVE_FORMATS}
    tables |= {f"text_{codec}": {"format": "textfile", "compression": codec} for codec in CODECS["textfile"][1:]}
    tables |= {f"{name}_packed": {"format": name, "compression": "lz4"} for name in ("sequencefile", "rcfile")}
    bare = {
        "bare": {
            "format": "textfile",
            "register": False,
            "compression": "gzip",
            "text": {"header": "both", "field_delimiter": ",", "quote": '"'},
        }
    }
    zone.configure_with_catalog("dms", tables=tables | bare)
    store_in_pieces(zone, tables | bare, pieces=2)
    for name, done in zone.compact().items():
        assert done.files_before == 2 * done.files_after > 0, name
    check_both_readers(zone, in_hive, tables, ROWS)
    assert (
        sorted(map(parsed, select(zone, f"SELECT {AS_TEXT} FROM bare"))) == ROWS
        and len([*(zone.storage / "bare").glob("part-*")]) == 1
    )


@pytest.mark.long
def test_files_of_different_shapes_go_through_spark_and_large_ones_stay(zone):
    tables = {
        "widened": {"format": "parquet"},
        "bare": {"format": "textfile", "register": False},
        "large": {"format": "orc", "target_file_size": "20KB"},
    }
    zone.configure_with_catalog("dms", tables=tables)
    many = "".join(f"{number * 7919 % 100_003},{number**3}\n" for number in range(5000))
    for number, text in enumerate(["id,v\n1,a\n", "id,v,w\n2,b,c\n", "id,v,w\n3,b,c\n"]):
        for name in tables:
            zone.land(f"S/{name}/LOAD0000000{number + 1}.csv", text + many * (name == "large" and not number))
        zone.store()
    large = max((zone.storage / "large").rglob("part-*"), key=lambda path: path.stat().st_size)
    before = {name: Counter(select(zone, f"SELECT id, v, w FROM {name}")) for name in tables}
    assert {name: (done.files_before, done.files_after) for name, done in zone.compact().items()} == {
        "widened": (3, 1),
        "bare": (3, 1),
        "large": (2, 1),
    }
    assert {name: Counter(select(zone, f"SELECT id, v, w FROM {name}")) for name in tables} == before
    assert large.name in [path.rpartition("/")[2] for path in live_files(zone, "large")]


def test_a_lone_hollow_file_is_rewritten_and_a_trimmed_log_keeps_its_deletes(zone):
    zone.configure("replicate", tables={"t": {"log_retention": "0s"}})
    columns = [("id", "INT4"), ("v", "STRING")]
    zone.land_described("S.t/LOAD1.csv", columns, [(key, "a") for key in range(2, 6)], ["id"])
    zone.land_described(
        "S.t__ct/20270102-000000003.csv",
        HEADERS + columns,
        [("3", "D", 1, None), ("4", "D", 2, None), ("5", "I", 9, "goes"), ("6", "D", 9, None)],
        ["id"],
    )
    zone.store()
    done = zone.compact()["t"]
    assert (done.files_before, done.files_after, done.trimmed_changes) == (1, 1, 1)
    assert zone.sql(f"DESCRIBE HISTORY delta.`{zone.storage}/t`")[0][4] == "OPTIMIZE"
    assert pyarrow.parquet.read_table(*live_files(zone, "t"))["id"].to_pylist() == [3, 4, 5]
    zone.land_described(
        "S.t__ct/20270102-000000001.csv", HEADERS + columns, [("1", "I", 1, "late"), ("2", "U", 3, "late")], ["id"]
    )
    zone.store()
    assert zone.rows("t") == bag((3, "late"), (4, "a"), (5, "a"))


@pytest.mark.long
def test_delta_files_keep_their_key_order_and_old_ones_are_vacuumed(zone):
    tables = {"ordered": lambda n: range(n * 1000, n * 1000 + 1000), "mixed": lambda n: range(n, 6000, 6)}
    zone.configure(
        "files",
        defaults={"keys": ["id"], "target_file_size": "100KB", "vacuum_retention": "0s", "max_batch_size": "1B"},
    )
    for name, keys in tables.items():
        for number in (3, 0, 5, 1, 4, 2):
            zone.land(
                f"{name}/{number}.parquet",
                parquet({"id": list(keys(number)), "v": [str(key**5) for key in keys(number)]}),
            )
    zone.store()
    for name, done in zone.compact().items():
        adds = pa.table(DeltaTable(zone.storage / name).get_add_actions(flatten=True)).sort_by("min.id")
        lows, highs = adds["min.id"].to_pylist(), adds["max.id"].to_pylist()
        assert 1 < len(lows) < 6 and lows == [0] + [high + 1 for high in highs[:-1]], name
        assert zone.rows(name) == bag(*((key, str(key**5)) for key in range(6000)))
        assert done.deleted_files >= 6 and len([*(zone.storage / name).glob("part-*")]) == len(lows)


@pytest.mark.slow
def test_a_delete_while_a_compaction_runs_stays(zone, monkeypatch):
    zone.configure("files", defaults={"max_batch_size": "1B"})
    for number in range(2):
        zone.land(f"t/{number}.csv", f"id\n{number}\n")
    zone.store()
    merge = delta_compaction.run_merges
    monkeypatch.setattr(
        delta_compaction,
        "run_merges",
        lambda *given: (merge(*given), zone.sql(f"DELETE FROM delta.`{zone.storage}/t` WHERE id = '0'"))[0],
    )
    assert "Another writer" in zone.run(stores=False, compacts="all")["t"].error
    assert zone.rows("t") == bag(("1",))


@pytest.mark.long
def test_a_compaction_and_a_store_started_together(zone):
    tables = {name: {"format": name} for name in ("delta", "avro")}
    zone.configure_with_catalog("files", state={"lease_wait": "5min"}, defaults={"max_batch_size": "1B"}, tables=tables)
    for numbers in ((0, 1), (2,)):
        for name in tables:
            for number in numbers:
                zone.land(f"{name}/{number}.csv", f"id\n{number}\n")
        done = []
        other = threading.Thread(target=lambda done=done: done.append(zone.compact()))
        other.start()
        zone.store()
        other.join()
    assert {name: each.files_before >= 2 for name, each in done[0].items()} == {"delta": True, "avro": True}
    assert zone.rows("delta") == zone.rows("avro") == bag(("0",), ("1",), ("2",))


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [{"format": "avro", "partition": {"by": ["p"]}}, {"format": "textfile", "register": False}],
    ids=["catalog", "bare"],
)
def test_a_kill_at_each_step_of_a_compaction(zone, monkeypatch, settings):
    zone.configure_with_catalog("dms", defaults=settings | {"grace_period": "0s"})
    expected, killer = [], Killer(monkeypatch, "t")
    for step in range(1, 30):
        for _ in range(1 + (step == 1)):
            expected += [(str(len(expected)), "a"), (str(len(expected)), "b")]
            zone.land(
                f"S/t/LOAD{len(expected):08d}.csv", "id,p\n" + "".join(f"{key},{p}\n" for key, p in expected[-2:])
            )
            zone.store()
        died = killer.run(zone, step, stores=False, compacts="all")
        zone.compact()
        assert Counter(select(zone, "SELECT id, p FROM t")) == bag(*expected), step
        assert len([*(zone.storage / "t").rglob("part-*")]) == 1 + ("partition" in settings), step
        if not died:
            break
    assert 5 < step < 29


@pytest.mark.long
def test_the_model_holds_with_the_log_trimmed_after_every_run(zone):
    tables = {
        "plain": (Source(31, key_updates=True), {"keep": ["current"]}),
        "all": (Source(32), {"keep": ALL}),
        "partial": (
            Source(33, in_order=True, partial=True, key_updates=True),
            {"keep": ["current"], "partial_updates": True},
        ),
    }
    zone.configure(
        "replicate", defaults={"log_retention": "0s"}, tables={name: settings for name, (_, settings) in tables.items()}
    )
    trimmed = Counter()
    for run in range(RUNS):
        for name, (source, _) in tables.items():
            land_replicate(zone, name, source, run)
        zone.store()
        trimmed.update({name: done.trimmed_changes for name, done in zone.compact().items()})
        for name, (source, settings) in tables.items():
            check_against_the_model(zone, name, source, settings)
    assert min(trimmed[name] for name in tables) > 100, trimmed
    zone.land_described(
        "S.partial__ct/20270104-000000000.csv",
        [*HEADERS, ("stream", "INT4"), ("part", "STRING"), ("text", "STRING")],
        [("5", "U", 1, "a", None)],
        ["stream", "part"],
    )
    assert "older than what the change log still holds" in zone.run()["partial"].error


@pytest.mark.long
@pytest.mark.parametrize("format_name", ["delta", "orc"])
def test_retention_drops_old_changes_and_closed_versions(zone, format_name):
    zone.configure_with_catalog(
        "dms", tables={"t": {"keys": ["id"], "keep": ALL, "retention": "30d", "format": format_name}}
    )
    today = time.strftime("%Y%m%d", time.gmtime())
    for day, rows in [("20200101", "I,1,a\nI,2,a\n"), ("20200102", "U,1,b\n"), (today, "U,1,c\n")]:
        zone.land(f"S/t/{day}-000000000.csv", f"Op,id,v\n{rows}")
    assert zone.store(compacts="due")["t"].compaction.expired_rows == 4
    assert select(zone, "SELECT id, v FROM t_history ORDER BY 1, 2") == [("1", "b"), ("1", "c"), ("2", "a")]
    assert select(zone, "SELECT id, v FROM t_changes") == [("1", "c")]


def test_landing_files_go_only_when_stored_and_old_and_run_then_needs_no_spark(zone):
    long_ago = time.time() - 3 * 86400
    zone.configure("files", landing={"retention": "2d", "archive": "archive"}, defaults={"columns": {"id": "int"}})
    for name, text, at in [
        ("t/1.csv", "id\n1\n", long_ago),
        ("t/2.csv", "id\n2\n", None),
        ("bad/1.csv", "id\nx\n", long_ago),
    ]:
        zone.land(name, text, at)
    zone.run()
    assert len([*zone.landing.rglob("*.csv")]) == 3  # store alone never touches them
    assert zone.run(compacts="due")["t"].compaction.landing_files == 1
    assert sorted(str(path.relative_to(zone.folder)) for path in zone.folder.rglob("*.csv")) == [
        "archive/t/1.csv",
        "landing/bad/1.csv",
        "landing/t/2.csv",
    ]
    zone.spark = object()
    assert zone.store(compacts="due", tables=("t",))["t"].notes == []
    assert (
        zone.rows("t") == bag((1,), (2,))
        and json.loads((zone.storage / "_lakestow/ledger/t.json").read_text())["state"]["tidied"]["writes"] == 0
    )


@pytest.mark.long
def test_a_repeat_is_known_after_the_log_and_the_changes_have_forgotten_it(zone):
    zone.configure(
        "replicate", tables={"t": {"keep": ["current", "changes"], "retention": "30d", "log_retention": "0s"}}
    )
    for name, more in [("20200101-000000000", []), ("20200102-000000000", [("2", "I", 3)])]:
        zone.land_described(f"S.t__ct/{name}.csv", [*HEADERS, ("id", "INT4")], [("1", "I", 1), ("3", "I", 2), *more])
        zone.store()
        assert zone.compact()["t"].trimmed_changes
    assert zone.rows("t") == bag((1,), (2,), (3,))
