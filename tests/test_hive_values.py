"""Every value comes back from every format, to Spark and to Hive itself, or the write is refused."""

import gzip
import random
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from awkward import AS_TEXT, HIVE_FORMATS, ROWS, TEXTS, TIMES, check_both_readers, land_rows, parsed
from hive_reader import fetch
from lakestow.config.layout import SERDES
from lakestow.config.stored_checks import CODECS
from lakestow.jobs.query import query
from zones import bag, parquet


def test_awkward_values_come_back_from_all_seven_formats(zone, in_hive):
    tables = {name: {"format": name} for name in ("delta", *HIVE_FORMATS)}
    zone.configure_with_catalog("files", tables=tables)
    for name in tables:
        land_rows(zone, f"{name}/1.parquet", ROWS)
    zone.store()
    check_both_readers(zone, in_hive, tables, ROWS)
    assert [row["at"] for row in sorted(zone.records("delta"), key=lambda row: row["id"])][:2] == [
        time.replace(tzinfo=UTC) for time in TIMES[:2]
    ]
    assert query(zone.project, "SELECT `at` FROM avro WHERE id = 1", zone.spark).rows == [
        ["2027-03-28T01:30:00.123456Z"]
    ]


@pytest.mark.long
def test_awkward_values_in_partitions_survive_changes_of_rows_and_shape(zone, in_hive):
    tables = {name: {"format": name} for name in ("delta", *HIVE_FORMATS)}
    tables["commas"] = {"format": "textfile", "text": {"field_delimiter": "\\054", "null_value": "@"}}
    tables["columnar"] = {"format": "rcfile", "text": {"field_delimiter": "|"}}
    zone.configure_with_catalog(
        "files", defaults={"keys": ["id"], "op_column": "op", "partition": {"by": ["text"]}}, tables=tables
    )
    moved = [(row[0], TEXTS[row[0] - 1], *row[2:]) for row in ROWS[5:9]]
    for name in tables:
        land_rows(zone, f"{name}/1.parquet", ROWS, op=["I"] * len(ROWS))
    zone.store()
    for name in tables:
        assert len(zone.sql(f"SELECT DISTINCT stow_by_text FROM {{db}}.{name}")) == len(TEXTS)
        land_rows(
            zone, f"{name}/2.parquet", [*moved, ROWS[0]], op=["U"] * 4 + ["D"], extra=pa.array([7] * 5, pa.int32())
        )
    assert {(result.upserted, result.deleted) for result in zone.store().values()} == {(4, 1)}
    rows = [*ROWS[1:5], *moved, *ROWS[9:]]
    with in_hive() as hive:
        for name in tables.keys() - {"delta"}:
            assert sorted(hive.run(f"SELECT id FROM {zone.database}.{name} WHERE extra = 7")) == [
                ["5"],
                ["6"],
                ["7"],
                ["8"],
            ], name
            assert hive.run(f"SELECT count(*) FROM {zone.database}.{name}") == [[str(len(rows))]]
    for name in tables:
        land_rows(zone, f"{name}/3.parquet", [ROWS[1]], op=["U"], extra=[1 << 40])
    zone.store()
    check_both_readers(zone, in_hive, tables, rows)
    for name in tables:
        assert sorted(zone.sql(f"SELECT id, extra FROM {{db}}.{name} WHERE extra > 0")) == [
            (1, 1 << 40),
            (5, 7),
            (6, 7),
            (7, 7),
            (8, 7),
        ]


def test_what_would_not_come_back_is_refused_before_the_log_has_it(zone):
    cases = {
        "null_text": (
            {"format": "textfile", "text": {"null_value": "NULL"}},
            ["a"],
            ["NULL"],
            '"NULL" would come back from textfile as NULL',
        ),
        "unescaped": (
            {"format": "sequencefile", "text": {"escape": ""}},
            ["a"],
            ["a\x01b"],
            "cannot be held by sequencefile",
        ),
        "early": (
            {"format": "orc"},
            [datetime(2000, 1, 1)],
            [datetime(1960, 1, 1, 0, 0, 0, 1)],
            "cannot be held by orc",
        ),
        "no_such_day": ({"format": "parquet"}, [date(2000, 1, 1)], [date(1582, 10, 10)], 'as "1582-10-15"'),
    }
    zone.configure_with_catalog(
        "files", defaults={"keys": ["id"]}, tables={name: case[0] for name, case in cases.items()}
    )
    for name, (_, _, bad, _) in cases.items():
        zone.land(f"{name}/1.parquet", parquet({"id": [1], "v": bad}))
    for name, result in zone.run().items():
        assert f'{name}/1.parquet, the row with id = "1", column v: ' in result.error
        assert cases[name][3] in result.error
        assert not zone.spark.catalog.tableExists(f"{zone.database}.{name}")
    assert not [*zone.storage.rglob("part-*")]
    zone.land("null_text/1.parquet", parquet({"id": [2], "v": ["null"]}))
    zone.store(tables=("null_text",))
    assert zone.rows("null_text") == bag((2, "null"))


@pytest.mark.long
def test_a_full_load_that_would_not_come_back_publishes_nothing(zone):
    zone.configure_with_catalog(
        "dms",
        tables={
            "empty": {"format": "rcfile"},
            "csv": {"format": "textfile", "serde": SERDES["csv"]},
            "pair": {"format": "avro", "serde": SERDES["columnar"]},
            "lost": {"format": "textfile", "serde": "no.such.SerDe"},
        },
    )
    zone.land("S/EMPTY/LOAD00000001.parquet", parquet({"id": [1, 2], "v": [b"a", b""]}))
    for name in ("CSV", "PAIR", "LOST"):
        zone.land(f"S/{name}/LOAD00000001.parquet", parquet({"id": [1, 2], "v": ["a", "two\nlines"]}))
    errors = {name: result.error for name, result in zone.run().items()}
    assert 'column v: "" cannot be held by rcfile' in errors["empty"]
    assert 'column v: "two\nlines" cannot be held by OpenCSVSerde' in errors["csv"]
    assert "a pair that cannot be read back" in errors["pair"]
    assert "Name its jar under serde_jars" in errors["lost"]
    assert zone.sql("SHOW TABLES IN {db}") == []


@pytest.mark.long
def test_named_serdes(zone):
    json_jar = str(fetch("org.apache.hive.hcatalog", "hive-hcatalog-core", "2.3.10"))
    tables = {
        "csv": {"serde": SERDES["csv"], "serde_properties": '"separatorChar=;,quoteChar=""""' + '"'},
        "json": {"serde": "org.apache.hive.hcatalog.data.JsonSerDe", "serde_jars": json_jar},
        "binary": {"serde": SERDES["binary"], "format": "sequencefile"},
    }
    zone.configure_with_catalog(
        "files", defaults={"format": "textfile", "keys": ["id"], "columns": {"id": "int"}}, tables=tables
    )
    for number, text in enumerate(['id,v\n1,a\n2,"b;""c"""\n', "id,v\n1,é\n"]):
        for name in tables:
            zone.land(f"{name}/{number}.csv", text)
        zone.store()
    for name in tables:
        assert query(zone.project, f"SELECT id, v FROM {name} ORDER BY id", zone.spark).rows == [[1, "é"], [2, 'b;"c"']]
    assert any('"2";"b;' in path.read_text() for path in (zone.storage / "csv").rglob("part-*"))


@pytest.mark.long
def test_every_codec_is_used_and_hive_reads_it(zone, in_hive):
    tables = {
        f"{name}_{codec}": {"format": name, "compression": codec} for name, codecs in CODECS.items() for codec in codecs
    }
    zone.configure_with_catalog("dms", tables=tables)
    rows = [[str(number), f"{number} " + "squeeze me " * 100] for number in range(50)]
    for name in tables:
        zone.land(f"S/{name}/LOAD00000001.csv", "id,v\n" + "".join(f"{key},{value}\n" for key, value in rows))
    zone.store()
    with in_hive() as hive:
        for name in tables:
            size = sum(path.stat().st_size for path in (zone.storage / name).rglob("part-*"))
            assert (size > 50_000) == name.endswith("none"), name
            assert name.endswith("zstd") or sorted(hive.run(f"SELECT id, v FROM {zone.database}.{name}")) == sorted(
                rows
            ), name


@pytest.mark.long
def test_buckets_are_where_hive_looks_for_them(zone, in_hive):
    tables = {
        "numbers": {"format": "orc", "keys": ["id"], "buckets": {"by": ["id"], "count": 7}},
        "words": {
            "format": "parquet",
            "buckets": {"by": ["word"], "count": 16, "sorted_by": ["id"]},
            "partition": {"by": ["part"]},
        },
        "pair": {"format": "textfile", "compression": "gzip", "buckets": {"by": ["word", "id"], "count": 16}},
    }
    zone.configure_with_catalog("files", tables=tables)
    for number in range(2):
        ids = [(n - 3) * 3_000_000_019 + number for n in range(10)]
        for name in tables:
            zone.land(
                f"{name}/{number}.parquet",
                parquet({"id": ids, "word": [f"é🙂{n}" if n % 7 else None for n in ids], "part": [1] * 10}),
            )
        zone.store()
    with in_hive() as hive:
        for name, settings in tables.items():
            count, by, table = (
                settings["buckets"]["count"],
                ", ".join(settings["buckets"]["by"]),
                f"{zone.database}.{name}",
            )
            found = hive.run(f"SELECT INPUT__FILE__NAME, (hash({by}) & 2147483647) % {count}, id FROM {table}")
            assert len({row[2] for row in found}) == len(found) == 20
            assert all(file.rpartition("/")[2].startswith(f"{int(bucket):06d}_0") for file, bucket, _ in found), name
            assert len([*(zone.storage.parent / found[0][0].removeprefix("file:")).parent.glob("0*")]) == count
            last = max(int(row[1]) for row in found)
            sampled = hive.run(f"SELECT id FROM {table} TABLESAMPLE (BUCKET {last + 1} OUT OF {count})")
            assert sorted(sampled) == sorted([row[2]] for row in found if int(row[1]) == last), name


def test_a_folder_with_a_header_and_quotes(zone):
    text = {"field_delimiter": ",", "quote": '"', "null_value": "", "header": "both"}
    settings = {"format": "textfile", "register": False, "text": text, "compression": "gzip"}
    zone.configure("files", tables={"t": settings | {"columns": {"Position": "decimal(38,0)", "Color": "varchar(10)"}}})
    zone.land("t/1.csv", 'Position,Color\n1,"red,\n""ish"""\n')
    zone.store()
    zone.land("t/2.csv", 'Position,Color,More\n2,"",x\n')
    zone.store()
    first, second = sorted(gzip.decompress(path.read_bytes()).decode() for path in (zone.storage / "t").glob("part-*"))
    header = "Position:DECIMAL(38,0),Color:VARCHAR(10),stow_position:STRING,stow_changed_at:TIMESTAMP"
    assert first.startswith(f'{header}\n1,"red,\n""ish""",')
    assert second.startswith(f'{header},More:STRING\n2,"",')
    assert query(zone.project, "SELECT Position, Color, More FROM t ORDER BY 1", zone.spark).rows == [
        ["1", 'red,\n"ish"', None],
        ["2", "", "x"],
    ]


@pytest.mark.long
def test_folders_of_every_kind_hold_awkward_values(zone):
    tables = {name: {"format": name} for name in ("parquet", "orc", "avro", "textfile")}
    tables["headed"] = {
        "format": "textfile",
        "text": {"header": "names", "field_delimiter": "||", "record_delimiter": "\\r\\n"},
        "max_file_size": "1KB",
    }
    tables["quoted"] = {
        "format": "textfile",
        "text": {"header": "types", "field_delimiter": ",", "quote": "'", "escape": "\\"},
    }
    zone.configure("files", defaults={"register": False, "partition": {"by": ["tiny"]}}, tables=tables)
    for name in tables:
        land_rows(zone, f"{name}/1.parquet", ROWS)
    zone.store()
    for name in tables:
        assert sorted(map(parsed, query(zone.project, f"SELECT {AS_TEXT} FROM {name}", zone.spark).rows)) == ROWS, name
    files = [*(zone.storage / "headed").rglob("part-*")]
    assert len(files) > 3 and all(
        path.read_bytes().startswith(b"id||text||") and path.stat().st_size <= 1024 for path in files
    )


@pytest.mark.long
def test_sizes_of_files_and_blocks(zone):
    rng = random.Random(1)
    values = [rng.randbytes(100).hex() for _ in range(20_000)]
    zone.configure_with_catalog(
        "dms",
        tables={
            "small": {"format": "avro", "max_file_size": "1MB"},
            "blocks": {"format": "parquet", "block_size": "1MB"},
        },
    )
    for name in ("small", "blocks"):
        zone.land(f"S/{name}/LOAD00000001.parquet", parquet({"v": values}))
    zone.store()
    assert 500_000 < max(path.stat().st_size for path in (zone.storage / "small").rglob("part-*")) <= 1 << 20
    assert (
        sum(pyarrow.parquet.read_metadata(path).num_row_groups for path in (zone.storage / "blocks").rglob("part-*"))
        >= 4
    )
    assert zone.rows("small") == zone.rows("blocks") == bag(*zip(values))
