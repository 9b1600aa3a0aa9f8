"""The truncates in a table's DDL history, as change records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import CHANGE_STAGE, CHANGED_AT, OP, POSITION, RECORD_COLUMNS, WRITTEN_AT, Schema
from lakestow.errors import LakestowError
from lakestow.landing.discovery import PRODUCERS
from lakestow.landing.source import LandingTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def new_truncates(
    spark: SparkSession, table: LandingTable, seen: list[str], schema: Schema, sequenced: bool | None
) -> DataFrame | None:
    new = {sequence: time for sequence, time in table.truncates.items() if sequence not in seen}
    if new and (loaded := _load_begun(table)):  # a load already reflects the truncates before it
        new = {sequence: time for sequence, time in new.items() if time is None or time >= loaded}
    if not new:
        return None
    if sequenced is False:
        raise LakestowError(
            "The source table was truncated, but its changes have no change_seq to place that by. "
            "Switch that header column on, reload the table, and run store --reload-from TIME."
        )
    rows = ", ".join(f"({sql.literal(sequence)}, {time or 'NULL'})" for sequence, time in new.items())
    time = "timestamp_seconds(double(time))"
    given = {OP: "'T'", POSITION: f"concat('{CHANGE_STAGE}', sequence, ' ')", CHANGED_AT: time}
    given[WRITTEN_AT] = f"coalesce({time}, current_timestamp())"
    columns = (
        f"CAST({given.get(n, 'NULL')} AS {kind}) AS {sql.name(n)}"
        for n, kind in (RECORD_COLUMNS | schema.columns).items()
    )
    return spark.sql(f"SELECT * FROM VALUES {rows} truncates(sequence, time)").selectExpr(*columns)


def _load_begun(table: LandingTable) -> float | None:
    """By the .dfm files alone: a modification time may be that of a copy."""
    producer = PRODUCERS[table.settings.landing.producer]
    times = (producer.describe(file, table.settings).written for file in table.source.files if file.is_load)
    return min(filter(None, times), default=None)
