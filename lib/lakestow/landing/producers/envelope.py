"""Debezium's event: its wrappings, and where in the source it stands."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.landing.formats.json import OBJECT
from lakestow.landing.formats.json_values import as_object, entry, marked, member, scalar
from lakestow.landing.producers.connect import AFTER

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


BEFORE = "stow_before"
SEQUENCE = "stow_log_position"
SNAPSHOT = "stow_snapshot"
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
ADDED = re.compile(
    rf"__(op|deleted|ts_[mun]s|(source|transaction)_\w+|table|db|schema|name|connector|txId|{'|'.join(_SOURCE_FIELDS)})"
)


def unwrapped(frame: DataFrame) -> DataFrame:
    """Takes off Aiven's wrapper and the schema's, and leaves out tombstones and messages."""

    def only(mapping: str, needed: str, *others: str) -> str:
        names = ", ".join(map(sql.literal, (needed, *others)))
        return (
            f"(map_contains_key({mapping}, '{needed}') AND size(array_except(map_keys({mapping}), array({names}))) = 0)"
        )

    def payload(mapping: str) -> str:
        return f"IF({only(mapping, 'payload', 'schema')}, {as_object(entry(mapping, 'payload'))}, {mapping})"

    value = entry(OBJECT, "value")
    wrapped = only(OBJECT, "value", "key", "offset", "timestamp", "headers")
    wrapped += f" AND coalesce(startswith({value}, '{{'), true)"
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
    flat_op = f"IF({deleted}, 'd', {entry('stow_event', '__op')})"
    frame = frame.selectExpr("*", f"coalesce({envelope}, false) AS stow_is_envelope").selectExpr(
        "*",
        f"lower(IF(stow_is_envelope, coalesce({entry('stow_event', 'op')}, ''), {flat_op})) AS stow_action",
        f"IF(stow_is_envelope, {source}, NULL) AS stow_source",
        f"IF(stow_is_envelope, {as_object(entry('stow_event', 'before'))}, NULL) AS {BEFORE}",
    )
    row = [
        ("NOT stow_is_envelope", "stow_event"),
        ("stow_action = 'd'", f"coalesce({BEFORE}, {payload('stow_key')})"),
    ]
    frame = frame.selectExpr(
        "*",
        f"{sql.first_of(row, otherwise=as_object(entry('stow_event', 'after')))} AS {AFTER}",
        "coalesce(stow_action NOT IN ('d', 't'), true) AS stow_has_values",
    )
    # Spark would push a filter down through these steps, and parse each line again for it. It also makes such a
    # filter for itself where a column is exploded, but not where an expression is.
    unwanted = "size(stow_values) <=> 1 AND (stow_event IS NULL OR stow_action <=> 'm')"
    return frame.selectExpr("*", f"explode(IF({unwanted}, array(), array(1))) AS stow_one").selectExpr(
        "*", f"{_sequence()} AS {SEQUENCE}", f"coalesce({source_field('snapshot')}, 'false') AS {SNAPSHOT}"
    )


def source_field(name: str) -> str:
    """A field of the event's source, which the flattening transform adds under either of two names."""
    flattened = [f"__source_{name}"] + [f"__{name}"] * (name in _SOURCE_FIELDS)
    return scalar(f"coalesce({entry('stow_source', name)}, {entry('stow_event', *flattened)})")


def _number(*choices: str, width: int = 20) -> str:
    return f"lpad(coalesce({', '.join(choices)}), {width}, '0')"


def _sequence() -> str:
    """Each connector's own order, known by the fields that its events have."""
    log_number = f"nullif(regexp_extract({source_field('file')}, '([0-9]+)$', 1), '')"
    # A row of an incremental snapshot has no lsn. It follows the last commit and the stream, which are in `sequence`.
    so_far = f"array_max(transform(from_json({source_field('sequence')}, 'array<string>'), lsn -> lpad(lsn, 20, '0')))"
    postgresql = [_number(source_field("lsn"), so_far)]
    mysql = [
        _number(log_number, width=10),
        _number(source_field("pos"), width=12),
        _number(source_field("row"), "'0'", width=10),
    ]
    lsns = f"lower(concat({source_field('commit_lsn')}, ',', coalesce({source_field('change_lsn')}, ''), ','))"
    sql_server = [lsns, _number(source_field("event_serial_no"), "'0'", width=6)]
    oracle = [
        _number(source_field("commit_scn"), source_field("scn")),
        _number(source_field("scn"), source_field("commit_scn")),
    ]
    orders = (f"concat({', '.join(parts)})" for parts in (postgresql, mysql, sql_server, oracle))
    return f"coalesce({', '.join(orders)})"


def commit_micros() -> str:
    micros, millis = (f"try_cast({source_field(name)} AS bigint)" for name in ("ts_us", "ts_ms"))
    committed = f"nullif(coalesce({micros}, try_multiply({millis}, 1000)), 0)"
    # A row of an incremental snapshot may have no time of its own, and counts from when it was sent.
    return f"coalesce({committed}, IF({SNAPSHOT} = 'incremental', unix_micros({processed_at()}), NULL))"


def processed_at() -> str:
    millis = f"IF(stow_is_envelope, {member('stow_event', 'ts_ms')}, {member('stow_event', '__ts_ms')})"
    return f"timestamp_millis(try_cast({millis} AS bigint))"
