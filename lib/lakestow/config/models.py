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
    field_delimiter: Delimiter = ","
    record_delimiter: Delimiter = "\n"
    quote: Spelled = '"'
    escape: Spelled = ""
    null_value: Spelled = ""
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    header: Header | None = None


class TableLanding(Section):
    path: Folder = ""
    producer: ProducerName = "files"
    format: FormatName | None = None
    text: TextSettings = TextSettings()
    retention: Duration | None = None
    archive: Folder | None = None
    growing_files: bool | None = None
    change_suffix: Text = "__ct"
    header_prefix: Text = "header__"
    timestamp_column: Text | None = None
    sequence_column: Text | None = None
    before_prefix: Text = "BI_"
    inserts_only: bool = False
    unavailable_value: Text = "__debezium_unavailable_value"
    rcfile_cells: Literal["text", "binary"] | None = None


class Landing(TableLanding):
    path: Folder
    producer: ProducerName


class Storage(Section):
    path: Folder
    database: Annotated[str, AfterValidator(_database)] | None = None
    metastore: Annotated[str, AfterValidator(_metastore)] | None = None

    @property
    def is_by_name(self) -> bool:
        """Whether the catalog keeps the tables' files to itself, as Unity Catalog does."""
        return "." in (self.database or "")


class State(Section):
    path: Folder | None = None
    lease_wait: Duration = 60
    retention: Duration = 30 * _A_DAY


class ApplyWhen(Section):
    idle: Duration = 10
    size: Size = 32 << 20
    elapsed: Duration = 900


class TableSettings(StoredSettings):
    source_table: Text | None = None
    landing: TableLanding = TableLanding()
    keys: Names | None = None
    columns: dict[Text, Annotated[str, AfterValidator(types.declared)]] = Field(default_factory=dict)
    column_names: Annotated[list[list[Text]], BeforeValidator(_layouts)] = Field(default_factory=list)
    encodings: dict[Text, Encoding] = Field(default_factory=dict)
    order_by: Names = Field(default_factory=list)
    op_column: Text | None = None
    snapshots: bool = False
    incremental_column: Text | None = None
    incremental_overlap: Annotated[int | float, BeforeValidator(_overlap)] | None = None
    full_every: Duration = 7 * _A_DAY
    partial_updates: bool = False
    rename: dict[Text, Text] = Field(default_factory=dict)
    drop: Names = Field(default_factory=list)
    computed: dict[Text, Text] = Field(default_factory=dict)
    where: Text | None = None
    on_bad_rows: Literal["fail", "quarantine"] = "fail"
    load_settle: Duration = 900
    reload_overlap: Duration = 60
    max_removed: Annotated[
        float, BeforeValidator(units.share), PlainSerializer(units.spelled_share, when_used="json")
    ] = 0.5
    keep: Annotated[list[Kind], BeforeValidator(listed), Field(min_length=1), AfterValidator(_in_order)] = Field(
        ["current"]
    )
    history_ignore: Names = Field(default_factory=list)
    apply_when: ApplyWhen | None = None
    max_batch_size: Size = 256 << 20
    log_retention: Duration = 30 * _A_DAY
    retention: Duration | None = None


class ControlTables(Section):
    format: Format = "delta"
    text: StoredText = StoredText()
    compression: Codec | None = None
    registered: bool = Field(True, alias="register")


class Project(Section):
    project: Text
    source: Source | None = None
    landing: Landing
    storage: Storage
    state: State = State()
    include_tables: Names = Field(["%"])
    exclude_tables: Names = Field(default_factory=list)
    sensitive_columns: Annotated[list[Annotated[str, AfterValidator(_table_column)]], BeforeValidator(listed)] = Field(
        default_factory=list
    )
    parallel_tables: Annotated[int, Field(ge=1)] = 4
    poll_interval: Annotated[Duration, Field(gt=0)] = 1
    spark: dict[str, str | bool] = Field(default_factory=dict, repr=False)
    queue: Text | None = None
    statement_timeout: Duration = 0
    schedule: Schedule | None = None
    deploy: Deploy = Deploy()
    control_tables: ControlTables | None = None
    defaults: TableSettings = TableSettings()
    tables: dict[Annotated[str, AfterValidator(_table_name)], TableSettings] = Field(default_factory=dict)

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
