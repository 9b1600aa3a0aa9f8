"""Reads the files of a full load, which go straight to the table, and checks them as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values
from lakestow.changes.record import POSITION, TRIMMED, Schema
from lakestow.landing.batch import Batch, read_batch, set_aside
from lakestow.landing.columns import Columns
from lakestow.landing.formats.rows import FILE_ID, IS_HEADER, ROW, Piece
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
    from pyspark.sql.functions import expr

    keys = batch.columns.schema.keys
    # Keys that only share a hash count as repeated, which costs the exact read and nothing else.
    group = f"xxhash64({sql.names(keys)}, {', '.join(f'{sql.name(key)} IS NULL' for key in keys)})" if keys else FILE_ID
    unsound = f"{SHAPE_PROBLEM} IS NOT NULL AND ({SHAPE_PROBLEM}[0] = 'file' OR NOT {IS_HEADER})"
    per_key = records.groupBy(expr(f"IF({IS_HEADER}, {FILE_ID}, {group})")).agg(
        expr(f"max({FILE_ID}) AS file"),
        expr("count(*) AS lines"),
        expr(f"count_if({IS_HEADER}) AS headers"),
        expr(f"count_if({unsound}) AS unsound"),
        expr(f"sum({TRIMMED}) AS trimmed"),
    )
    totals = per_key.groupBy("file").agg(
        *(expr(f"sum({name}) AS {name}") for name in ("lines", "headers", "unsound", "trimmed")),
        expr("max(lines) AS copies"),
    )
    found = {row.file: row for row in totals.collect()}
    count = trimmed = 0
    for rows in batch.shapes:
        for piece in rows.pieces:
            file = found.get(piece.id)
            lines, headers = (file.lines, file.headers) if file else (0, 0)
            if file and (file.unsound or (keys and file.copies > 1)):
                return None
            if headers != rows.headers or piece.description.rows not in (None, lines - headers):
                return None
            count, trimmed = count + lines - headers, trimmed + (file.trimmed if file else 0)
    return Load(batch.changes(records), batch.columns, count, trimmed)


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
