"""What discovery finds: source tables and their landing files."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache

from lakestow import limits
from lakestow.changes.ddl import DdlEvent
from lakestow.changes.erasure import Erased
from lakestow.config.models import TableSettings
from lakestow.errors import LakestowError
from lakestow.files import FileInfo, files_at

_NOT_DATA = re.compile(r"(^|/)(_|~\$)|(\.tmp|\.crc|\.part|\.swp|\._COPYING_|_\$folder\$|~|/Thumbs\.db)$", re.I)
_LOAD_NUMBER = re.compile(r"(?<=LOAD)[0-9A-F]{8}(?![0-9A-Z])", re.I)  # producers count these in hexadecimal


@dataclass(frozen=True, slots=True)
class LandingFile:
    name: str  # from the landing zone's root
    info: FileInfo
    is_load: bool
    order: str  # sorts a table's files as the producer wrote them
    twin: FileInfo | None = None  # the producer's metadata for this file
    landed: float | None = None  # its modification time when it was first seen, if that was another
    in_repeated_hour: bool = False  # it was named after the clocks had gone back

    @property
    def first_modified(self) -> float:
        return self.info.modified if self.landed is None else self.landed


@dataclass
class SourceTable:
    schema: str
    name: str
    files: list[LandingFile] = field(default_factory=list)
    repeats: list[str] = field(default_factory=list)  # files that only repeat what others hold
    root: str = ""  # what its files' names begin with
    ddl: list[DdlEvent] = field(default_factory=list)
    name_reused: bool = False  # it was renamed, and another table took its name
    copied: bool = False  # `land` wrote its files
    holds_tables: str = ""  # a folder below it that looks like a table of its own

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class LandingTable:
    """A source table, with the name and the settings that the project gives it."""

    name: str
    source: SourceTable
    settings: TableSettings
    sensitive: frozenset[str] = frozenset()  # in lower case
    erased: Erased | None = None
    erased_at: int = 0  # the version of that list which last added keys

    @property
    def renames(self) -> list[tuple[str, str]]:
        """Of columns, in the order in which the source made them."""
        made = dict.fromkeys((event.sequence, rename) for event in self.source.ddl for rename in event.column_renames)
        return [rename for _, rename in made]

    @property
    def truncates(self) -> dict[str, float | None]:
        """The time of each, by its change sequence."""
        return {event.sequence: event.time for event in self.source.ddl if event.kind == "TRUNCATE_TABLE"}

    def setting(self, key: str) -> str:
        return f"tables.{self.name}.{key}"


def data_files(folder: str) -> Iterator[tuple[str, FileInfo]]:
    """The files below a folder, without markers and files that are still being copied."""
    return ((name, info) for name, info in landed_files(folder) if is_data(name))


def landed_files(folder: str) -> Iterator[tuple[str, FileInfo]]:
    for count, found in enumerate(files_at(folder).walk(folder), start=1):
        if count > limits.LANDING_FILES:
            raise LakestowError(
                f"{folder} holds more than {limits.LANDING_FILES:,} files, which is lakestow's limit. "
                "Move stored ones away, and set landing.retention."
            )
        yield found


def is_data(name: str) -> bool:
    return not _NOT_DATA.search(name)


@lru_cache(maxsize=1 << 17)  # --watch lists the same names again and again
def name_order(name: str) -> str:
    """Sorts names as people read them, with 9 before 10. Holds no space, so it can be part of a position."""
    numbered = re.sub(r"0*([0-9]+)", lambda match: f"0{chr(48 + min(len(match[1]), 70))}{match[1]}", name)
    return re.sub(r"[\x00-!]", lambda match: f"!{ord(match[0]):02x}", numbered)


def stamp_order(name: str) -> str:
    """Sorts files by the time in their names. Their folders only break ties: some spellings sort wrongly."""
    folder, _, base = name.rpartition("/")
    base = _LOAD_NUMBER.sub(lambda number: str(int(number[0], 16)), base)
    return name_order(base) + f",{zlib.crc32(folder.encode(errors='replace')):08x}"


@lru_cache(maxsize=1 << 17)
def name_time(name: str) -> float | None:
    """The time in a name such as 20250121-083015000.csv, read as UTC. The producer may have meant another zone."""
    try:
        stamp = datetime.strptime(name.rpartition("/")[2][:15], "%Y%m%d-%H%M%S")
    except ValueError:
        return None
    return stamp.replace(tzinfo=UTC).timestamp()
