"""Storage settings that do not work together, each with the reason."""

import re
from collections.abc import Iterator

from lakestow.config.layout import TEXT_FORMATS, Delimited, layout_of
from lakestow.config.stored import MANAGED, StoredSettings

Complaint = tuple[str, str]  # a setting, with dots between its levels, and what is wrong with it

_HADOOP_CODECS = ("none", "gzip", "deflate", "bzip2", "snappy", "lz4")
# The first is the default. Hive 2.3 reads all but zstd.
CODECS = {
    "textfile": _HADOOP_CODECS,
    "sequencefile": _HADOOP_CODECS,
    "rcfile": ("none", "gzip", "deflate", "snappy", "lz4"),
    "avro": ("snappy", "none", "deflate", "bzip2"),
    "parquet": ("snappy", "none", "gzip", "zstd"),
    "orc": ("deflate", "none", "snappy", "zstd"),
}
_HIVE_ONLY = ("serde", "serde_properties", "serde_jars", "compression", "block_size", "max_file_size", "buckets")
_STATEMENTS = {"drop_statement": "replace", "truncate_statement": "truncate"}


def unused(settings: StoredSettings) -> set[str]:
    """The settings that mean nothing in this table's format."""
    if settings.format == "delta":
        return {"text", "skewed_by", *_HIVE_ONLY}
    return {"deletion_vectors"} | ({"text"} if settings.serde or settings.format not in TEXT_FORMATS else set())


def complaints(settings: StoredSettings, database: str | None, keyed: bool, rewritten: bool) -> Iterator[Complaint]:
    layout, partition = layout_of(settings, database), settings.partition
    if "." in (database or "") and (
        settings.format != "delta" or not settings.registered or settings.location not in (None, MANAGED)
    ):
        setting = "format" if settings.format != "delta" else "location" if settings.location else "register"
        yield setting, f"cannot be set, since the tables of {database} are Delta tables that its catalog manages"
        return
    if settings.location == MANAGED and not (database and settings.registered):
        yield "location", "managed needs a catalog entry, and so storage.database"
    if not partition.length and {"column", "base"} & partition.model_fields_set:
        yield "partition", "needs a length, such as 1d; to partition on a column's values, use by"
    if partition.length and not partition.column and keyed:
        yield "partition", "needs a column in a table with keys, since a row's commit time changes with every update"
    if len(set(layout.partition.by)) < len(layout.partition.by):
        yield "partition.by", "names a column twice"
    for statement, action in _STATEMENTS.items():
        if getattr(settings, statement) and settings.table_action != action:
            yield statement, f"is run only by table_action: {action}"
    if layout.is_delta:
        return

    if settings.registered and not database:
        yield "format", f"{settings.format} is a Hive format, which needs storage.database"
    if settings.compression and settings.compression not in CODECS[settings.format]:
        yield (
            "compression",
            f"Hive has no {settings.compression} in {settings.format}; use {', '.join(CODECS[settings.format])}",
        )
    if settings.serde_properties and not settings.serde:
        yield "serde_properties", "needs serde"
    if settings.serde_properties.get("skip.header.line.count", "0") != "0":
        yield "serde_properties", "skip.header.line.count would make Hive skip rows, since Spark writes no header"
    if settings.buckets and settings.max_file_size:
        yield "max_file_size", "cannot be kept with buckets, where each bucket is one file"
    if (skew := settings.skewed_by) and any(len(value) != len(skew.columns) for value in skew.values):
        yield "skewed_by.values", "must each have one value for each of the columns"
    if not settings.registered:
        yield from _of_a_folder(settings, rewritten)
    if layout.text:
        yield from _of_text(layout.text, settings.registered)


def _of_a_folder(settings: StoredSettings, rewritten: bool) -> Iterator[Complaint]:
    if rewritten:
        yield "register", "false is for tables with no keys: only a catalog can swap a rewritten folder in one step"
    if settings.format in ("sequencefile", "rcfile"):
        yield "register", f"false cannot be used with {settings.format}, which Spark reaches only through a catalog"
    for name in ("serde", "buckets", "skewed_by", "create_statement", *_STATEMENTS):
        if getattr(settings, name):
            yield name, "needs a catalog entry, so it cannot be used with register: false"


def _of_text(text: Delimited, registered: bool) -> Iterator[Complaint]:
    marks = {name: getattr(text, name) for name in ("field_delimiter", "record_delimiter", "quote", "escape")}
    for name, mark in marks.items():
        if re.match(r"[0-9A-Za-z+\-.:/= ]", mark):
            yield (
                f"text.{name}",
                "cannot begin with a character that numbers, dates or base64 hold, which are not escaped",
            )
        elif mark and [other[:1] for other in marks.values()].count(mark[0]) > 1:
            yield f"text.{name}", "must differ from the other delimiters, the quote and the escape"
        elif name in ("quote", "escape") and len(mark) > 1:
            yield f"text.{name}", "must be one character"
        elif name != "record_delimiter" and re.search("[\r\n]", mark):
            yield f"text.{name}", "cannot be a line break"
    if any(
        mark and mark in text.null_value for mark in (text.field_delimiter, text.record_delimiter, text.quote, "\r")
    ):
        yield "text.null_value", "cannot hold a delimiter or the quote"
    if text.escape and (len(text.null_value) - len(text.null_value.rstrip(text.escape))) % 2:
        yield "text.null_value", "cannot end in the escape, which would hide the delimiter after it"
    if not registered:
        return
    folder = "; it works in a folder with register: false"
    if text.header != "none":
        yield "text.header", f"cannot be used in a catalog table, since Spark would read the header as a row{folder}"
    if text.record_delimiter != "\n":
        yield "text.record_delimiter", f"must be \\n, the only one that Hive reads{folder}"
    if text.quote:
        yield "text.quote", f"is unknown to Hive's delimited text, which escapes instead{folder}, or with OpenCSVSerde"
    for name in ("field_delimiter", "escape"):
        if len(marks[name].encode()) > 1:
            yield f"text.{name}", f"must be one ASCII character, since Hive reads only its first byte{folder}"
