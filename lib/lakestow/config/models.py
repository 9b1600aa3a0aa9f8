"""What a project file may hold."""

import codecs
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from lakestow.config import types, units
from lakestow.config.deploy import Deploy, Schedule
from lakestow.config.section import Delimiter, Duration, Folder, Names, Section, Size, Spelled, Text, listed, overlay
from lakestow.config.source import Source, with_source_options
from lakestow.config.stored import MANAGED, Codec, Format, Header, StoredSettings, StoredText

_A_DAY = 86400
STATE_FOLDER = "_lakestow"
RESERVED_PREFIX = "stow_"
QUARANTINE_SUFFIX = "_quarantine"
LIVE_SUFFIX = "_live"
CONTROL_NAMES = ("stow_runs", "stow_status", "stow_files", "stow_schemas")
Kind = Literal["current", "history", "changes"]
SUFFIXES: dict[Kind, str] = {"current": "", "history": "_history", "changes": "_changes"}
FILL_IN = "FILL_IN"  # what `init` prints where only the user knows the value


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ValueError(f"{text!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None
    return codecs.lookup(text).name.removesuffix("-sig")


def _table_name(text: str) -> str:
    if not re.fullmatch(r"[^\W_]\w*", text):
        raise ValueError("a table's name holds letters, digits and _, and does not begin with _")
    return text.lower()


def _database(text: str) -> str:
    if not re.fullmatch(r"\w{1,128}|[\w-]{1,255}\.[\w-]{1,255}", text, re.ASCII):
        raise ValueError("must be a name of letters, digits and _, or for Unity Catalog, catalog.schema")
    return text.lower()


def _metastore(text: str) -> str:
    if not re.fullmatch(r"embedded|cluster|glue|thrift://\S+", text):
        raise ValueError("must be embedded, cluster, glue, or an address such as thrift://host:9083")
    return text


def _table_column(text: str) -> str:
    if not re.fullmatch(r".+\..+", text):
        raise ValueError(f"{text!r} must be written as table.column")
    return text


def _in_order(kinds: list[Kind]) -> list[Kind]:
    return [kind for kind in SUFFIXES if kind in kinds]


def _overlap(text: object) -> int | float:
    """A count stays an int, and a duration is a float."""
    return int(str(text)) if re.fullmatch("[0-9]+", str(text)) else units.seconds(text)


def _layouts(value: object) -> object:
    return [value] if isinstance(value, list) and value and not isinstance(value[0], list) else value


Encoding = Literal[
    "epoch_days", "epoch_seconds", "epoch_millis", "epoch_micros", "epoch_nanos",
    "time_millis", "time_micros", "time_nanos", "base64", "hex", "unsigned", "variable_decimal", "plain",
]  # fmt: skip
FormatName = Literal["text", "json", "parquet", "orc", "avro", "sequencefile", "rcfile"]
ProducerName = Literal["replicate", "dms", "debezium", "files"]


class TextSettings(Section):
    field_delimiter: Delimiter = Field(",", description="A tab for `.tsv`. A `.dfm` may say otherwise")
    record_delimiter: Delimiter = Field("\n", description="The default takes CRLF too")
    quote: Spelled = Field('"', description="Doubled inside a value; empty for none")
    escape: Spelled = Field("", description="Guards a delimiter, a quote or itself")
    null_value: Spelled = Field("", description="Means NULL when it is not quoted")
    encoding: Annotated[str, AfterValidator(_encoding)] = Field("utf-8", description="Such as `cp1252` or `utf-16`")
    header: Header | None = Field(None, description="By default as the producer and the first row show")


class TableLanding(Section):
    path: Folder = Field("", description="The landing zone. A table's own may be a whole zone, or that table's folder")
    producer: ProducerName = Field(
        "files", description="Which tool wrote the files. With a `source` it may be left out"
    )
    format: FormatName | None = Field(None, description="By default by extension, then by content")
    text: TextSettings = Field(TextSettings(), description="Of delimited text")
    retention: Duration | None = Field(
        None, description="Removes stored files that are older. Without it, the landing zone is only read"
    )
    archive: Folder | None = Field(None, description="Where `retention` moves files instead")
    files_expire: bool = Field(
        False, description="A job or lifecycle rule of your own removes stored files, so a table may be left with none"
    )
    growing_files: bool | None = Field(
        None,
        description="A last line with no line end waits for it, for up to an hour. Otherwise it is stored, and if it "
        "then grows, the table starts again. By default true for Replicate text with no `.dfm`",
    )
    change_suffix: Text = Field("__ct", description="Replicate: as set in the task")
    header_prefix: Text = Field("header__", description="Replicate: as set in the task")
    timestamp_column: Text | None = Field(None, description="DMS and files: the column that holds the commit time")
    sequence_column: Text | None = Field(
        None, description="DMS: the column that holds the change sequence; by default `AR_H_CHANGE_SEQ`"
    )
    before_prefix: Text = Field("BI_", description="DMS: the prefix of before-image columns")
    inserts_only: bool = Field(False, description="DMS: headerless change files have no Op (`CdcInsertsOnly`)")
    unavailable_value: Text = Field(
        "__debezium_unavailable_value", description="Debezium: the placeholder for an unchanged large value"
    )
    rcfile_cells: Literal["text", "binary"] | None = Field(None, description="By default by content")


class Landing(TableLanding):
    path: Folder = Field(description="The landing zone. A table's own may be a whole zone, or that table's folder")
    producer: ProducerName = Field(description="Which tool wrote the files. With a `source` it may be left out")


class Storage(Section):
    path: Folder = Field(description="A new or empty folder. Each table is stored at `<path>/<name>`")
    database: Annotated[str, AfterValidator(_database)] | None = Field(
        None,
        description="The catalog database, or Unity Catalog's `catalog.schema`. Hive formats need it, and Delta "
        "tables are then registered too",
    )
    metastore: Annotated[str, AfterValidator(_metastore)] | None = Field(
        None,
        description="`embedded`, `cluster`, `glue` or `thrift://host:9083`. By default the cluster's, else embedded",
    )

    @property
    def is_by_name(self) -> bool:
        """Whether the catalog keeps the tables' files to itself, as Unity Catalog does."""
        return "." in (self.database or "")


class State(Section):
    path: Folder | None = Field(None, description="Ledgers, leases and logs. By default `<storage.path>/_lakestow`")
    lease_wait: Duration = Field(60, description="How long to wait for a table that another run is writing")
    retention: Duration = Field(30 * _A_DAY, description="How long runs' logs and records are kept")


class ApplyWhen(Section):
    idle: Duration = Field(10, description="How old the newest file must be for `size` to count")
    size: Size = Field(32 << 20, description="Of waiting change files")
    elapsed: Duration = Field(900, description="The longest that a change waits")


class TableSettings(StoredSettings):
    source_table: Text | None = Field(
        None, description="`SCHEMA.TABLE`; needed to rename a table, or when two names clash"
    )
    landing: TableLanding = Field(TableLanding(), description="Any of the project's `landing` settings, for this table")
    keys: Names | None = Field(
        None, description="By default from the `.dfm` or the database. With none, a table takes inserts only"
    )
    columns: dict[Text, Annotated[str, AfterValidator(types.declared)]] = Field(
        default_factory=dict,
        description="Types for some columns or all. Others come from the files' metadata; text with none stays text",
    )
    column_names: Annotated[list[list[Text]], BeforeValidator(_layouts)] = Field(
        default_factory=list,
        description="The columns of headerless files, in order. A list of lists gives one for each width",
    )
    encodings: dict[Text, Encoding] = Field(default_factory=dict, description="How each column's values are encoded")
    order_by: Names = Field(
        default_factory=list, description="Columns that say which row is newer, before file name and row"
    )
    op_column: Text | None = Field(None, description="Files: the column that holds `I`, `U` or `D`")
    snapshots: bool = Field(False, description="Files: each sub-folder is a whole copy")
    incremental_column: Text | None = Field(
        None, description="Has `land` copy only the rows that are newer by this column"
    )
    incremental_overlap: Annotated[int | float, BeforeValidator(_overlap)] | None = Field(
        None, description="How far back such a copy reaches: by default `1h`, or 10000 for a number"
    )
    full_every: Duration = Field(7 * _A_DAY, description="How often such a table is copied whole")
    partial_updates: bool = Field(False, description="NULL in an update means that the value is unchanged")
    rename: dict[Text, Text] = Field(default_factory=dict, description="New names by old")
    drop: Names = Field(default_factory=list, description="Columns that are not stored")
    computed: dict[Text, Text] = Field(default_factory=dict, description="Spark SQL for each new or replaced column")
    where: Text | None = Field(None, description="Spark SQL: which rows are stored")
    on_bad_rows: Literal["fail", "quarantine"] = Field("fail", description="What a row that does not fit leads to")
    load_settle: Duration = Field(
        900, description="How long a reload, a snapshot, or a file whose `.dfm` is missing, must be quiet"
    )
    reload_overlap: Duration = Field(60, description="How far before a reload's start changes are replayed")
    max_removed: Annotated[
        float, BeforeValidator(units.share), PlainSerializer(units.spelled_share, when_used="json")
    ] = Field(0.5, description="A reload or snapshot that would remove more of the table is held back")
    keep: Annotated[list[Kind], BeforeValidator(listed), Field(min_length=1), AfterValidator(_in_order)] = Field(
        ["current"], description="Which tables are stored"
    )
    history_ignore: Names = Field(default_factory=list, description="Columns whose changes alone open no version")
    apply_when: ApplyWhen | None = Field(None, description="Logs changes at once, and applies them later, together")
    max_batch_size: Size = Field(256 << 20, description="Of change files in one batch")
    log_retention: Duration = Field(30 * _A_DAY, description="How long the change log keeps applied changes")
    retention: Duration | None = Field(None, description="How long `history` and `changes` keep the past")


class ControlTables(Section):
    format: Format = Field("delta", description="Of all four")
    text: StoredText = Field(StoredText(), description="As a table's `text`")
    compression: Codec | None = Field(None, description="As a table's")
    registered: bool = Field(True, alias="register", description="As a table's")


class Project(Section):
    project: Text = Field(description="The name that owns the storage folder")
    source: Source | None = Field(None, description="A database for `land` to copy")
    landing: Landing = Field(description="Where files land")
    storage: Storage = Field(description="Where tables are stored")
    state: State = Field(State(), description="Where lakestow keeps track")
    include_tables: Names = Field(
        ["%"],
        description="Patterns, matched with the stored name, the source's name and `schema.table`. `%` is the only "
        "wildcard, and case is ignored",
    )
    exclude_tables: Names = Field(default_factory=list, description="Wins over `include_tables`")
    sensitive_columns: Annotated[list[Annotated[str, AfterValidator(_table_column)]], BeforeValidator(listed)] = Field(
        default_factory=list,
        description="`table.column` entries that reach no file that lakestow writes. One that names no existing table"
        " or column is an error. Messages about such a table quote no values",
    )
    parallel_tables: Annotated[int, Field(ge=1)] = Field(4, description="Tables stored at once")
    poll_interval: Annotated[Duration, Field(gt=0)] = Field(1, description="How often `--watch` looks")
    spark: dict[str, str | bool] = Field(
        default_factory=dict,
        repr=False,
        description="Spark's settings, such as `spark.driver.memory` (2g). spark-submit's own win, and a running "
        "session takes only those that can still change",
    )
    queue: Text | None = Field(None, description="The YARN queue")
    statement_timeout: Duration = Field(0, description="Cancels a statement that takes longer; `0s` for no limit")
    schedule: Schedule | None = Field(None, description="A cron expression, for `deploy`")
    deploy: Deploy = Field(Deploy(), description="For `deploy`")
    control_tables: ControlTables | None = Field(
        None, description="Publishes runs, status, files and schemas as tables"
    )
    defaults: TableSettings = Field(TableSettings(), description="Table settings for every table")
    tables: dict[Annotated[str, AfterValidator(_table_name)], TableSettings] = Field(
        default_factory=dict, description="Table settings by stored name"
    )

    @model_validator(mode="before")
    @classmethod
    def _with_source(cls, raw: object) -> object:
        return with_source_options(raw) if isinstance(raw, dict) and isinstance(raw.get("source"), dict) else raw

    @property
    def state_path(self) -> str:
        return self.state.path or f"{self.storage.path}/{STATE_FOLDER}"

    @property
    def folders(self) -> list[str]:
        """All that it reads or writes."""
        tables = [self.settings_of(name) for name in ("", *self.tables)]
        paths = [path for each in tables for path in (each.landing.path, each.landing.archive, each.location)]
        return [
            path for path in dict.fromkeys([*paths, self.storage.path, self.state_path]) if path and path != MANAGED
        ]

    @property
    def spark_settings(self) -> dict[str, str]:
        queue = {"spark.yarn.queue": self.queue} if self.queue else {}
        return {key: str(value) for key, value in self.spark.items()} | queue

    @property
    def control_settings(self) -> TableSettings:
        """They are rewritten by every run, so old versions are not kept for long."""
        return overlay(TableSettings.model_validate({"vacuum_retention": "1h"}), self.control_tables or ControlTables())

    def settings_of(self, table: str) -> TableSettings:
        """A table's effective settings: the project's, then `defaults`, then its own."""
        shared = overlay(TableSettings(landing=self.landing), self.defaults)
        return overlay(shared, self.tables.get(table, TableSettings()))
