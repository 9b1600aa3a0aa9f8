"""Debezium through a Kafka Connect sink: one JSON event a line, in files named for topic, partition and offset."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import BadInputError
from lakestow.files import FileInfo
from lakestow.landing.formats.choice import format_of, read_rows
from lakestow.landing.formats.json import (
    OBJECT,
    Profile,
    as_object,
    entry,
    marked,
    member,
    parsed,
    profiles,
    read_objects,
    scalar,
    unmarked,
)
from lakestow.landing.formats.rows import Description, Field, Piece, Reading, Rows
from lakestow.landing.problems import Problem, shown
from lakestow.landing.producers.base import Events, Producer
from lakestow.landing.producers.connect import AFTER, bare_field, described_field, with_placeholder
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, data_files, name_order

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_CONFLUENT = re.compile(r"(.+)\+(\d+)\+(\d+)(?:\.|$)")
_AIVEN = re.compile(r"(.*[^\d-].*)-(\d+)-(\d+)(?:\.|$)")
_NOT_TABLES = re.compile(r"(schema-?changes|schemahistory|dbhistory)\b.*|[^.]+\.transaction", re.I)
_BEFORE = "stow_before"
_SOURCE_FIELDS = (
    "lsn",
    "file",
    "pos",
    "row",
    "commit_lsn",
    "change_lsn",
    "event_serial_no",
    "commit_scn",
    "scn",
    "snapshot",
)
# What the flattening transform adds to a row.
_ADDED = re.compile(
    rf"__(op|deleted|ts_[mun]s|(source|transaction)_\w+|table|db|schema|name|connector|txId|{'|'.join(_SOURCE_FIELDS)})"
)


class Debezium(Producer):
    def discover(self, landing: TableLanding) -> list[SourceTable]:
        tables: dict[str, SourceTable] = {}
        for name, info in data_files(landing.path):
            topic = _topic(name)
            schema, _, table = topic.rpartition(".")
            tables.setdefault(topic, SourceTable(schema, table)).files.append(_file(name, info))
        prefixes = {topic.partition(".")[0] for topic in tables if "." in topic}  # these hold schema changes
        return [table for topic, table in tables.items() if topic not in prefixes and not _NOT_TABLES.fullmatch(topic)]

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
            events = _unwrapped(rows.frame)
            found: dict[str | None, list[Profile]] = {}
            for schema, profile in profiles(events, f"IF(stow_schema IS NULL, {AFTER}, NULL)", "stow_schema"):
                found.setdefault(schema, []).extend([profile] if profile and not _ADDED.fullmatch(profile.name) else [])
            for schema, columns in found.items():
                bare = [bare_field(profile, table, reading) for profile in columns]
                fields = [field for field, _ in bare] if schema is None else _described(schema, rows.pieces[0])
                frame = events.where(f"stow_schema <=> {sql.literal(schema)}") if len(found) > 1 else events
                problems = [*rows.problems, *(problem for _, some in bare for problem in some)]
                shapes.append(replace(rows, frame=frame, fields=fields, problems=problems))
        return shapes

    def events(self, rows: Rows, table: LandingTable) -> Events:
        snapshot = f"coalesce({_source('snapshot')}, 'false')"
        # An incremental snapshot runs between changes, so its rows take their place among them if they have one.
        in_snapshot = f"{snapshot} != 'false' AND ({snapshot} != 'incremental' OR {_sequence()} IS NULL)"
        op = sql.first_of(
            [
                ("stow_action = 'd'", "'D'"),
                ("stow_action = 't'", "'T'"),
                (f"stow_action IN ('r', 'c') AND {in_snapshot}", "'L'"),
                ("stow_action = 'r'", f"IF({snapshot} = 'incremental', '{'U' if table.settings.keys else 'I'}', 'L')"),
                ("stow_action = 'c'", "'I'"),
                ("stow_action = 'u'", "'U'"),
                ("stow_action IS NULL AND NOT stow_is_envelope", "'U'" if table.settings.keys else "'I'"),
            ]
        )
        unknown = f"concat({shown('stow_action', bool(table.sensitive))}, ' is not an operation')"
        problems = [
            Problem(f"{op} IS NULL", unknown, "Correct the file; the operations are r, c, u, d, t and m", "op"),
            Problem(f"stow_has_values AND {AFTER} IS NULL", "'the event has no row'", "Correct the file", "after"),
        ]
        placeholder = table.settings.landing.unavailable_value
        return Events(
            rows.frame,
            [with_placeholder(field, placeholder) for field in rows.fields],
            op,
            problems,
            sequence=_sequence(),
            changed_at=Field("source.ts_ms", _commit_micros(), "bigint", encoding="epoch_micros"),
            written_at=f"timestamp_millis(try_cast(IF(stow_is_envelope, {member('stow_event', 'ts_ms')}, {member('stow_event', '__ts_ms')}) AS bigint))",
            opens_snapshot=f"{snapshot} IN ('first', 'first_in_data_collection', 'last_in_data_collection')",
            old_values=[replace(field, sql=field.sql.replace(f"({AFTER},", f"({_BEFORE},")) for field in rows.fields],
        )


def _topic(name: str) -> str:
    *folders, base = name.split("/")
    folders = folders[folders.index("topics") + 1 :] if "topics" in folders else folders
    if match := _CONFLUENT.match(base):
        return match[1]
    if (match := _AIVEN.match(base)) and ("." in match[1] or not folders):
        return match[1]
    return folders[0] if folders else re.sub(r"(\.(jsonl?|ndjson|txt|gz|bz2|snappy))+$", "", base, flags=re.I)


def _file(name: str, info: FileInfo) -> LandingFile:
    base = name.rpartition("/")[2]
    match = _CONFLUENT.match(base) or _AIVEN.match(base)
    return LandingFile(name, info, False, name_order(f"{match[3]},{match[2]}" if match else name))


def _as_objects(rows: Rows) -> Rows:
    """A sink that writes Parquet, ORC or Avro writes the same events, less their logical types."""
    fields = ", ".join(f"{sql.literal(field.name)}, {field.sql}" for field in rows.fields)
    options = sql.literal("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")
    return parsed(
        rows, f"to_json(named_struct({fields}), map('timestampFormat', {options}, 'ignoreNullFields', 'false'))"
    )


def _unwrapped(frame: DataFrame) -> DataFrame:
    """Takes off Aiven's wrapper and the schema's, and leaves out tombstones and messages."""

    def only(mapping: str, needed: str, *others: str) -> str:
        names = ", ".join(map(sql.literal, (needed, *others)))
        return (
            f"(map_contains_key({mapping}, '{needed}') AND size(array_except(map_keys({mapping}), array({names}))) = 0)"
        )

    def payload(mapping: str) -> str:
        return f"IF({only(mapping, 'payload', 'schema')}, {as_object(entry(mapping, 'payload'))}, {mapping})"

    value = entry(OBJECT, "value")
    wrapped = f"{only(OBJECT, 'value', 'key', 'offset', 'timestamp', 'headers')} AND coalesce(startswith({value}, '{{'), true)"
    frame = frame.selectExpr(
        "*",
        f"IF({wrapped}, {as_object(marked(value))}, {OBJECT}) AS stow_value",
        f"IF({wrapped}, {as_object(marked(entry(OBJECT, 'key')))}, NULL) AS stow_key",
    ).selectExpr(
        "*",
        f"IF({only('stow_value', 'payload', 'schema')}, {entry('stow_value', 'schema')}, NULL) AS stow_schema",
        f"{payload('stow_value')} AS stow_event",
    )
    source = as_object(entry("stow_event", "source"))
    has = {name: f"map_contains_key(stow_event, '{name}')" for name in ("op", "before", "after")}
    envelope = (
        f"({has['op']} AND ({has['before']} OR {has['after']} OR startswith({entry('stow_event', 'source')}, '{{')))"
    )
    deleted = f"lower({member('stow_event', '__deleted')}) = 'true'"
    frame = frame.selectExpr("*", f"coalesce({envelope}, false) AS stow_is_envelope").selectExpr(
        "*",
        f"lower(IF(stow_is_envelope, coalesce({entry('stow_event', 'op')}, ''), IF({deleted}, 'd', {entry('stow_event', '__op')}))) AS stow_action",
        f"IF(stow_is_envelope, {source}, NULL) AS stow_source",
        f"IF(stow_is_envelope, {as_object(entry('stow_event', 'before'))}, NULL) AS {_BEFORE}",
    )
    row = [
        ("NOT stow_is_envelope", "stow_event"),
        ("stow_action = 'd'", f"coalesce({_BEFORE}, {payload('stow_key')})"),
    ]
    frame = frame.selectExpr(
        "*",
        f"{sql.first_of(row, otherwise=as_object(entry('stow_event', 'after')))} AS {AFTER}",
        "coalesce(stow_action NOT IN ('d', 't'), true) AS stow_has_values",
        # Spark would push a plain filter down through these steps, and parse each line again for it.
        "IF(size(stow_values) <=> 1 AND (stow_event IS NULL OR stow_action <=> 'm'), array(), array(1)) AS stow_kept",
    )
    return frame.selectExpr("*", "explode(stow_kept) AS stow_one")


def _described(schema_text: str, piece: Piece) -> list[Field]:
    try:
        schema = json.loads(unmarked(schema_text))
        by_name = {field["field"]: field for field in schema["fields"]}
        row = by_name["after"] if by_name.get("after", {}).get("type") == "struct" and "op" in by_name else schema
        return [described_field(field) for field in row["fields"] if not _ADDED.fullmatch(field["field"])]
    except (ValueError, KeyError, TypeError, AttributeError):
        fault = "an event here, or in a later file, has a schema that is not Kafka Connect's"
        raise BadInputError(piece.file.name, fault, "Correct the file") from None


def _source(name: str) -> str:
    """A field of the event's source, which the flattening transform adds under either of two names."""
    flattened = [f"__source_{name}"] + [f"__{name}"] * (name in _SOURCE_FIELDS)
    return scalar(f"coalesce({entry('stow_source', name)}, {entry('stow_event', *flattened)})")


def _number(*choices: str, width: int = 20) -> str:
    return f"lpad(coalesce({', '.join(choices)}), {width}, '0')"


def _sequence() -> str:
    """Each connector's own order, known by the fields that its events have."""
    log_number = f"nullif(regexp_extract({_source('file')}, '([0-9]+)$', 1), '')"
    postgresql = [_number(_source("lsn"))]
    mysql = [_number(log_number, width=10), _number(_source("pos"), width=12), _number(_source("row"), "'0'", width=10)]
    lsns = f"lower(concat({_source('commit_lsn')}, ',', coalesce({_source('change_lsn')}, ''), ','))"
    sql_server = [lsns, _number(_source("event_serial_no"), "'0'", width=6)]
    oracle = [_number(_source("commit_scn"), _source("scn")), _number(_source("scn"), _source("commit_scn"))]
    orders = (f"concat({', '.join(parts)})" for parts in (postgresql, mysql, sql_server, oracle))
    return f"coalesce({', '.join(orders)})"


def _commit_micros() -> str:
    micros, millis = (f"try_cast({_source(name)} AS bigint)" for name in ("ts_us", "ts_ms"))
    return f"nullif(coalesce({micros}, try_multiply({millis}, 1000)), 0)"
