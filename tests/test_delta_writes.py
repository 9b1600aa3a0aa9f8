"""The two ways of changing a Delta table must agree, and neither may overrun another writer."""

import random
from collections import Counter

import pytest
from pyroaring import BitMap64

from lakestow.changes.key_filter import KeyFilter
from lakestow.changes.record import Schema
from lakestow.errors import LakestowError
from lakestow.jvm import is_connect
from lakestow.storage import delta
from lakestow.storage.delta import DeltaTable
from lakestow.storage.delta_transaction import Transaction
from lakestow.storage.delta_vectors import Vectors
from lakestow.storage.table import Hints, Written
from zones import bag, parquet

SCHEMA = Schema({"id": "int", "v": "string"}, ["id"])
FEW = Hints(few=True, rows=10)


def outcomes(spark, *rows, value="v"):
    """Each row is an operation, a key, a value and a position."""
    values = ", ".join(f"('{op}', {'NULL' if key is None else key}, '{v}', '{at}')" for op, key, v, at in rows)
    columns = f"col1 AS stow_op, int(col2) AS id, col3 AS `{value}`, col4 AS stow_position"
    return spark.sql(f"SELECT {columns}, timestamp(NULL) AS stow_changed_at FROM VALUES {values}").coalesce(1)


def made(zone, name="t", schema=SCHEMA):
    table = DeltaTable(zone.spark, str(zone.storage / name), deletion_vectors=True)
    rows = outcomes(zone.spark, *(("I", key, "first", "10 a") for key in range(4)), value=list(schema.columns)[1])
    table.append(rows.drop("stow_op"), schema, 1)
    return table


def rows_of(table):
    return Counter(tuple(row[:3]) for row in table.read().collect())


def operations(zone, name="t"):
    return [row[4] for row in zone.spark.sql(f"DESCRIBE HISTORY delta.`{zone.storage / name}`").collect()]


@pytest.mark.portable
def test_one_pass_gives_what_merge_gives(zone):
    """With older, equal and newer outcomes, NULL keys and mapped names, and on past a checkpoint."""
    rng, schema = random.Random(7), Schema({"id": "int", "a b": "string"}, ["id"])
    swapped, merged = made(zone, "swapped", schema), made(zone, "merged", schema)
    zone.sql(f"ALTER TABLE {swapped.name} SET TBLPROPERTIES ('delta.checkpointInterval' = '3')")
    for number in range(5):
        keys = rng.sample([None, *range(6)], 5)
        rows = [
            (rng.choice("UUD"), key, f"{number}", f"1{rng.randrange(number + 2)} {rng.choice('ab')}") for key in keys
        ]
        batch, hints = outcomes(zone.spark, *rows, value="a b"), {"few": number % 2 == 0, "revisions": number > 2}
        written = swapped.put_and_remove(batch, schema, Hints(rows=5, **hints))
        assert vars(written) == vars(merged.put_and_remove(batch, schema, Hints(**hints)))
        assert rows_of(swapped) == rows_of(merged)
    assert ("MERGE" in operations(zone, "swapped")) == is_connect(zone.spark) and "MERGE" in operations(zone, "merged")
    version = swapped.version()
    assert swapped.put_and_remove(batch, schema, FEW) == Written(0, 0) and swapped.version() == version


@pytest.mark.portable
def test_merge_takes_a_delete_of_a_null_key_whether_or_not_it_is_stored(zone):
    table = made(zone)
    batch = outcomes(zone.spark, ("D", None, "", "13"), ("U", 1, "new", "13"))
    assert table.put_and_remove(batch, SCHEMA, Hints()) == Written(1, 0)
    table.put_and_remove(outcomes(zone.spark, ("I", None, "none", "12")), SCHEMA, Hints())
    assert table.put_and_remove(batch, SCHEMA, Hints()) == Written(0, 1)
    assert zone.rows("t") == bag((0, "first"), (1, "new"), (2, "first"), (3, "first"))


def test_vectors_that_delta_wrote_are_kept_and_only_files_in_range_are_read(zone):
    table = made(zone)
    table.remove("id = 0")
    before = set(zone.storage.glob("t/*.parquet"))
    table.append(outcomes(zone.spark, ("I", 100, "far", "10 a")).drop("stow_op"), SCHEMA, 2)
    (far,) = set(zone.storage.glob("t/*.parquet")) - before
    far.rename(zone.folder / "aside")
    batch = outcomes(zone.spark, ("D", 0, "", "11"), ("D", 1, "", "11"), ("U", 2, "new", "11"))
    hints = Hints(KeyFilter("bigint", 0, 2, batch, "id"), few=True, rows=3, newest=True)
    assert table.put_and_remove(batch, SCHEMA, hints) == Written(1, 1)
    (zone.folder / "aside").rename(far)
    assert zone.rows("t") == bag((2, "new"), (3, "first"), (100, "far"))
    assert zone.sql(f"SELECT min(id), count(*) FROM {table.name}") == [(2, 3)]  # which Delta takes from statistics


def test_a_table_with_a_change_feed_or_a_dropped_column_is_merged(zone):
    table = made(zone)
    batch = outcomes(zone.spark, ("U", 1, "new", "11"))
    table.put_and_remove(batch.drop("v"), Schema({"id": "int"}, ["id"]), FEW)
    assert (1, "first", "11") in rows_of(table)
    zone.sql(f"ALTER TABLE {table.name} SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')")
    table.put_and_remove(outcomes(zone.spark, ("U", 2, "new", "12")), SCHEMA, FEW)
    assert operations(zone).count("MERGE") == 2


@pytest.mark.portable
def test_a_commit_fails_if_another_came_between(zone, monkeypatch):
    if not delta.plain_transaction(zone.spark, made(zone).path):
        pytest.skip("Delta's own statements do these writes")
    table = DeltaTable(zone.spark, str(zone.storage / "t"), before_commit=lambda: table.remove("id = 3"))
    with pytest.raises(LakestowError, match="Another writer"):
        table.put_and_remove(outcomes(zone.spark, ("U", 9, "new", "11")), SCHEMA, FEW)

    rows, write = outcomes(zone.spark, ("I", 7, "once", "12")).drop("stow_op"), Transaction.write

    def overtaken(*arguments):
        monkeypatch.undo()
        table.append(rows, SCHEMA, 2)
        return write(*arguments)

    monkeypatch.setattr(Transaction, "write", overtaken)
    with pytest.raises(LakestowError, match="Another writer"):
        table.append(rows, SCHEMA, 2)
    table.append(rows, SCHEMA, 2)
    assert zone.rows("t") == bag((0, "first"), (1, "first"), (2, "first"), (7, "once"))


def test_a_damaged_vector_is_refused(tmp_path):
    bitmaps = [BitMap64([0, 5, 1 << 33]), BitMap64(range(70_000))]
    vectors = Vectors(str(tmp_path)).write(bitmaps)
    assert list(map(Vectors(str(tmp_path)).read, vectors)) == bitmaps
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5] + b"wrong")
    with pytest.raises(LakestowError, match="gone or damaged"):
        Vectors(str(tmp_path)).read(vectors[1])


@pytest.mark.portable
def test_a_column_may_have_the_name_of_sparks_hidden_one(zone):
    if is_connect(zone.spark):
        pytest.skip("Delta's MERGE cannot take that name in a table with deletion vectors")
    zone.configure("files", defaults={"keys": ["id"]})
    for number in range(2):
        zone.land(f"t/{number}.parquet", parquet({"id": [number, 9], "_metadata": ["a", str(number)]}))
        zone.store()
    assert zone.rows("t") == bag((0, "a"), (1, "a"), (9, "1"))
