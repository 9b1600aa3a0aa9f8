"""Notices that a stored change file was corrected, so that what it used to hold must leave the table.

A file that is only written again, or with more in it, is read on top of its earlier content.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values, with_keys_of
from lakestow.changes.record import CHANGED_AT, FILE, OP, WRITTEN_AT, Schema, is_sequenced, source_position
from lakestow.errors import LakestowError
from lakestow.jobs.restart import gone_files
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.work import Work, columns_of
from lakestow.landing.batch import read_batch, set_aside

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def mark_corrected(work: Work, plan: TablePlan) -> None:
    """A table with a file that is so marked starts again from its landing files."""
    state, source = work.journal.state, work.source
    producer = source.settings.landing.producer
    rewritten = [
        piece.file.name
        for piece in plan.changes
        if (record := state.files.get(piece.file.name)) and record.in_force and piece.version > record.version
    ]
    # A plain file that is overwritten is the next delivery of rows, and says nothing of those that it lacks.
    if not rewritten or producer == "files" or not state.logged or plan.state.generation != state.generation:
        return
    batch = read_batch(work.spark, source, plan.changes, columns_of(state), 0, state.sequenced)
    schema = batch.columns.schema
    log = work.log_of(state).read(schema)
    now = log.limit(0) if batch.records is None else batch.changes(set_aside(batch.records, source)[0])
    now = sql.fenced(now, *now.columns)
    gone = gone_files(source, state)

    for name in rewritten:
        record = state.files[name]
        before = log.where(f"{FILE} = {sql.literal(f'{name}#{record.version}')}")
        may_be_trimmed = record.written <= state.trimmed.written
        lost = _lacking(before, now, schema)
        if lost.isEmpty() and not may_be_trimmed:
            continue
        if producer == "debezium" and _is_next_delivery(before, now):
            continue
        if not gone:
            work.journal.record(replace(state, files=state.files | {name: replace(record, corrected=True)}))
            return
        if not schema.keys or not with_keys_of(lost, now, schema, "left_anti").isEmpty():
            raise LakestowError(
                f"{name} no longer holds some changes that were stored from it. The table cannot start again without "
                f"them, since {gone[0]} is gone. Nothing was applied. Land those changes again, restore the files that "
                "are gone, or reload the table from the source and run store --reload-from TIME."
            )


def _lacking(before: DataFrame, now: DataFrame, schema: Schema) -> DataFrame:
    """The earlier changes that the new content does not have."""
    position = f"IF({is_sequenced()}, {source_position()}, NULL)"
    columns = (*map(sql.name, schema.keys), OP, position, row_values(schema))
    return before.selectExpr(*columns).exceptAll(now.selectExpr(*columns))


def _is_next_delivery(before: DataFrame, now: DataFrame) -> bool:
    """A sink whose offsets begin again writes later events under the old names. So may a job that has no offsets."""
    last, sequenced = before.selectExpr(f"max(unix_micros({WRITTEN_AT}))", f"any({is_sequenced()})").collect()[0]
    if not sequenced:
        return True
    old, new = (rows.selectExpr(source_position(), CHANGED_AT) for rows in (before, now))
    (first,) = now.selectExpr(f"min(unix_micros({WRITTEN_AT}))").collect()[0]
    return first is not None and first > last and old.intersect(new).isEmpty()
