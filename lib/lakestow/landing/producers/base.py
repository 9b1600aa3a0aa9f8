"""What a producer is, and the parts that several have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import BadInputError
from lakestow.landing.formats.choice import read_rows
from lakestow.landing.formats.rows import Declared, Description, Field, Piece, Reading, Rows
from lakestow.landing.problems import Problem, shown
from lakestow.landing.source import LandingFile, LandingTable, SourceTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

WORDS = {"I": "I", "U": "U", "D": "D", "INSERT": "I", "UPDATE": "U", "DELETE": "D"}
IN_NO_FOLDER = "it is in no table's folder"


@dataclass(frozen=True)
class Events:
    """A producer's reading of some rows: which parts are the source's row, and which say what happened."""

    frame: DataFrame
    fields: list[Field]
    op: str  # SQL: L, I, U, D, B or T
    problems: list[Problem] = field(default_factory=list)
    sequence: str | None = None  # SQL: the source's own order, as text that sorts
    changed_at: Field | None = None
    written_at: str | None = None  # SQL: when the producer wrote it
    starred: str = "false"  # SQL: see STARRED
    before_images: bool = False  # whether op can be B
    old_values: list[Field] = field(default_factory=list)  # of an update, beside the new ones


class Producer(ABC):
    passed_over_events: tuple[str, ...] = ()  # the rules by which some events in its files change nothing

    @abstractmethod
    def discover(self, landing: TableLanding) -> list[SourceTable]:
        """The tables in a landing zone."""

    @abstractmethod
    def table_at(self, landing: TableLanding) -> SourceTable:
        """The table whose own folder the landing path is."""

    @abstractmethod
    def describe(self, file: LandingFile, settings: TableSettings) -> Description: ...

    @abstractmethod
    def events(self, rows: Rows, table: LandingTable) -> Events: ...

    @abstractmethod
    def why_passed_over(self, name: str) -> str:
        """The rule by which `discover` gave a data file to no table."""

    def rows(self, reading: Reading, pieces: list[Piece], table: LandingTable) -> list[Rows]:
        """The files' rows, in groups of one shape."""
        return read_rows(reading, pieces, table.settings.landing)


def listed_layouts(settings: TableSettings) -> list[list[Declared]]:
    return [[Declared(name) for name in names] for names in settings.column_names]


def operation(column: Field, words: dict[str, str], table: LandingTable) -> tuple[str, Problem]:
    spelled = f"upper(trim(CAST({column.sql} AS string)))"
    op = f"CASE {spelled} " + " ".join(f"WHEN '{word}' THEN '{op}'" for word, op in words.items()) + " END"
    fault = f"concat({shown(column.sql, bool(table.sensitive))}, ' is not an operation')"
    remedy = f"Correct the file; the operations are {', '.join(word for word in words if len(word) == 1)}"
    return op, Problem(f"{op} IS NULL", fault, remedy, column.name)


def change_sequence(column: Field, table: LandingTable) -> tuple[str, Problem]:
    """Replicate's and DMS's change sequence: 35 digits, too long for any number type."""
    text = f"trim(CAST({column.sql} AS string))"
    fault = f"concat({shown(column.sql, bool(table.sensitive))}, ' is not a change sequence of up to 35 digits')"
    remedy = "Restore the file as it was landed; a spreadsheet rounds such numbers"
    invalid = f"NOT coalesce({text} RLIKE '^[0-9]{{1,35}}$', false)"
    return f"lpad({text}, 35, '0')", Problem(invalid, fault, remedy, column.name)


def required(rows: Rows, name: str | None, setting: str) -> Field | None:
    """The column that a setting names, if it names one."""
    column = rows.find(name)
    if name and not column:
        raise BadInputError(rows.pieces[0].file.name, f"the file has no column {name}", f"Correct {setting}")
    return column


def without(rows: Rows, taken: Iterable[Field | None]) -> list[Field]:
    unwanted = list(taken)
    return [each for each in rows.fields if each not in unwanted]
