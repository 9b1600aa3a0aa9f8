"""Reads the files of a full load, which go straight to the table, and checks them as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values
from lakestow.changes.record import POSITION, TRIMMED, Schema
from lakestow.config.types import INTEGER_DIGITS
from lakestow.landing.batch import Batch, read_batch, set_aside
from lakestow.landing.columns import Columns
from lakestow.landing.formats.rows import IS_HEADER, ROW, WEIGHT, Piece
from lakestow.landing.problems import PROBLEM, Problem, first_problem
from lakestow.landing.records import SHAPE_PROBLEM
from lakestow.landing.source import LandingTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Load:
    rows: DataFrame | None  # one for each key; None if the files hold nothing
    columns: Columns
    count: int = 0
    trimmed: int = 0
    bad: DataFrame | None = None


def read_load(
    spark: SparkSession,
    table: LandingTable,
    pieces: list[Piece],
    known: Columns,
    load_number: int,
    exact: bool,
) -> Load:
    """Most loads hold one row a line and each key once. Those are written with no shuffle."""
    if not exact and table.settings.on_bad_rows == "fail" and all(piece.whole for piece in pieces):
        batch = read_batch(spark, table, pieces, known, load_number, exact=False)
        if batch.records is None:
            return Load(None, known)
        if load := _if_plain(batch, batch.records):
            return load
    batch = read_batch(spark, table, pieces, known, load_number)
    if batch.records is None:
        return Load(None, known)
    good, bad = set_aside(batch.records, table)
    rows = batch.changes(_one_row_a_key(good, batch.columns.schema, table))
    count, trimmed = rows.selectExpr(f"count({POSITION})", f"coalesce(sum({TRIMMED}), 0)").collect()[0]
    return Load(rows, batch.columns, count, trimmed, bad)


def _if_plain(batch: Batch, records: DataFrame) -> Load | None:
    """One pass that reads only the keys and the rows' shape. Any doubt leaves the load to the exact read."""
    from pyspark.sql.functions import expr

    group, bit = _slots(batch.columns.schema)
    is_row = f"NOT {IS_HEADER}"
    unsound = f"{SHAPE_PROBLEM} IS NOT NULL AND ({SHAPE_PROBLEM}[0] = 'file' OR {is_row})"
    # Rows weighted by their file add up as promised only if each file has its own count.
    sums = {"rows": f"int({is_row})", "headers": f"int({IS_HEADER})", "weight": f"IF({is_row}, {WEIGHT}, 0)"}
    sums |= {"unsound": f"int({unsound})", "trimmed": TRIMMED}
    slots = records.groupBy(expr(group)).agg(
        expr(f"bit_count(bit_or(IF({is_row}, {bit}, 0L))) AS keys"),
        *(expr(f"sum({value}) AS {name}") for name, value in sums.items()),
    )
    found = slots.selectExpr(*(f"coalesce(sum({name}), 0) AS {name}" for name in ("keys", *sums))).collect()[0]
    headers = sum(rows.headers * len(rows.pieces) for rows in batch.shapes)
    weight = sum(piece.weight * (piece.description.rows or 0) for rows in batch.shapes for piece in rows.pieces)
    repeats = batch.columns.schema.keys and found.keys != found.rows
    if found.unsound or repeats or (found.headers, found.weight) != (headers, weight):
        return None
    rows = batch.changes(records)
    return Load(rows, batch.columns, rows.count() if batch.erased else found.rows, found.trimmed)


def _slots(schema: Schema) -> tuple[str, str]:
    """A group and a bit for each key. Whole numbers share a group 64 at a time, which spares most of a shuffle."""
    keys = [sql.name(key) for key in schema.keys]
    if len(keys) == 1 and schema.columns[schema.keys[0]] in INTEGER_DIGITS:
        return f"shiftright({keys[0]}, 6)", f"shiftleft(1L, int(coalesce({keys[0]}, 0) & 63))"
    # Keys that only share a hash count as repeated, which costs the exact read and nothing else.
    return f"xxhash64({', '.join(f'{key}, {key} IS NULL' for key in keys)})" if keys else "'all'", "1L"


def _one_row_a_key(records: DataFrame, schema: Schema, table: LandingTable) -> DataFrame:
    """Between files the later one wins, since a row can move while segments are read. One file is one
    query's result, so different rows under one key there mean that the keys are wrong."""
    if not schema.keys:
        return records
    window = f"PARTITION BY {sql.names(schema.keys)} ORDER BY {POSITION}, {ROW}"
    row = f"named_struct('place', {POSITION}, 'row', {ROW}, 'values', {row_values(schema)}, 'good', {PROBLEM} IS NULL)"
    neighbours = records.selectExpr(
        "*",
        f"lag({row}) OVER ({window}) AS stow_previous",
        f"lead({PROBLEM} IS NULL, 1, false) OVER ({window}) AS stow_replaced",
    )
    clash = Problem(
        f"stow_previous.good AND stow_previous.place = {POSITION} AND stow_previous.values != {row_values(schema)}",
        "concat('the row has the key of row ', stow_previous.row, ' but other values')",
        f"Correct {table.setting('keys')}, which is ({', '.join(schema.keys)}), or the file",
    )
    checked = neighbours.selectExpr(
        *(sql.name(name) for name in records.columns if name != PROBLEM),
        f"coalesce({PROBLEM}, {first_problem([clash])}) AS {PROBLEM}",
        "stow_replaced",
    )
    return checked.where(f"NOT stow_replaced OR {PROBLEM} IS NOT NULL")
