"""Keeps `<table>_history`: every version of every row."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.history import as_events, closed_by, corrections, history_schema, keyless_versions, versions
from lakestow.changes.output import Output
from lakestow.changes.record import (
    BATCH,
    OP,
    POSITION,
    STORED_COLUMNS,
    VALID_FROM,
    VALID_TO,
    WRITTEN_AT,
    Schema,
    delivery_of,
)
from lakestow.changes.timeline import AT, first_deliveries, micros, unlifted, whole_events
from lakestow.jobs.backlog import Backlog
from lakestow.jobs.earlier import kept_from_before, name_now, replayed
from lakestow.jobs.work import Work
from lakestow.landing.columns import ignored_columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def update_history(work: Work, backlog: Backlog) -> None:
    state, before = backlog.state, backlog.before
    # A change that is dated before one that it follows is placed with the help of the log.
    if (backlog.new.summary.earliest or before.latest) < before.latest or backlog.new.summary.load_rows:
        backlog = replace(backlog, needs_log=True, known=backlog.new)
    find = whole_events if state.schema.keys else first_deliveries
    output = work.output(backlog.events(find), state.schema)
    if not output.schema.keys:
        _add_keyless(work, backlog, output)
    elif backlog.restarted:
        _start(work, backlog, output)
    else:
        _revise(work, backlog, output)


def _versions(work: Work, backlog: Backlog, output: Output, stored: DataFrame | None) -> DataFrame:
    schema = output.schema
    events = output.outcomes.select(*map(sql.name, schema.columns), *STORED_COLUMNS, OP, AT, WRITTEN_AT, BATCH)
    if not backlog.restarted and backlog.before.seeded:  # of what came before its start, it knows only the deletes
        events = events.where(f"{OP} = 'D' OR {BATCH} > {backlog.before.seeded}")
    if stored is not None:
        events = events.unionByName(as_events(stored), allowMissingColumns=True)
    since = backlog.after().frozen_before or 0
    boundaries = [boundary for boundary in backlog.boundaries if boundary.micros >= since]
    return versions(
        events, schema, ignored_columns(work.source, schema), boundaries, f"{BATCH} > {backlog.after().ignored_after}"
    )


def _revise(work: Work, backlog: Backlog, output: Output) -> None:
    from pyspark.sql.functions import expr

    table, schema, before = work.table_of("history"), output.schema, backlog.before
    shape = history_schema(schema)
    work.journal.check_lease()
    table.fit(shape)
    stored = table.read(shape).select(*map(sql.name, shape.columns | STORED_COLUMNS))
    if backlog.in_order:
        opened = backlog.touched(stored.where(f"{VALID_TO} IS NULL"))
        outcomes = _versions(work, backlog, output, opened).selectExpr("*", f"'U' AS {OP}")
    else:
        stored = backlog.touched(stored.where(f"NOT {_is_frozen(before.frozen_before)}"))
        # The log has the last word on the changes that it holds, which may have turned out to be repeats.
        logged = backlog.bearing().where(f"{BATCH} > {before.seeded}")
        same = [f"o.{key} <=> l.{key}" for key in map(sql.name, schema.keys)]
        is_logged = sql.all_of([*same, f"{delivery_of(unlifted(f'o.{POSITION}'))} = {delivery_of(f'l.{POSITION}')}"])
        unlogged = stored.alias("o").join(logged.alias("l"), expr(is_logged), "left_anti")
        outcomes = corrections(_versions(work, backlog, output, unlogged), stored, schema)
    work.reflect("history", replace(before, unsure=True))  # after a kill, nobody knows whether this was written
    table.put_and_remove(outcomes, shape, replace(backlog.hints, decided=True))
    work.reflect("history", backlog.after())


def _start(work: Work, backlog: Backlog, output: Output) -> None:
    """Versions from before the last reload are in no landing file any more, so they are kept."""
    shape, earlier = history_schema(output.schema), _before_the_log(work, backlog, output.schema)
    if earlier is None:
        rows = _versions(work, backlog, output, None)
    else:
        frozen = _is_frozen(backlog.after().frozen_before)
        if {name_now(backlog, key).lower() for key in backlog.before.keys} != set(map(str.lower, output.schema.keys)):
            earlier, frozen = closed_by(earlier, backlog.boundaries), "true"  # under other keys no version goes on
        reopened = earlier.where(f"NOT {frozen}").select(*map(sql.name, shape.columns | STORED_COLUMNS))
        rows = _versions(work, backlog, output, reopened).unionByName(earlier.where(frozen), allowMissingColumns=True)
    work.write("history", rows, output.schema.keys, backlog.after(), replaces=True)


def _add_keyless(work: Work, backlog: Backlog, output: Output) -> None:
    rows = keyless_versions(output.outcomes.where(f"{BATCH} > {backlog.applied}"), output.schema, backlog.boundaries)
    if backlog.everything:
        shape = history_schema(output.schema)
        stored = (
            _before_the_log(work, backlog, output.schema) if backlog.restarted else work.table_of("history").read(shape)
        )
        if stored is not None and backlog.reloaded and not backlog.restarted:
            stored = replayed(backlog, stored) or stored
        if stored is not None:
            rows = closed_by(stored, backlog.boundaries).unionByName(rows, allowMissingColumns=True)
    work.write("history", rows, [], backlog.after(), replaces=backlog.everything)


def _before_the_log(work: Work, backlog: Backlog, schema: Schema) -> DataFrame | None:
    first = backlog.state.epochs[0]
    stored = kept_from_before(backlog, "history", history_schema(schema))
    return None if stored is None else stored.where(f"unix_micros({VALID_FROM}) <= {micros(first.begun)}")


def _is_frozen(before: int | None) -> str:
    return "false" if before is None else f"((unix_micros({VALID_TO}) < {before}) <=> true)"
