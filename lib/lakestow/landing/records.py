"""Turns a producer's events into change records: typed, checked and placed in order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import (
    ABSENT,
    CHANGE_STAGE,
    CHANGED_AT,
    FILE,
    OP,
    POSITION,
    STARRED,
    TRIMMED,
    WRITTEN_AT,
    Schema,
    load_prefix,
)
from lakestow.config import types
from lakestow.errors import LakestowError
from lakestow.landing.before_images import add_before_images, drop_idle_before_images
from lakestow.landing.columns import names_of, spelling, visible
from lakestow.landing.conversion import Conversion
from lakestow.landing.formats.rows import FILE_ORDER, FILE_TIME, IS_HEADER, NAME, ROW, WEIGHT, Field, Rows
from lakestow.landing.ordering import sortable
from lakestow.landing.problems import PROBLEM, Problem, first_problem, shown
from lakestow.landing.producers.base import Events
from lakestow.landing.source import LandingTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

RAW = "stow_raw"  # what is kept of a bad row
SHAPE_PROBLEM = "stow_shape_problem"  # found without looking at the row's values
PLACE = (NAME, WEIGHT, FILE_ORDER, ROW, IS_HEADER, SHAPE_PROBLEM)


def to_records(rows: Rows, events: Events, schema: Schema, table: LandingTable, load_number: int) -> DataFrame:
    """Change records, each with its place in its file and its first problem, if any."""
    own: dict[str, Conversion] = {}
    for field in visible(events.fields, table):
        name = spelling(schema, field.name) or field.name
        if field.inferred and types.widen(schema.columns[name], field.declared or "") != schema.columns[name]:
            field = replace(field, declared=None)
        own[name] = Conversion(field, schema.columns[name], len(own))
    old_keys = {
        key: Conversion(replace(own[key].field, sql=field.sql, held=field.held), own[key].target, len(own) + index)
        for index, field in enumerate(visible(events.old_values, table))
        if (key := spelling(schema, field.name) or "") in schema.keys
    }
    time = Conversion(
        events.changed_at or Field("", "CAST(NULL AS string)"), "timestamp", len(own) + len(events.old_values)
    )
    time = replace(time, field=replace(time.field, declared="timestamp"))
    frame = _typed(rows, events, [*own.values(), *old_keys.values(), time], bool(table.sensitive or table.erased))

    has_values = f"{OP} IN ('L', 'I', 'U')"  # of a delete, only the key is read
    order, order_problems = _row_order(own, schema, table)
    problems = [
        *_operation_problems(own, schema, table),
        *(
            value.misfit(table, "true" if name in schema.keys else has_values)
            for name, value in own.items()
            if value.converted() != f"stow_d{value.number}" or value.field.encoding
        ),
        *(value.misfit(table) for value in old_keys.values()),
        *([replace(time.misfit(table), remedy="Correct the file")] if events.changed_at else []),
        *order_problems,
    ]
    trims = (f"IF({trimmed}, 1, 0)" for value in own.values() if (trimmed := value.trimmed()))

    def column(name: str, kind: str) -> str:
        if name not in own:
            return f"CAST(NULL AS {kind})"
        return own[name].typed if name in schema.keys else f"IF({has_values}, {own[name].typed}, NULL)"

    kept = f"IF({SHAPE_PROBLEM} IS NULL, {_as_json(own, bool(table.sensitive))}, stow_source_text)"
    records = frame.selectExpr(
        *PLACE,
        f"{kept if table.settings.on_bad_rows == 'quarantine' else 'NULL'} AS {RAW}",
        f"coalesce({SHAPE_PROBLEM}, {first_problem(problems)}) AS {PROBLEM}",
        OP,
        f"{_position(events, order, load_number, rows.pieces[0].file.is_load)} AS {POSITION}",
        f"{time.typed} AS {CHANGED_AT}",
        f"coalesce(stow_source_time, {time.typed}, timestamp_micros({FILE_TIME})) AS {WRITTEN_AT}",
        f"{_absent(own, schema, table)} AS {ABSENT}",
        FILE,
        f"IF({has_values}, {sql.total(trims)}, 0) AS {TRIMMED}",
        *(f"{column(name, kind)} AS {sql.name(name)}" for name, kind in schema.columns.items()),
        *(f"{value.typed} AS stow_old_{schema.keys.index(key)}" for key, value in old_keys.items()),
    )
    if old_keys:
        return add_before_images(records, schema, [schema.keys.index(key) for key in old_keys])
    return drop_idle_before_images(records, schema) if events.before_images else records


def _typed(rows: Rows, events: Events, wanted: list[Conversion], secret: bool) -> DataFrame:
    raw = events.frame.selectExpr(
        *(NAME, WEIGHT, ROW, IS_HEADER, FILE, FILE_ORDER, FILE_TIME),
        f"{first_problem([*rows.problems, *events.problems])} AS {SHAPE_PROBLEM}",
        f"CAST({'NULL' if secret else rows.text} AS string) AS stow_source_text",
        f"CAST({events.written_at or 'NULL'} AS timestamp) AS stow_source_time",
        f"{rows.ordinal if events.before_images else ROW} AS stow_place",
        f"{events.starred} AS stow_starred",
        f"{events.op} AS {OP}",
        f"CAST({events.sequence or 'NULL'} AS string) AS stow_sequence",
        *(f"{value.field.sql} AS {value.raw}" for value in wanted),
        *(f"{value.field.absent} AS {value.absent}" for value in wanted if value.field.absent),
    )
    decoded = raw.selectExpr("*", *(f"{value.decoded()[0]} AS stow_d{value.number}" for value in wanted))
    return decoded.selectExpr("*", *(f"{value.converted()} AS {value.typed}" for value in wanted))


def _operation_problems(own: dict[str, Conversion], schema: Schema, table: LandingTable) -> list[Problem]:
    if not schema.keys:
        fault = f"concat(IF({OP} = 'D', 'a delete', 'an update'), ' cannot find its row in a table with no keys')"
        return [Problem(f"{OP} IN ('U', 'D', 'B')", fault, f"Set {table.setting('keys')}", scope="batch")]
    keys = [own[key] for key in schema.keys if key in own]
    no_key = sql.all_of(f"{key.raw} IS NULL" for key in keys)
    empty = sql.all_of(f"{value.raw} IS NULL" for value in own.values())
    remedy = "Make the source log its keys: a primary key, replica identity or supplemental logging"
    problems = [
        Problem(f"{OP} = 'D' AND {no_key}", "'the delete has no key'", remedy),
        Problem(f"{OP} IN ('L', 'I', 'U') AND {empty}", "'the row is empty'", "Remove it"),
    ]
    if table.settings.partial_updates:
        problems.append(Problem(f"{OP} = 'U' AND {no_key}", "'the update has no key'", remedy))
    for key in keys:
        if trimmed := key.trimmed():
            remedy = f"Set {table.setting('columns')}.{key.field.name} to string"
            fault = "'the key has digits past the microsecond, so two keys could become one'"
            problems.append(Problem(trimmed, fault, remedy, key.field.name))
    return problems


def _row_order(own: dict[str, Conversion], schema: Schema, table: LandingTable) -> tuple[str, list[Problem]]:
    declared = {name.lower() for name in table.settings.columns}
    keys, problems = [], []
    for name in table.settings.order_by:
        if not (value := own.get(spelling(schema, names_of(name, table)[-1]) or "")):
            raise LakestowError(f"{table.setting('order_by')} names {name}, which a file does not have.")
        keys.append(
            sortable(value.typed, value.target, declared=name.lower() in declared or bool(value.field.declared))
        )
        fault = f"concat({shown(value.raw, bool(table.sensitive))}, ' is no number or time to order rows by')"
        problems.append(
            Problem(f"{keys[-1]} IS NULL", fault, f"Correct it, or set {table.setting('columns')}.{name}", name)
        )
    return ", ".join(keys) or "''", problems


def _position(events: Events, order: str, load_number: int, in_load_file: bool) -> str:
    if in_load_file:  # its rows share a position: it holds each key once, and numbering them would cost a shuffle
        return f"concat('{load_prefix(load_number)}', {FILE_ORDER})"
    # A before image shares its update's place, which is how the two are paired where there is no sequence.
    row = f"substring(string({10**12}L + stow_place + IF({OP} = 'B', 1, 0)), 2)"  # far quicker than lpad
    stage = f"IF({OP} = 'L', '{load_prefix(load_number)}', '{CHANGE_STAGE}')"
    sequence = "coalesce(concat(stow_sequence, ' '), '')" if events.sequence else order
    return f"concat({stage}, {sequence}, {FILE_ORDER}, {row}, IF(stow_starred, '{STARRED}', ''))"


def _as_json(own: dict[str, Conversion], secret: bool) -> str:
    """A value that does not fit its column may be a sensitive one that has shifted there."""
    fields = ", ".join(f"{sql.literal(name)}, {value.typed if secret else value.raw}" for name, value in own.items())
    return f"to_json(named_struct({sql.literal(OP)}, {OP}, {fields}))" if own else "NULL"


def _absent(own: dict[str, Conversion], schema: Schema, table: LandingTable) -> str:
    marks = []
    for name, value in own.items():
        unsent = f"{OP} = 'U' AND {value.raw} IS NULL" if table.settings.partial_updates else "false"
        if name not in schema.keys and (value.field.absent or table.settings.partial_updates):
            marks.append(f"IF({value.absent} OR {unsent}, {sql.literal(name.lower())}, NULL)")
    return f"nullif(array_compact(array({', '.join(marks)})), array())" if marks else "CAST(NULL AS array<string>)"
