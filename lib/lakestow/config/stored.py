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
    field_delimiter: Delimiter = Field("\x01", description="One ASCII character that numbers and dates do not hold")
    record_delimiter: Delimiter = Field("\n", description="Others are for bare folders")
    quote: Spelled = Field("", description="For bare folders")
    escape: Spelled | None = Field(None, description="By default a backslash, or none with a quote")
    null_value: Spelled = Field("\\N", description="Stands for NULL")
    encoding: Annotated[Literal["utf-8"], BeforeValidator(lambda text: str(text).lower())] = Field(
        "utf-8", description="The only one"
    )
    header: Header = Field("none", description="For bare folders")


class Partition(Section):
    length: Annotated[str, AfterValidator(units.partition_length)] | None = Field(
        None, description="Whole `min`, `h`, `d`, `mo` or `y`, in UTC"
    )
    column: Text | None = Field(
        None, description="The time that places a row; by default its commit time, in a table with no keys"
    )
    base: Annotated[int, BeforeValidator(units.time_of_day)] = Field(
        0, description="The time of day at which windows begin"
    )
    by: Names = Field(default_factory=list, description="Columns whose values name partitions")


class Buckets(Section):
    by: Annotated[Names, Field(min_length=1)] = Field(description="Whole-number or string columns")
    count: Annotated[int, Field(ge=1, le=4096)] = Field(description="Files in each partition")
    sorted_by: Names = Field(default_factory=list, description="The order within each")


class Skew(Section):
    columns: Annotated[Names, Field(min_length=1)] = Field(description="As in Hive's SKEWED BY")
    values: Annotated[list[list[str]], BeforeValidator(_tuples)] = Field(
        default_factory=list, description="The frequent ones"
    )


class StoredSettings(Section):
    format: Format = Field("delta", description="Of the stored tables")
    location: Annotated[Text, AfterValidator(_location)] | None = Field(
        None, description="A folder, or `managed` for the catalog's own place. By default `<storage.path>/<name>`"
    )
    registered: bool = Field(True, alias="register", description="With false, there is no catalog entry")
    deletion_vectors: bool = Field(
        True,
        description="Delta: set it to false, before the first run or with `--reload`, for readers that cannot take "
        "them. Changes then rewrite whole files",
    )
    text: StoredText = Field(StoredText(), description="The row format of `textfile`, `sequencefile` and `rcfile`")
    serde: ClassName | None = Field(None, description="A class name. It replaces `text`")
    serde_properties: Annotated[
        dict[Text, Annotated[str, AfterValidator(_property_value)]], BeforeValidator(_serde_properties)
    ] = Field(default_factory=dict, description="A mapping, or one string as Replicate spells it")
    serde_jars: Annotated[list[Jar], BeforeValidator(listed)] = Field(
        default_factory=list, description="Paths or Maven coordinates"
    )
    compression: Codec | None = Field(None, description="Hive formats: each has its own default")
    block_size: Annotated[Size, Field(ge=1 << 20, lt=1 << 31)] | None = Field(
        None, description="HDFS block, Parquet row group and ORC stripe"
    )
    max_file_size: Size | None = Field(None, description="No file is larger")
    target_file_size: Annotated[Size, Field(gt=0)] = Field(128 << 20, description="What compaction fills files toward")
    vacuum_retention: Duration = Field(7 * 86400, description="How long Delta's replaced files are kept")
    buckets: Buckets | None = Field(None, description="Hive's buckets")
    skewed_by: Annotated[Skew, BeforeValidator(_columns_or_mapping)] | None = Field(
        None, description="Hive's skew, for an adopted table"
    )
    partition: Partition = Field(Partition(), description="By time, by values, or both")
    max_new_partitions: Annotated[int, Field(ge=1)] = Field(
        10_000, description="A batch that would make more is refused"
    )
    grace_period: Duration = Field(
        3600, description="How long a replaced Hive folder is kept for readers that are still in it"
    )
    table_action: Literal["append", "create", "replace", "truncate"] = Field(
        "append", description="What is done to the table before its first load"
    )
    adopt: bool = Field(False, description="Adds to a table that lakestow did not make")
    create_statement: Text | None = Field(None, description="Spark SQL to run instead of the generated statement")
    drop_statement: Text | None = Field(
        None, description="Spark SQL that drops the table, instead of the generated statement"
    )
    truncate_statement: Text | None = Field(
        None, description="Spark SQL that empties the table, instead of the generated statement"
    )
    abort_on_create_failure: bool = Field(True, description="With false, that statement's failure is a warning")
    abort_on_drop_failure: bool = Field(True, description="With false, that statement's failure is a warning")
    abort_on_truncate_failure: bool = Field(True, description="With false, that statement's failure is a warning")
