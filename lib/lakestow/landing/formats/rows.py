"""What a file format is given, and what it hands back."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lakestow import limits
from lakestow.changes.record import FILE
from lakestow.config.models import TextSettings
from lakestow.errors import BadInputError
from lakestow.landing.problems import Problem
from lakestow.landing.source import LandingFile

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# The columns that every format's frame has. ROW is NULL in a quick read.
NAME = "stow_name"
ROW = "stow_row"
FILE_ORDER = "stow_file_order"
FILE_TIME = "stow_file_time"
FILE_ID = "stow_file_id"
WEIGHT = "stow_weight"  # a number of the file's own, or 0 if its rows need no counting
IS_HEADER = "stow_is_header"
FILE_FACTS = (
    NAME,
    WEIGHT,
    FILE,
    FILE_ORDER,
    FILE_TIME,
    "stow_start",
    "stow_end",
    "stow_expected",
    "stow_moved",
)


@dataclass(frozen=True)
class Declared:
    """A column as metadata or settings describe it."""

    name: str
    type: str | None = None


@dataclass(frozen=True)
class Description:
    """What the producer and the settings say of a file before it is opened."""

    text: TextSettings
    layouts: Callable[[Sequence[str]], list[list[Declared]]]  # the likely columns, given the first row
    expects_header: bool = False
    keys: list[str] = field(default_factory=list)
    rows: int | None = None
    written: float | None = None
    withheld: list[str] = field(default_factory=list)  # columns that the source has, and that were left out
    as_text: list[str] = field(default_factory=list)  # columns that have become text, to hold some odd value


@dataclass(frozen=True)
class Piece:
    """The bytes of a file that one batch reads."""

    file: LandingFile
    description: Description
    version: int
    start: int
    end: int
    fingerprint: str
    written: float
    may_grow: bool = False
    open_line: bool = False  # its last line has no line end
    mark: int = 0  # the size of a byte-order mark, which Spark drops before lakestow counts bytes
    events: int | None = None  # how many a sink wrote to the file

    @property
    def id(self) -> int:
        """Stands for the name where a number is cheaper."""
        return int(hashlib.sha256(self.file.name.encode()).hexdigest()[:15], 16)

    @property
    def weight(self) -> int:
        return 0 if self.description.rows is None else self.id % (1 << 31) + 1

    @property
    def whole(self) -> bool:
        return self.start == 0 and self.end == self.file.info.size


@dataclass(frozen=True)
class Field:
    """A column as a file holds it."""

    name: str
    sql: str
    held: str = "string"  # the type of `sql`
    declared: str | None = None  # the type that the file's metadata gives it; bare text has none
    encoding: str | None = None
    scale: int | None = None  # of a decimal that is held unscaled
    inferred: bool = False  # `declared` is only what this batch's values look like
    overrules: bool = False  # its text is to replace a stored column's narrower type
    apart: bool = False  # in files whose rows differ in shape: no row has both it and a sensitive column
    absent: str | None = None  # SQL: the change leaves this column as it was


@dataclass(frozen=True)
class Rows:
    """The rows of files that have one shape."""

    frame: DataFrame
    fields: list[Field]
    pieces: list[Piece]
    problems: list[Problem] = field(default_factory=list)
    headers: int = 0  # how many rows of each file IS_HEADER must mark
    text: str = "NULL"  # SQL: the row as it stands in a text file
    ordinal: str = ROW  # SQL: its number among the file's records, where ROW counts lines

    def find(self, name: str | None) -> Field | None:
        return next((each for each in self.fields if name and each.name.lower() == name.lower()), None)


@dataclass(frozen=True)
class Reading:
    """How to read. An exact read numbers rows and joins lines, for a shuffle; a quick one is checked after."""

    spark: SparkSession
    exact: bool
    known_names: frozenset[str] = frozenset()  # in lower case: these in a first row mark it as a header
    types: dict[str, str] = field(default_factory=dict)  # of the columns that are stored or declared, in lower case
    declared: frozenset[str] = frozenset()  # those of them that the settings declare
    sensitive: frozenset[str] = frozenset()

    @property
    def secret(self) -> bool:
        return bool(self.sensitive)


def check_count(piece: Piece, rows: int) -> None:
    if piece.description.rows not in (None, rows):
        fault = f"the file has {rows} rows, but its .dfm says {piece.description.rows}"
        raise BadInputError(piece.file.name, fault, WAIT)


def check_names(piece: Piece, names: list[str], secret: bool) -> None:
    if len(names) > limits.COLUMNS:
        fault = f"it has {len(names):,} columns, which is past lakestow's limit of {limits.COLUMNS:,}"
        raise BadInputError(piece.file.name, fault, "Check its delimiters, or split the table")
    seen = set()
    for number, name in enumerate(names, start=1):
        if not name or name.lower() in seen:
            fault = "has no name" if not name else "repeats " + ("a name" if secret else f"the name {name}")
            remedy = (
                "Correct the header, or remove a title above it. If the file has no header, "
                "set landing.text.header: none and column_names"
            )
            raise BadInputError(piece.file.name, f"column {number} {fault}", remedy)
        if (number, name) != (1, "Op"):  # DMS puts that before the source's columns, which may have an op too
            seen.add(name.lower())


def unreadable(name: str, reason: object) -> BadInputError:
    return BadInputError(name, f"the file cannot be read ({str(reason).rstrip('.')})", WAIT)


WAIT = "If it is still being written, run again later; otherwise replace it"
