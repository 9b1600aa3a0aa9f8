"""Parquet. Footers are read with pyarrow, since Spark cannot infer nanoseconds or times of day."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import Any

from lakestow import sql
from lakestow.errors import BadInputError
from lakestow.files import FileInfo, files_at
from lakestow.landing.formats.opening import file_problems, load, spread
from lakestow.landing.formats.rows import (
    IS_HEADER,
    ROW,
    Field,
    Piece,
    Reading,
    Rows,
    check_count,
    check_names,
    unreadable,
)

_PLAIN = {
    "bool": "boolean", "int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint",
    "uint8": "smallint", "uint16": "int", "uint32": "bigint", "uint64": "decimal(20,0)",
    "float": "float", "double": "double", "date32": "date", "date64": "date", "timestamp": "timestamp",
    "string": "string", "large_string": "string", "string_view": "string",
    "binary": "binary", "large_binary": "binary", "binary_view": "binary", "fixed_size_binary": "binary",
}  # fmt: skip
_COUNTED = {  # held, stored as, encoding
    "timestamp[ns": ("bigint", "timestamp", "epoch_nanos"),
    "time32[ms": ("int", "string", "time_millis"),
    "time64[us": ("bigint", "string", "time_micros"),
    "time64[ns": ("bigint", "string", "time_nanos"),
}


def read(reading: Reading, pieces: list[Piece]) -> list[Rows]:
    shapes: dict[tuple[Field, ...], list[Piece]] = defaultdict(list)
    for piece in pieces:
        shapes[_fields(piece, reading)].append(piece)
    return [_read_shape(reading, fields, members) for fields, members in shapes.items()]


def _read_shape(reading: Reading, fields: tuple[Field, ...], pieces: list[Piece]) -> Rows:
    held = [field for field in fields if field.declared]
    reader = reading.spark.read.format("parquet").schema(", ".join(f"{sql.name(f.name)} {f.held}" for f in held))
    frame = load(
        reader.options(datetimeRebaseMode="CORRECTED", int96RebaseMode="CORRECTED"),
        pieces,
        *(f"{sql.name(field.name)} AS {field.sql}" for field in held),
        f"_metadata.row_index + 1 AS {ROW}",
        f"false AS {IS_HEADER}",
    )
    frame = frame if pieces[0].file.is_load else spread(frame, pieces)  # a load keeps its order, for file statistics
    return Rows(frame, list(fields), pieces, file_problems(pieces, exact=False))


def count_rows(info: FileInfo) -> int | None:
    import pyarrow.parquet

    # The run that stores a damaged file reports it.
    with suppress(OSError, pyarrow.ArrowException), files_at(info.path).open(info.path) as stream:
        return int(pyarrow.parquet.read_metadata(stream).num_rows)
    return None


def _fields(piece: Piece, reading: Reading) -> tuple[Field, ...]:
    import pyarrow.parquet

    path = piece.file.info.path
    try:
        with files_at(path).open(path) as stream:
            footer = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            schema, rows = footer.schema_arrow, footer.metadata.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(piece.file.name, error) from None
    check_count(piece, rows)
    check_names(piece, schema.names, reading.secret)
    return tuple(_field(piece, each.name, each.type, f"stow_raw_{index}") for index, each in enumerate(schema))


def _field(piece: Piece, name: str, kind: Any, column: str) -> Field:
    if str(kind) == "null":
        return Field(name, "CAST(NULL AS string)")
    if counted := _COUNTED.get(str(kind).rstrip("]").partition(",")[0]):
        return Field(name, column, *counted)
    try:
        spelled = _spark_type(kind)
    except KeyError:
        remedy = "Write it as a string or a decimal of at most 38 digits"
        raise BadInputError(piece.file.name, f"Spark cannot hold the type {kind}", remedy, column=name) from None
    return Field(name, column, spelled, spelled)


def _spark_type(kind: Any) -> str:
    from pyarrow import types as arrow

    if arrow.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if hasattr(kind, "storage_type"):
        return _spark_type(kind.storage_type)
    if arrow.is_decimal(kind) and kind.precision <= 38:
        return f"decimal({kind.precision},{kind.scale})"
    if arrow.is_map(kind):
        return f"map<{_spark_type(kind.key_type)},{_spark_type(kind.item_type)}>"
    if arrow.is_struct(kind):
        return f"struct<{','.join(sql.name(each.name) + ':' + _spark_type(each.type) for each in kind)}>"
    if hasattr(kind, "value_type"):
        return f"array<{_spark_type(kind.value_type)}>"
    return _PLAIN["" if str(kind).startswith("timestamp[ns") else str(kind).partition("[")[0]]
