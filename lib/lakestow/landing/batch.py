"""Reads a batch of landing files into change records."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import POSITION, RECORD_COLUMNS
from lakestow.errors import BadInputError
from lakestow.landing.columns import Columns, settle
from lakestow.landing.discovery import PRODUCERS
from lakestow.landing.formats.choice import read_rows
from lakestow.landing.formats.rows import IS_HEADER, NAME, ROW, Piece, Reading, Rows
from lakestow.landing.problems import PROBLEM, guarded
from lakestow.landing.records import FILE_PROBLEM, to_records
from lakestow.landing.source import LandingTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Batch:
    records: DataFrame | None  # with their places and problems; None if the files hold nothing
    columns: Columns
    shapes: list[Rows]
    sequenced: bool | None  # whether the source numbers these changes

    def changes(self, records: DataFrame) -> DataFrame:
        """Bare change records. Whatever computes a bad row's position fails, naming the row."""
        position = guarded(guarded(POSITION, PROBLEM, NAME, ROW), FILE_PROBLEM, NAME, "NULL")
        return records.where(f"NOT {IS_HEADER}").selectExpr(
            *(f"{position} AS {name}" if name == POSITION else name for name in RECORD_COLUMNS),
            *map(sql.name, self.columns.schema.columns),
        )


def read_batch(
    spark: SparkSession,
    table: LandingTable,
    pieces: list[Piece],
    known: Columns,
    load_number: int,
    sequenced: bool | None = None,
    exact: bool = True,
) -> Batch:
    settings, producer = table.settings, PRODUCERS[table.settings.landing.producer]
    names = [*known.schema.columns, *(settings.keys or []), *settings.columns, *table.sensitive, "op"]
    names += [settings.landing.header_prefix + name for name in ("change_seq", "change_oper")]
    reading = Reading(spark, exact, frozenset(name.lower() for name in names), bool(table.sensitive))
    shapes = read_rows(reading, pieces, settings.landing.format)
    if not shapes:
        return Batch(None, known, [], sequenced)

    events = [producer.events(rows, table) for rows in shapes]
    columns = settle(known, [(rows.pieces, each.fields) for rows, each in zip(shapes, events, strict=True)], table)
    frames = []
    for rows, each in zip(shapes, events, strict=True):
        if not rows.pieces[0].file.is_load:
            sequenced = _check_sequenced(rows.pieces[0], bool(each.sequence), sequenced)
        frames.append(to_records(rows, each, columns.schema, table, load_number))
    return Batch(reduce(lambda one, other: one.unionByName(other), frames), columns, shapes, sequenced)


def _check_sequenced(piece: Piece, sequenced: bool, so_far: bool | None) -> bool:
    if so_far not in (None, sequenced):
        fault = (
            f"the file has {'a' if sequenced else 'no'} change sequence, unlike the others, so their order is unknown"
        )
        raise BadInputError(
            piece.file.name, fault, "Reload the table from the source, and run store --reload-from TIME"
        )
    return sequenced
