"""What a table should hold, worked out again from its landing files or from its source database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import distinct_changes
from lakestow.changes.output import Output, in_shape
from lakestow.changes.partial import complete, pair_moves
from lakestow.changes.record import ABSENT, BATCH, FILE, OP, POSITION, RECORD_COLUMNS, WRITTEN_AT
from lakestow.changes.resolve import in_force
from lakestow.database.connection import Database
from lakestow.database.reading import reading
from lakestow.jobs.arrivals import with_arrivals
from lakestow.jobs.land_plan import CopyPlan
from lakestow.jobs.pending import stored_piece
from lakestow.jobs.work import Work, columns_of
from lakestow.landing.batch import read_batch, set_aside
from lakestow.landing.columns import names_of
from lakestow.landing.truncates import new_truncates
from lakestow.landing.values import convert

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FILTERED = (OP, POSITION, WRITTEN_AT, ABSENT)


@dataclass(frozen=True)
class Expected:
    events: Output  # each stands alone: a whole row to put, or a delete
    gone: list[str] = field(default_factory=list)  # stored landing files that are no longer as they were
    unjudged: DataFrame | None = None  # rows whose keys are not to be compared


def from_landing_files(work: Work, exact: bool) -> Expected:
    """All events at once. The ledger says only which files and bytes are stored, and where the last reload was cut."""
    state, schema = work.journal.state, work.journal.state.schema
    source = with_arrivals(work.source, state.files)
    present = {
        file.name: replace(file, is_load=True) if source.settings.snapshots else file for file in source.source.files
    }
    stored = {
        name: record for name, record in state.files.items() if record.in_force and name not in source.source.repeats
    }
    pieces = {name: stored_piece(source, present[name], record) for name, record in stored.items() if name in present}
    # A change file that was written again no longer holds its earlier rows.
    gone = sorted(
        name for name, record in stored.items() if not pieces.get(name) or (record.version and not record.is_load)
    )

    frames, unjudged = [sql.no_rows(work.spark, RECORD_COLUMNS | schema.columns)], None
    for is_load in (True, False):
        some = [piece for piece in pieces.values() if piece and piece.file.is_load == is_load]
        is_exact = (
            exact or not is_load or source.settings.on_bad_rows != "fail" or not all(piece.whole for piece in some)
        )
        batch = read_batch(work.spark, source, some, columns_of(state), state.horizon.load_number, exact=is_exact)
        if batch.records is not None:
            good, bad = set_aside(batch.records, source)
            frames.append(sql.fenced(in_shape(batch.changes(good), schema), *_FILTERED))
            unjudged = bad if source.settings.snapshots else None  # such a key keeps the row that it had
    pending = sorted(source.truncates.keys() - set(state.truncates))
    frames += filter(None, [new_truncates(work.spark, source, pending, schema, state.sequenced)])
    if gone and state.logged and not source.settings.snapshots:  # the log keeps every removal
        at_hand = [f"{name}#{piece.version}" for name, piece in pieces.items() if piece]
        listed = work.spark.createDataFrame([(each,) for each in at_hand], f"{FILE} string")
        frames.append(work.log_of(state).read(schema).join(listed, FILE, "left_anti").drop(BATCH))
    events = reduce(lambda one, other: one.unionByName(other), frames).selectExpr("*", f"0L AS {BATCH}")
    events = in_force(work.in_source_order(events, state), state.horizon)
    if not schema.keys or state.horizon.partial or state.horizon.moves or state.sequenced:
        # A copy of an earlier change, delivered later, must not pass for the last of those that share its sequence.
        changes = distinct_changes(events.where(f"{OP} != 'L'"), schema)
        events = (
            changes.unionByName(events.where(f"{OP} = 'L'"))
            if not state.horizon.snapshot
            else distinct_changes(events, schema)
        )
    if schema.keys and state.horizon.moves:
        events = pair_moves(events, schema)
    if schema.keys and state.horizon.partial:
        events = complete(events, schema)
    return Expected(work.output(events.where(f"{OP} != 'B'"), schema), gone, unjudged)


@contextmanager
def from_source(work: Work, database: Database, plan: CopyPlan) -> Iterator[Expected]:
    """The rows can be used inside the block."""
    schema, source = work.journal.state.schema, work.source
    with database.reserved(plan.selection.connections(database)), reading(database, plan.selection) as read:
        held = {names_of(name, source)[-1].lower(): (name, kind) for name, kind in sql.column_types(read.rows).items()}

        def column(name: str, kind: str) -> str:
            own, own_kind = held.get(name.lower(), ("", ""))
            return f"{convert(sql.name(own), own_kind, kind) if own else f'CAST(NULL AS {kind})'} AS {sql.name(name)}"

        given = {OP: "'L'", POSITION: "''"}
        marks = (f"CAST({given.get(name, 'NULL')} AS {kind}) AS {name}" for name, kind in RECORD_COLUMNS.items())
        rows = read.rows.selectExpr(*marks, *(column(name, kind) for name, kind in schema.columns.items()))
        yield Expected(work.output(source.erased.fitted(schema).taken_from(rows) if source.erased else rows, schema))
