"""A table's layout: the settings that its files and its catalog entry must agree with.

It is kept beside the table. While it differs from the project file's, nothing is written but a rebuild.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from lakestow.config.stored import MANAGED, StoredSettings

SERDES = {
    "simple": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    "binary": "org.apache.hadoop.hive.serde2.lazybinary.LazyBinarySerDe",
    "csv": "org.apache.hadoop.hive.serde2.OpenCSVSerde",
    "columnar": "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe",
    "rcfile": "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe",
    "avro": "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    "orc": "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    "parquet": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
}
TEXT_FORMATS = ("textfile", "sequencefile", "rcfile")


@dataclass(frozen=True)
class Delimited:
    field_delimiter: str
    record_delimiter: str
    quote: str
    escape: str
    null_value: str
    header: str


@dataclass(frozen=True)
class Partitioning:
    by: tuple[str, ...] = ()
    length: str | None = None
    column: str | None = None  # with a length and no column, commit time
    base: int = 0  # minutes past midnight

    def __bool__(self) -> bool:
        return bool(self.by or self.length)


@dataclass(frozen=True)
class Bucketing:
    by: tuple[str, ...]
    count: int
    sorted_by: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    format: str = "delta"
    location: str | None = None
    database: str | None = None  # None where the table does not depend on a catalog
    text: Delimited | None = None
    serde: str | None = None
    serde_properties: dict[str, str] = field(default_factory=dict)
    buckets: Bucketing | None = None
    partition: Partitioning = Partitioning()

    @property
    def is_delta(self) -> bool:
        return self.format == "delta"

    @property
    def is_managed(self) -> bool:
        return self.location == MANAGED

    @property
    def is_by_name(self) -> bool:
        return "." in (self.database or "")

    def difference(self, other: "Layout") -> str | None:
        """The first setting in which the two differ."""
        name = next((f.name for f in fields(self) if getattr(self, f.name) != getattr(other, f.name)), None)
        return "register or storage.database" if name == "database" else name


@dataclass(frozen=True)
class Place:
    """What lakestow found, where a statement or someone else made the table. A Hive table's manifest has more."""

    path: str = ""  # where that is not the settings' folder
    home: str = ""  # the storage.path at the time, if the table lies in it
    plain: Sequence[str] | None = None  # the rows' own columns that it is partitioned on
    adopted: bool = False  # it came with rows, which no landing file holds


def layout_of(settings: StoredSettings, database: str | None) -> Layout:
    given = settings.partition
    partition = Partitioning(tuple(name.lower() for name in given.by))
    if given.length:
        partition = Partitioning(partition.by, given.length, given.column and given.column.lower(), given.base)
    if "." in (database or ""):
        return Layout("delta", MANAGED, database, partition=partition)
    if settings.format == "delta":
        return Layout(
            "delta", settings.location, database if settings.location == MANAGED else None, partition=partition
        )
    buckets = settings.buckets
    return Layout(
        settings.format,
        settings.location,
        database if settings.registered else None,
        _delimited(settings),
        settings.serde,
        settings.serde_properties if settings.serde else {},
        Bucketing(tuple(buckets.by), buckets.count, tuple(buckets.sorted_by)) if buckets else None,
        partition,
    )


def _delimited(settings: StoredSettings) -> Delimited | None:
    text = settings.text
    if (
        settings.serde
        or settings.format not in TEXT_FORMATS
        or (settings.format == "rcfile" and not text.model_fields_set)
    ):
        return None
    escape = ("" if text.quote else "\\") if text.escape is None else "" if text.escape == text.quote else text.escape
    return Delimited(text.field_delimiter, text.record_delimiter, text.quote, escape, text.null_value, text.header)


def unreadable_pair(layout: Layout) -> str | None:
    """Why Hive could not read a table of this SerDe and format. Other makers' SerDes show that when tried."""
    homes = {"simple": TEXT_FORMATS[:2], "csv": TEXT_FORMATS[:2], "binary": ("sequencefile",), "columnar": ("rcfile",)}
    for kind, serde in SERDES.items():
        if layout.serde == serde and layout.format not in (home := homes.get(kind, (kind,))):
            return (
                f"{serde.rpartition('.')[2]} with {layout.format} is a pair that cannot be read back: that SerDe "
                f"belongs to {' or '.join(home)}. Change serde or format."
            )
    return None
