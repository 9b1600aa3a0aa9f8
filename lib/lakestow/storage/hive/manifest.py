"""What lakestow knows of a Hive table. Saving it with a publication is the commit of a write."""

from dataclasses import dataclass, field

from lakestow.config.layout import Layout
from lakestow.config.models import STATE_FOLDER
from lakestow.documents import Document, read_document
from lakestow.storage.table import Target

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
BETWEEN_VALUES = "\x1f"  # a partition is known by its values, joined with this; the whole of a table by ""


@dataclass(frozen=True)
class Folder:
    path: str  # empty for someone else's partition, until the catalog is asked
    ours: bool = True
    lowest: int | str | None = None  # of the first key
    highest: int | str | None = None
    width: int = 0  # how many columns its first files have


@dataclass(frozen=True)
class Contents:
    layout: Layout
    columns: dict[str, str]  # the rows' own, with the types that they are read as
    partition_columns: list[str]
    root: str  # each write has a folder in it
    foreign: bool = False  # a statement or someone else defined it, so lakestow cannot make it again
    pinned: bool = False  # the catalog cannot be pointed elsewhere, so files are swapped where they are
    folders: dict[str, Folder] = field(default_factory=dict)
    batch: int = 0
    version: int = 0


@dataclass(frozen=True)
class Publication:
    """Steps that can each be done twice, in the order in which they are done."""

    after: Contents
    define: bool = False  # drop the catalog entry and make it anew
    moves: list[tuple[str, str]] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)  # to point the catalog at
    deletes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Stamp:
    """What tells a file from another of the same name."""

    size: int
    modified: float
    digest: str  # looked at only if the time has changed, as it does when a backup is restored


class Manifest(Document):
    home: str  # the storage.path that it was written under
    contents: Contents | None = None
    publication: Publication | None = None
    written: list[str] = []  # noqa: RUF012 - the folders that writes have used; pydantic copies these defaults
    retired: dict[str, float] = {}  # noqa: RUF012 - replaced folders, and when
    files: dict[str, list[str]] = {}  # noqa: RUF012 - the names in each live folder that lakestow writes
    stamps: dict[str, dict[str, Stamp]] = {}  # noqa: RUF012 - of those files; format 1 has none
    staging_table: str | None = None
    rows_per_file: int | None = None  # that kept files under max_file_size


def manifest_path(target: Target) -> str:
    return f"{target.storage_path}/{STATE_FOLDER}/tables/{target.name}.json"


def read_manifest(target: Target) -> Manifest:
    remedy = "Restore it from a backup, or drop the table, delete this file and its folder, and run store --reload"
    manifest = read_document(Manifest, manifest_path(target), remedy) or Manifest(home=target.storage_path)
    target.check_home(manifest.home)
    return manifest
