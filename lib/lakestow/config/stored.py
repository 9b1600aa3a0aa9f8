"""The settings that say how and where a table is stored."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from lakestow.config import units
from lakestow.config.section import Delimiter, Duration, Names, Section, Size, Spelled, Text, listed, resolved_path

MANAGED = "managed"

# These are for the current table alone.
ACTION_SETTINGS = ("table_action", "adopt", "create_statement", "drop_statement", "truncate_statement", "skewed_by")

StorageFormat = Literal["delta", "parquet", "orc", "avro", "textfile", "sequencefile", "rcfile"]
Header = Literal["none", "names", "types", "both"]

# A value is quoted, or runs to the next ",KEY=". So a comma needs no quotes: "separatorChar=,,quoteChar='".
_PROPERTY = re.compile(r'\s*([\w.\-]+)=("(?:[^"]|"")*"|.*?)(?:,(?=\s*[\w.\-]+=)|\Z)', re.S)


def _serde_properties(value: object) -> object:
    """Reads Replicate's one-string form, with or without the quotes around it."""
    if not isinstance(value, str):
        return value
    text = value[1:-1] if value.startswith('"') and value.endswith('"') else value
    found, at = {}, 0
    while at < len(text):
        if not (match := _PROPERTY.match(text, at)):
            raise ValueError('must be a mapping, or one string such as "KEY1=VALUE1,KEY2=VALUE2"')
        quoted, at = re.fullmatch(r'"((?:[^"]|"")*)"', match[2]), match.end()
        found[match[1]] = quoted[1].replace('""', '"') if quoted else match[2]
    return found


def _property_value(text: str) -> str:
    """Only a lone spelling such as \\t is read: in a longer value, a pattern perhaps, a backslash stays."""
    return units.delimiter(text) if re.fullmatch(r"\\([0-3][0-7]{2}|[tnr])", text) else text


def _location(text: str, info: ValidationInfo) -> str:
    return text if text == MANAGED else resolved_path(text, info)


def _jar(text: str, info: ValidationInfo) -> str:
    return text if re.fullmatch(r"[\w.\-]+:[\w.\-]+:[\w.\-]+", text) else resolved_path(text, info)


def _class_name(text: str) -> str:
    if not re.fullmatch(r"[\w$]+(\.[\w$]+)+", text):
        raise ValueError("must be a whole class name, with its package")
    return text


def _codec(value: object) -> object:
    return {"uncompressed": "none", "zlib": "deflate"}.get(str(value).lower(), str(value).lower())


def _columns_or_mapping(value: object) -> object:
    return value if isinstance(value, dict) else {"columns": value}


def _tuples(value: object) -> object:
    return [listed(item) for item in value] if isinstance(value, list) else value


Format = Annotated[StorageFormat, BeforeValidator(lambda text: str(text).lower())]
Codec = Annotated[Literal["none", "snappy", "gzip", "deflate", "bzip2", "lz4", "zstd"], BeforeValidator(_codec)]
ClassName = Annotated[str, AfterValidator(_class_name)]
Jar = Annotated[Text, AfterValidator(_jar)]


class StoredText(Section):
    field_delimiter: Delimiter = "\x01"
    record_delimiter: Delimiter = "\n"
    quote: Spelled = ""
    escape: Spelled | None = None
    null_value: Spelled = "\\N"
    encoding: Annotated[Literal["utf-8"], BeforeValidator(lambda text: str(text).lower())] = "utf-8"
    header: Header = "none"


class Partition(Section):
    length: Annotated[str, AfterValidator(units.partition_length)] | None = None
    column: Text | None = None
    base: Annotated[int, BeforeValidator(units.time_of_day)] = 0
    by: Names = Field(default_factory=list)


class Buckets(Section):
    by: Annotated[Names, Field(min_length=1)]
    count: Annotated[int, Field(ge=1, le=4096)]
    sorted_by: Names = Field(default_factory=list)


class Skew(Section):
    columns: Annotated[Names, Field(min_length=1)]
    values: Annotated[list[list[str]], BeforeValidator(_tuples)] = Field(default_factory=list)


class StoredSettings(Section):
    format: Format = "delta"
    location: Annotated[Text, AfterValidator(_location)] | None = None
    registered: bool = Field(True, alias="register")
    deletion_vectors: bool = True
    text: StoredText = StoredText()
    serde: ClassName | None = None
    serde_properties: Annotated[
        dict[Text, Annotated[str, AfterValidator(_property_value)]], BeforeValidator(_serde_properties)
    ] = Field(default_factory=dict)
    serde_jars: Annotated[list[Jar], BeforeValidator(listed)] = Field(default_factory=list)
    compression: Codec | None = None
    block_size: Annotated[Size, Field(ge=1 << 20, lt=1 << 31)] | None = None
    max_file_size: Size | None = None
    target_file_size: Annotated[Size, Field(gt=0)] = 128 << 20
    vacuum_retention: Duration = 7 * 86400
    buckets: Buckets | None = None
    skewed_by: Annotated[Skew, BeforeValidator(_columns_or_mapping)] | None = None
    partition: Partition = Partition()
    max_new_partitions: Annotated[int, Field(ge=1)] = 10_000
    grace_period: Duration = 3600
    table_action: Literal["append", "create", "replace", "truncate"] = "append"
    adopt: bool = False
    create_statement: Text | None = None
    drop_statement: Text | None = None
    truncate_statement: Text | None = None
    abort_on_create_failure: bool = True
    abort_on_drop_failure: bool = True
    abort_on_truncate_failure: bool = True
