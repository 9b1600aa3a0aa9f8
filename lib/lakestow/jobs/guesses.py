"""What `init` proposes from a sample of rows, for the user to accept. `store` itself never guesses."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.config.models import FILL_IN, TextSettings
from lakestow.errors import BadInputError
from lakestow.landing.encodings import BASE64
from lakestow.landing.formats.choice import format_of
from lakestow.landing.formats.header import NO_NAMES, dialect_of, shape_of
from lakestow.landing.formats.lines import first_text
from lakestow.landing.formats.rows import NAME, Piece
from lakestow.landing.producers.base import WORDS, Events
from lakestow.landing.source import LandingTable
from lakestow.landing.values import convert

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_NUMBER = sql.literal(r"^-?(0|[1-9]\d*)(\.\d+)?$")  # a leading zero makes it text


def guess_text(piece: Piece, table: LandingTable) -> tuple[dict[str, str], int]:
    """Text settings that differ from the defaults, and the number of columns if the file does not name them."""
    if piece.file.twin or format_of(piece.file.info, None) != "text":
        return {}, 0
    head, _ = first_text(piece)
    first_line = head.lstrip("\r\n").partition("\n")[0]
    others = [each for each in ";\t|" if each in first_line and not {",", "\x01"} & set(first_line)]
    text = {"field_delimiter": max(others, key=first_line.count)} if others else {}
    piece = replace(piece, description=replace(piece.description, text=TextSettings(**text)))
    first = dialect_of(piece, head).split_first(head.lstrip("\r\n"))
    try:
        shape_of(piece, head, frozenset(["op", "header__change_oper"]), secret=False)
        if not any(re.fullmatch(r"[-+]?[\d.]+", name) for name in first):
            return text, 0
    except BadInputError as error:
        if NO_NAMES not in str(error):
            raise
    has_op = table.settings.landing.producer == "dms" and first[0] in WORDS
    return text, len(first) - has_op


def guess_types(shapes: list[Events], known: dict[str, str], is_debezium: bool) -> dict[str, tuple[str, str]]:
    """Types for the columns that the files leave untyped."""
    fields = {
        f.name: f for events in shapes for f in events.fields if f.name not in known and (is_debezium or not f.inferred)
    }
    if not fields:
        return {}
    rows = sql.fenced(_values(shapes, list(fields)), "op").where("op IN ('L', 'I', 'U')")
    cells = rows.selectExpr(f"posexplode(array({', '.join(f'c{n}' for n in range(len(fields)))})) AS (pos, v)").where(
        "v != ''"
    )
    cells.createOrReplaceTempView(view := f"stow_sample_{id(cells)}")
    found = cells.sparkSession.sql(f"""
        SELECT pos, bool_and(v RLIKE {_NUMBER}) AS number, bool_and(lower(v) IN ('true', 'false')) AS boolean,
            max(length(substring_index(ltrim('-', v), '.', 1))) AS whole,
            max(IF(contains(v, '.'), length(substring_index(v, '.', -1)), 0)) AS scale,
            bool_and(length(v) = 10 AND {convert("v", "string", "date")} IS NOT NULL) AS date,
            bool_and({convert("v", "string", "timestamp")} IS NOT NULL) AS timestamp,
            bool_and(v RLIKE {BASE64}) AND bool_or(endswith(v, '=')) AS base64
        FROM {view} GROUP BY pos ORDER BY pos
    """).collect()
    cells.sparkSession.catalog.dropTempView(view)
    guesses = {}
    for row in found:
        name = list(fields)[row.pos]
        if is_debezium and row.base64:
            guesses[name] = FILL_IN, 'looks like base64: binary, string, or "decimal(p,s)" with encodings: base64'
        elif is_debezium and fields[name].declared == "bigint" and row.whole > 3 and not re.search(r"(?i)id$", name):
            guesses[name] = (
                FILL_IN,
                "a number, date or time: bigint, date, or timestamp with encodings such as epoch_micros",
            )
        elif is_debezium and (row.number or row.boolean):
            continue
        elif row.number and row.whole + row.scale <= 38:
            whole = row.scale == 0 and row.whole < 19
            guesses[name] = (
                "bigint" if whole else f"decimal({min(38, max(18, row.whole + row.scale + 2))},{row.scale})",
                "",
            )
        elif kind := next((kind for kind in ("boolean", "date", "timestamp") if row[kind]), None):
            guesses[name] = kind, ""
    return guesses


def guess_key(table: LandingTable, shapes: list[Events], named: bool) -> tuple[list[str] | None, str]:
    """A key and the reason for it. A wrong key loses rows, so only a plain case is proposed."""
    first = next((events.fields[0].name for events in shapes if events.fields), "")
    stem = re.sub(r"[^a-z0-9]", "", first.lower()).removesuffix("id")
    plurals = {stem + ending for ending in ("", "s", "es")} | {stem.removesuffix("y") + "ies"}
    looks_like_key = named and first.lower().endswith("id") and (not stem or table.name.replace("_", "") in plurals)
    plain_files = table.settings.landing.producer == "files"
    counts = (
        _values(shapes, [first])
        .selectExpr(
            "count_if(op IN ('U', 'D', 'B')) AS changes",
            "count_if(op IN ('L', 'I')) - count_if(op IN ('D', 'B')) AS made",
            f"count(DISTINCT IF(op IN ('L', 'I'), struct({'file, ' * plain_files}c0), NULL)) AS keys",
        )
        .collect()[0]
    )
    if looks_like_key and counts.keys >= counts.made:
        return [first], "proposed from its name and the sampled rows: check it"
    if plain_files:
        return None, "with no keys every row is added; name them to have later files update rows"
    return [FILL_IN], "the source's primary key" + ("" if counts.changes else ", or [] if rows are only ever inserted")


def _values(shapes: list[Events], names: list[str]) -> DataFrame:
    frames = []
    for events in shapes:
        held = {field.name: field.sql for field in events.fields}
        values = (f"CAST({held.get(name, 'NULL')} AS string) AS c{index}" for index, name in enumerate(names))
        frames.append(events.frame.selectExpr(f"{events.op} AS op", f"{NAME} AS file", *values))
    return reduce(lambda one, other: one.unionByName(other), frames)
