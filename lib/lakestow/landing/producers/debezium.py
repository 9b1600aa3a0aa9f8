"""Debezium through a Kafka Connect sink: one JSON event a line, in files named for topic, partition and offset."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from lakestow import sql
from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import BadInputError
from lakestow.files import FileInfo
from lakestow.landing import content
from lakestow.landing.formats.choice import format_of, read_rows
from lakestow.landing.formats.json import parsed, read_objects
from lakestow.landing.formats.json_profiles import Profile, profiles
from lakestow.landing.formats.json_values import unmarked
from lakestow.landing.formats.rows import Description, Field, Piece, Reading, Rows
from lakestow.landing.guards import unsortable_name
from lakestow.landing.problems import Problem, shown
from lakestow.landing.producers.base import Events, Producer
from lakestow.landing.producers.connect import AFTER, bare_field, described_field, with_placeholder
from lakestow.landing.producers.envelope import (
    ADDED,
    BEFORE,
    SEQUENCE,
    SNAPSHOT,
    commit_micros,
    processed_at,
    source_field,
    unwrapped,
)
from lakestow.landing.producers.sink_names import sink_name, topic_of
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, data_files, name_order

_NOT_TABLES = re.compile(r"(schema-?changes|schemahistory|dbhistory)\b.*|[^.]+\.transaction", re.I)
_METADATA_FIELD = re.compile(rb'\bddl\b|tableChanges|databaseName|event_count|"status": ?"(BEGIN|END)"')
_CHANGE_FIELD = re.compile(rb'"(op|__op|__deleted)": ?"')
_ORDERED = ("postgresql", "mysql", "mariadb", "sqlserver", "oracle")


class Debezium(Producer):
    passed_over_events = ("Debezium's tombstones, which follow a delete", "Debezium's messages, with op m")

    def discover(self, landing: TableLanding) -> list[SourceTable]:
        tables: dict[str, SourceTable] = {}
        for name, info in data_files(landing.path):
            topic = topic_of(name)
            schema, _, table = topic.rpartition(".")
            tables.setdefault(topic, SourceTable(schema, table)).files.append(_file(name, info))
        prefixes = {topic.partition(".")[0] for topic in tables if "." in topic}  # these hold schema changes
        return [table for table in tables.values() if not _is_about_the_stream(table, prefixes)]

    def why_passed_over(self, name: str) -> str:
        return "its topic holds Debezium's schema changes or transaction bounds"

    def table_at(self, landing: TableLanding) -> SourceTable:
        return SourceTable("", landing.path.rpartition("/")[2], [_file(*each) for each in data_files(landing.path)])

    def describe(self, file: LandingFile, settings: TableSettings) -> Description:
        return Description(settings.landing.text, lambda _: [])

    def rows(self, reading: Reading, pieces: list[Piece], table: LandingTable) -> list[Rows]:
        """One group for each schema that the events carry, and one for those that carry none."""
        landing = table.settings.landing
        typed = [piece for piece in pieces if format_of(piece.file.info, landing.format) in ("parquet", "orc", "avro")]
        objects = read_objects(reading, [piece for piece in pieces if piece not in typed])
        shapes = []
        for rows in objects + [_as_objects(rows) for rows in read_rows(reading, typed, landing)]:
            events = unwrapped(rows.frame)
            found: dict[str | None, list[Profile]] = {}
            for schema, profile in profiles(
                events, f"IF(stow_schema IS NULL, {AFTER}, NULL)", reading.sensitive, "stow_schema"
            ):
                found.setdefault(schema, []).extend([profile] if profile and not ADDED.fullmatch(profile.name) else [])
            for schema, columns in found.items():
                bare = [bare_field(profile, table, reading) for profile in columns]
                fields = [field for field, _ in bare] if schema is None else _described(schema, rows.pieces[0])
                frame = (
                    sql.fenced(events, "stow_schema").where(f"stow_schema <=> {sql.literal(schema)}")
                    if len(found) > 1
                    else events
                )
                problems = [*rows.problems, *(problem for _, some in bare for problem in some)]
                shapes.append(replace(rows, frame=frame, fields=fields, problems=problems))
        return shapes

    def events(self, rows: Rows, table: LandingTable) -> Events:
        # An incremental snapshot runs between changes, so its rows take their place among them.
        in_snapshot = f"{SNAPSHOT} NOT IN ('false', 'incremental')"
        is_ordered = f"stow_is_envelope AND {source_field('connector')} IN {_ORDERED}"
        # Where such a row has no position it gets the lowest, and its delivery and its time then place it.
        sequence = f"coalesce({SEQUENCE}, IF({is_ordered} AND {SNAPSHOT} = 'incremental', '', NULL))"
        op = sql.first_of(
            [
                ("stow_action = 'd'", "'D'"),
                ("stow_action = 't'", "'T'"),
                (f"stow_action IN ('r', 'c') AND {in_snapshot}", "'L'"),
                ("stow_action = 'r'", f"IF({SNAPSHOT} = 'incremental', '{'U' if table.settings.keys else 'I'}', 'L')"),
                ("stow_action = 'c'", "'I'"),
                ("stow_action = 'u'", "'U'"),
                ("stow_action IS NULL AND NOT stow_is_envelope", "'U'" if table.settings.keys else "'I'"),
            ]
        )
        unknown = f"concat({shown('stow_action', bool(table.sensitive))}, ' is not an operation')"
        problems = [
            Problem(f"{op} IS NULL", unknown, "Correct the file; the operations are r, c, u, d, t and m", "op"),
            Problem(f"stow_has_values AND {AFTER} IS NULL", "'the event has no row'", "Correct the file", "after"),
            Problem(
                f"{is_ordered} AND {sequence} IS NULL AND {op} != 'L'",
                "'the change has no log position, so it cannot be put in order'",
                "Correct the file, or the transform that removed it",
                "source",
            ),
        ]
        if misdated := unsortable_name(table):
            fault = sql.literal(f"the change has no log position, and the date in {misdated} does not sort by time")
            problems.append(
                Problem(f"{sequence} IS NULL", fault, "Put the year first, as in 2026-12-31", scope="batch")
            )
        opens_snapshot = f"{SNAPSHOT} IN ('first', 'first_in_data_collection', 'last_in_data_collection')"
        placeholder = table.settings.landing.unavailable_value
        return Events(
            rows.frame,
            [with_placeholder(field, placeholder) for field in rows.fields],
            op,
            problems,
            sequence=sequence,
            changed_at=Field("source.ts_ms", commit_micros(), "bigint", encoding="epoch_micros"),
            written_at=processed_at(),
            starred=f"{opens_snapshot} OR {SNAPSHOT} = 'incremental' OR stow_action IS NULL",
            old_values=[replace(field, sql=field.sql.replace(f"({AFTER},", f"({BEFORE},")) for field in rows.fields],
        )


def _file(name: str, info: FileInfo) -> LandingFile:
    sink = sink_name(name)
    return LandingFile(name, info, False, name_order(f"{sink.offset},{sink.partition}" if sink else name))


def _is_about_the_stream(table: SourceTable, prefixes: set[str]) -> bool:
    """Whether a topic holds schema changes or the bounds of transactions. A table may have such a topic's name."""
    if table.full_name not in prefixes and not _NOT_TABLES.fullmatch(table.full_name):
        return False
    first = min((file for file in table.files if file.info.size), key=lambda file: file.order, default=None)
    if not first:
        return True
    ends = content.both_ends(first.name, first.info)
    return bool(_METADATA_FIELD.search(ends)) and not _CHANGE_FIELD.search(ends)


def _as_objects(rows: Rows) -> Rows:
    """A sink that writes Parquet, ORC or Avro writes the same events, less their logical types."""
    fields = ", ".join(f"{sql.literal(field.name)}, {field.sql}" for field in rows.fields)
    options = sql.literal("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")
    return parsed(
        rows, f"to_json(named_struct({fields}), map('timestampFormat', {options}, 'ignoreNullFields', 'false'))"
    )


def _described(schema_text: str, piece: Piece) -> list[Field]:
    try:
        schema = json.loads(unmarked(schema_text))
        by_name = {field["field"]: field for field in schema["fields"]}
        row = by_name["after"] if by_name.get("after", {}).get("type") == "struct" and "op" in by_name else schema
        return [described_field(field) for field in row["fields"] if not ADDED.fullmatch(field["field"])]
    except (ValueError, KeyError, TypeError, AttributeError):
        fault = "an event here, or in a later file, has a schema that is not Kafka Connect's"
        raise BadInputError(piece.file.name, fault, "Correct the file") from None
