"""Reads a batch of landing files into change records."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.erasure import ERASED, Erased
from lakestow.changes.record import CHANGED_AT, OP, POSITION, RECORD_COLUMNS, Schema
from lakestow.errors import BadInputError
from lakestow.landing.columns import Columns, settle
from lakestow.landing.discovery import PRODUCERS
from lakestow.landing.formats.rows import FILE_ORDER, IS_HEADER, NAME, ROW, Piece, Reading, Rows
from lakestow.landing.problems import IS_BAD_ROW, PROBLEM, guarded
from lakestow.landing.records import RAW, to_records
from lakestow.landing.source import LandingTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


QUARANTINE = Schema(
    {"file": "string", "row": "bigint", "column": "string", "reason": "string", "record": "string"}, ["file", "row"]
)


@dataclass(frozen=True)
class Batch:
    records: DataFrame | None  # with their places and problems; None if the files hold nothing
    columns: Columns
    shapes: list[Rows]
    sequenced: bool | None  # whether the source numbers these changes
    erased: Erased | None = None

    def changes(self, records: DataFrame) -> DataFrame:
        """Bare change records. Whatever computes a bad row's position fails, naming the row."""
        position = guarded(POSITION, NAME, ROW)
        if self.erased:  # an erased row is no reason to fail, and its values must not reach a message
            records, position = self.erased.marked(records), f"IF({ERASED} AND {IS_BAD_ROW}, {POSITION}, {position})"
        changes = records.where(f"NOT {IS_HEADER}").selectExpr(
            *(f"{position} AS {name}" if name == POSITION else name for name in RECORD_COLUMNS),
            *map(sql.name, self.columns.schema.columns),
            *[ERASED] * bool(self.erased),
        )
        if not self.erased:
            return changes
        only_loads = all(rows.pieces[0].file.is_load for rows in self.shapes)
        return self.erased.taken_from(changes) if only_loads else self.erased.taken_from_changes(changes)


def set_aside(records: DataFrame, table: LandingTable) -> tuple[DataFrame, DataFrame | None]:
    """The records to apply, and the bad ones that the table's settings send to its quarantine."""
    if table.settings.on_bad_rows == "fail":
        return records, None
    records = sql.fenced(records, PROBLEM)
    return records.where(f"NOT {IS_BAD_ROW}"), records.where(f"{PROBLEM} IS NOT NULL")


def quarantine_rows(bad: DataFrame) -> DataFrame:
    """Bad records as outcomes for a table of QUARANTINE's shape. Any graver problem fails here too."""
    return bad.selectExpr(
        f"{NAME} AS file",
        f"CAST({ROW} AS bigint) AS row",
        f"nullif({PROBLEM}[1], '') AS column",
        f"{PROBLEM}[2] AS reason",
        f"{RAW} AS record",
        f"IF({IS_BAD_ROW}, {FILE_ORDER}, {guarded(FILE_ORDER, NAME, ROW)}) AS {POSITION}",
        f"CAST(NULL AS timestamp) AS {CHANGED_AT}",
        f"'I' AS {OP}",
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
    types = {name.lower(): kind for name, kind in (known.schema.columns | settings.columns).items()}
    reading = Reading(
        spark,
        exact,
        frozenset(name.lower() for name in names),
        types,
        frozenset(map(str.lower, settings.columns)),
        table.sensitive,
    )
    shapes = producer.rows(reading, pieces, table)
    if not shapes:
        return Batch(None, known, [], sequenced)

    events = [producer.events(rows, table) for rows in shapes]
    columns = settle(known, [(rows.pieces, each.fields) for rows, each in zip(shapes, events, strict=True)], table)
    frames = []
    for rows, each in zip(shapes, events, strict=True):
        if not rows.pieces[0].file.is_load:
            sequenced = _check_sequenced(rows.pieces[0], bool(each.sequence), sequenced)
        frames.append(to_records(rows, each, columns.schema, table, load_number))
    erased = table.erased and table.erased.fitted(columns.schema)
    return Batch(reduce(lambda one, other: one.unionByName(other), frames), columns, shapes, sequenced, erased)


def _check_sequenced(piece: Piece, sequenced: bool, so_far: bool | None) -> bool:
    if so_far not in (None, sequenced):
        fault = (
            f"the file has {'a' if sequenced else 'no'} change sequence, unlike the others, so their order is unknown"
        )
        raise BadInputError(
            piece.file.name, fault, "Reload the table from the source, and run store --reload-from TIME"
        )
    return sequenced
