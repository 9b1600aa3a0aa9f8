"""Compacting tables and folders that lakestow did not write."""

import gzip
import json
from collections import Counter
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from faults import Killed, Killer
from lakestow.cli.main import main
from lakestow.errors import LakestowError
from lakestow.jobs import foreign
from lakestow.jobs.foreign import Foreign, compact_foreign
from lakestow.storage.compaction import in_place
from zones import bag


def compact(spark, **what):
    [table] = compact_foreign(
        Foreign(**{key: str(value) if key == "path" else value for key, value in what.items()}), spark=spark
    ).tables
    return table.compaction.files_before, table.compaction.files_after


def contents(folder):
    return sorted(path.read_bytes() for path in folder.iterdir())


def test_text_keeps_its_header_line_ends_and_compression(tmp_path, spark, capsys):
    texts = {
        "a.csv": b"\xef\xbb\xbfid,v\r\n1,a\r\n2,b",
        "b.csv": b"\xef\xbb\xbfid,v\r\n3,c\r\n",
        "other.csv": b"v,id\nz,9\n",
        "README.md": b"id,v\n",
    }
    texts |= {"p=1/a.csv.gz": gzip.compress(b"id\n1"), "p=1/b.csv.gz": gzip.compress(b"id\n2\n")}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text)
    arguments = ["compact", "--path", str(tmp_path), "--format", "csv", "--json"]
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "--header or --no-header" in capsys.readouterr().err
    main([*arguments, "--header"])
    assert json.loads(capsys.readouterr().out)["tables"][0]["compaction"]["files_after"] == 2
    assert [gzip.decompress(text) for text in contents(tmp_path / "p=1")] == [b"id\n1\n2\n"]
    assert sorted(path.read_bytes() for path in tmp_path.iterdir() if path.name != "p=1") == sorted(
        [b"\xef\xbb\xbfid,v\r\n1,a\r\n2,b\r\n3,c\r\n", texts["other.csv"], texts["README.md"]]
    )


def test_parquet_keeps_its_types_and_nanoseconds(tmp_path, spark):
    def rows(number):
        columns = {
            "at": pa.array([number * 10**18 + 1, -1], pa.timestamp("ns")),
            "n": pa.array([2**64 - 1, None], pa.uint64()),
            "d": [Decimal("1.5"), None],
            "f": [[float(number)], []],
        }
        return pa.table(columns).replace_schema_metadata({"mine": "kept"})

    for kind, options in {"int96": {"use_deprecated_int96_timestamps": True}, "plain": {"compression": "zstd"}}.items():
        (tmp_path / kind).mkdir()
        for number in range(2):
            pq.write_table(rows(number), tmp_path / kind / f"{number}.parquet", **options)
    for number in range(2):  # these do not fit in nanoseconds
        pq.write_table(
            pa.table({"at": pa.array([datetime(9999, 1, 1)], pa.timestamp("us"))}),
            tmp_path / f"{number}.parquet",
            use_deprecated_int96_timestamps=True,
        )
    assert compact(spark, path=tmp_path, format="parquet") == (4, 2)
    for kind in ("int96", "plain"):
        [merged] = (tmp_path / kind).iterdir()
        footer = pq.read_metadata(merged)
        assert (
            pq.read_table(merged).equals(pa.concat_tables([rows(0), rows(1)])) and footer.metadata[b"mine"] == b"kept"
        )
        assert (footer.schema.column(0).physical_type, footer.row_group(0).column(0).compression) == (
            ("INT96", "SNAPPY") if kind == "int96" else ("INT64", "ZSTD")
        )


def test_only_what_is_recognised_is_joined(tmp_path, spark):
    files = {
        "a.xlsx": b"PK",
        "b.xlsx": b"PK",
        "a": b"PAR1 x",
        "b": b"PAR1 y",
        "a.json": b'[{"id": 1}]\n',
        "b.json": b'[{"id": 2}]\n',
        "c.csv": b"\nid\n1\n",
        "d.csv": b"\nid\n2\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert (
        compact(spark, path=tmp_path, format="csv", header=True)
        == compact(spark, path=tmp_path, format="json")
        == (0, 0)
    )
    with pytest.raises(LakestowError, match=f"{tmp_path}/a: "):
        compact(spark, path=tmp_path, format="parquet")
    assert contents(tmp_path) == sorted(files.values())


def test_what_pandas_wrote_and_nan_and_file_modes_are_kept(tmp_path, spark):
    frames = [
        pd.DataFrame(
            {
                "n": pd.array([2**60 + 1, None] * 50, "Int64"),
                "c": pd.Categorical([f"{number}-{n}" for n in range(100)]),
                "x": [1.0] * 100,
            }
        )
        for number in range(2)
    ]
    for folder in ("plain", "indexed", "nan"):
        (tmp_path / folder).mkdir()
    for number, frame in enumerate(frames):
        frame.to_parquet(path := tmp_path / f"plain/{number}.parquet")
        path.chmod(0o600)
        frame.set_axis(pd.RangeIndex(100, 200, name="id")).to_parquet(tmp_path / f"indexed/{number}.parquet")
        pq.write_table(pa.table({"x": [1.0, float("nan")]}), tmp_path / f"nan/{number}.parquet", write_statistics=False)
    assert compact(spark, path=tmp_path, format="parquet") == (4, 2)
    [merged] = (tmp_path / "plain").iterdir()
    pd.testing.assert_frame_equal(
        pd.read_parquet(merged).astype({"c": str}), pd.concat(frames, ignore_index=True).astype({"c": str})
    )
    assert merged.stat().st_mode & 0o777 == 0o600
    assert spark.read.parquet(str(tmp_path / "nan")).where("x > 100").count() == 2


def test_a_kill_at_each_step_loses_and_doubles_nothing(tmp_path, spark, monkeypatch):
    killer = Killer(monkeypatch, "")
    for step in range(1, 40):
        (folder := tmp_path / str(step) / "p=1").mkdir(parents=True)
        for number in range(2):
            (folder / f"{number}.txt").write_text(f"{number}\n")
        killer.steps, killer.limit = 0, step
        try:
            compact(spark, path=folder.parent, format="text")
            break
        except Killed:
            killer.limit = 0
        compact(spark, path=folder.parent, format="text")
        assert contents(folder) == [b"0\n1\n"], step
    assert 5 < step < 39


def test_a_file_that_changes_or_is_still_open_is_not_replaced(tmp_path, spark, monkeypatch):
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(f"{name}\n")
    merge = in_place.run_merges
    with monkeypatch.context() as patch:
        patch.setattr(
            in_place,
            "run_merges",
            lambda *given, **more: (merge(*given, **more), (tmp_path / "b.txt").write_text("changed\n"))[0],
        )
        assert compact(spark, path=tmp_path, format="text") == (0, 0)
    with (tmp_path / "c.txt").open("a") as writer:
        assert compact(spark, path=tmp_path, format="text") == (2, 1)
        writer.write("more\n")
    assert contents(tmp_path) == [b"a\nchanged\n", b"c\nmore\n"]


def test_a_folder_whose_files_are_listed_elsewhere_is_refused(tmp_path):
    write_deltalake(tmp_path / "inner", pa.table({"p": ["a"], "v": [1]}), partition_by=["p"])
    for name in ("_spark_metadata/0", "p=1/a.parquet"):
        (file := tmp_path / "sink" / name).parent.mkdir(parents=True)
        file.write_text("x")
    for path in (tmp_path, tmp_path / "inner/p=a", tmp_path / "sink/p=1"):
        with pytest.raises(LakestowError, match="something else keeps track"):
            compact(None, path=path, format="parquet")


@pytest.mark.long
def test_tables_in_the_catalog(zone, in_hive):
    kinds = {
        name: f"STORED AS {name} PARTITIONED BY (p string)"
        for name in ("textfile", "sequencefile", "rcfile", "avro", "orc", "parquet")
    }
    kinds |= {"bucketed": "STORED AS TEXTFILE CLUSTERED BY (id) INTO 2 BUCKETS"}
    spark_only = {
        "csv": "USING csv OPTIONS (header 'true')",
        "mapped": "USING delta PARTITIONED BY (p) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        "tracked": "USING delta TBLPROPERTIES ('delta.enableRowTracking' = 'true')",
    }
    zone.sql("SET hive.exec.dynamic.partition.mode=nonstrict")
    for name, kind in (kinds | spark_only).items():
        zone.sql(f"CREATE TABLE {{db}}.{name} (id int{', p string' * ('(p string)' not in kind)}) {kind}")
        for number in (0, 2):
            zone.sql(
                f"INSERT INTO {{db}}.{name} SELECT /*+ COALESCE(1) */ int(id), 'a b%' FROM range({number}, {number + 2})"
            )
        assert compact(zone.spark, catalog_table=f"{zone.database}.{name}") == (
            (4, 2) if name == "bucketed" else (2, 1)
        ), name
        zone.sql(f"REFRESH TABLE {{db}}.{name}")
        assert Counter(zone.sql(f"SELECT * FROM {{db}}.{name}")) == bag(*((key, "a b%") for key in range(4))), name
    with in_hive() as hive:
        for name in kinds.keys() - {"parquet", "orc"}:  # stock Spark's ORC is not for Hive 2.3
            assert sorted(hive.run(f"SELECT id FROM {zone.database}.{name}")) == [[str(key)] for key in range(4)], name
        assert sorted(hive.run(f"SELECT id FROM {zone.database}.bucketed TABLESAMPLE (BUCKET 2 OUT OF 2)")) == [
            ["1"],
            ["3"],
        ]


def test_a_delta_table_on_s3_is_compacted_only_where_no_commit_can_be_lost(spark, tmp_path, monkeypatch):
    compacted, root = [], "s3a://bucket/t"
    monkeypatch.setattr(foreign, "_at_path", lambda what: foreign._Found(root, foreign.Merge("delta", [], ""), []))
    monkeypatch.setattr(foreign, "compact_delta", lambda table, *_: compacted.append(table.path) or foreign.Compacted())
    with pytest.raises(LakestowError, match=r"is on S3.*--only-writer"):
        compact_foreign(Foreign(str(tmp_path)), spark=spark)
    assert compacted == []
    compact_foreign(Foreign(str(tmp_path), only_writer=True), spark=spark)
    spark.conf.set("spark.delta.logStore.s3a.impl", "io.delta.storage.S3DynamoDBLogStore")
    try:
        compact_foreign(Foreign(str(tmp_path)), spark=spark)
    finally:
        spark.conf.unset("spark.delta.logStore.s3a.impl")
    assert compacted == [root, root]


def test_a_folder_that_other_machines_may_be_writing_is_left(spark, tmp_path, monkeypatch):
    for number in range(2):
        (tmp_path / f"{number}.csv").write_text(f"{number}\n")
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=tmp_path.as_posix(), fstype="nfs4"),
    ]
    monkeypatch.setattr(foreign.psutil, "disk_partitions", lambda all: mounts)
    with pytest.raises(LakestowError, match=r"shared file system \(nfs4\)"):
        compact_foreign(Foreign(str(tmp_path), "csv", header=False), spark=spark)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["0\n", "1\n"]
    compact_foreign(Foreign(str(tmp_path), "csv", header=False, only_writer=True), spark=spark)
    assert [sorted(path.read_text().split()) for path in tmp_path.iterdir()] == [["0", "1"]]
