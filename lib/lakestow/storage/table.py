"""What the jobs ask of a stored table, whatever its format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from lakestow.changes.key_filter import KeyFilter
from lakestow.changes.latest import row_values
from lakestow.changes.record import POSITION, Schema, sequence_of
from lakestow.changes.summary import Summary
from lakestow.config.layout import Layout, Place
from lakestow.config.models import STATE_FOLDER
from lakestow.config.stored import StoredSettings
from lakestow.errors import LakestowError
from lakestow.files import real_path
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.partitions import Partitioner
from lakestow.storage.permits import Permits

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FEW_BYTES = 64 << 20
Step = Literal["drop", "create", "truncate"]


@dataclass(frozen=True)
class Target:
    """Which table, and how it is written."""

    name: str
    database: str | None
    storage_path: str
    layout: Layout
    settings: StoredSettings
    partitioner: Partitioner
    place: Place = Place()
    check_lease: Callable[[], None] = lambda: None
    secret: bool = False  # whether messages must quote no values
    is_reloading: bool = False  # it is about to be made again, so what others did to its files no longer matters

    @property
    def permits(self) -> Permits:
        return Permits(f"{self.storage_path}/{STATE_FOLDER}/permits/{self.name}", self.check_lease)

    @property
    def folder(self) -> str:
        """Where the settings put it, unless the catalog does."""
        given = None if self.layout.is_managed else self.layout.location
        return given or f"{self.storage_path}/{self.name}"

    def check_home(self, home: str) -> None:
        """What is known of the table holds whole paths, so a copy of the project would write to the original."""
        if home != self.storage_path and real_path(home) != real_path(self.storage_path):
            raise LakestowError(
                f"The storage folder was moved or copied from {home}, and the catalog still points there. "
                "Move it back, or store into a new folder and database."
            )


@dataclass(frozen=True)
class Written:
    put: int
    removed: int
    new_keys: int = field(default=0, compare=False)  # how many of the puts found no row to replace


@dataclass(frozen=True)
class Hints:
    """What is known of some outcomes, to make applying them cheaper."""

    key_filter: KeyFilter | None = None  # with one, the first key is never NULL
    few: bool = False  # they fit in memory many times over
    rows: int = 0  # about how many there are, if that is known
    newest: bool = False  # each is newer than any stored row
    revisions: bool = False  # a stored row may get other values at the position that it has
    decided: bool = False  # every put is to be written, whatever is stored

    @staticmethod
    def of(summary: Summary) -> Hints:
        return Hints(summary.key_filter, summary.bytes < _FEW_BYTES, summary.rows)


def not_older() -> str:
    """SQL: the outcome `s` has a say over the stored row `t`. An adopted row has no position."""
    stored = sequence_of(f"coalesce(t.{POSITION}, '')")
    return f"{sequence_of(f's.{POSITION}')} >= {stored}"


def differs(schema: Schema, hints: Hints) -> str:
    """SQL: `s` is not what `t` holds already. Comparing values would read every column of the table."""
    if hints.decided:
        return "true"
    values = f" OR {row_values(schema, 's.')} != {row_values(schema, 't.')}" if hints.revisions else ""
    return f"(NOT s.{POSITION} <=> t.{POSITION}{values})"


class Entry(Protocol):
    """A table as a whole: its name in the catalog and its folder, whoever made them."""

    @property
    def shown(self) -> str:
        """What messages call it."""

    def found(self) -> bool:
        """Whether there is such a table."""

    def check_free(self) -> None:
        """Refuses a folder that holds files and is no table."""

    def statements(self, step: Step, schema: Schema) -> list[str]: ...

    def changes(self, schema: Schema) -> list[str]:
        """The statements that would give the stored table this shape."""

    def is_made_by_writing(self) -> bool:
        """Whether the first write makes the table as its create statement says, so that none is run before."""

    def run(self, statement: str) -> None: ...

    def is_empty(self) -> bool: ...

    def after(self, step: Step) -> None:
        """Lets go of what the step did away with."""

    def fitting(self, schema: Schema) -> list[str]:
        """Refuses a table of another shape, and gives the statements that would add lakestow's columns to it."""

    def take_over(self, schema: Schema, made: bool) -> Place:
        """Fits a table that someone else made, or that a statement of this project has just `made`."""

    def is_listed(self) -> bool:
        """Whether the catalog's table of this name is the stored one."""

    def register(self) -> None:
        """Sees that the catalog names the stored table."""

    def discard(self) -> None:
        """Removes the table, now that another has its rows."""


class Table(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def entry(self) -> Entry: ...

    def recover(self) -> None:
        """Finishes a write that committed, and clears away one that did not."""

    def exists(self) -> bool: ...

    def version(self) -> int:
        """A number that rises with every write."""

    def last_batch(self) -> int:
        """The number of the last batch that `append` or `overwrite` committed, or 0."""

    def read(self, schema: Schema | None = None) -> DataFrame:
        """The rows, without the partition columns that are derived from them. With a schema, in at least that shape."""

    def read_whole(self) -> DataFrame:
        """The rows with their partition columns, as users see them."""

    def check(self, rows: DataFrame, schema: Schema) -> None:
        """Refuses rows that a write would refuse. It changes nothing."""

    def append(self, rows: DataFrame, schema: Schema, batch: int) -> None:
        """Adds rows, once for each batch number. Makes or widens the table as they need."""

    def overwrite(self, rows: DataFrame, schema: Schema, batch: int | None) -> None:
        """Replaces all rows and columns."""

    def fit(self, schema: Schema) -> object:
        """Widens the table for rows of this shape. What was read from it before can then no longer be used."""

    def put_and_remove(self, outcomes: DataFrame, schema: Schema, hints: Hints) -> Written:
        """Applies one outcome for each key, unless the stored row is newer. A repeat changes nothing."""

    def remove(self, condition: str) -> int:
        """Removes the rows for which some SQL holds, and counts them."""

    def compact(self, policy: Policy, keys: list[str]) -> Compacted: ...

    def file_sizes(self) -> tuple[list[list[int]], int | None]:
        """Of each partition's live files; and the count of rows, if that is known without reading them."""

    def stray_files(self) -> tuple[list[str], list[str]]:
        """The paths of those that someone else has added to its folders, and of those that are gone from them."""

    def purge(self) -> list[str]:
        """Deletes every trace of rows that it no longer has. Says what it could not reach."""

    def clean_up(self) -> int:
        """Deletes the files that were replaced long enough ago, and counts them."""


def make_room(table: Table, schema: Schema) -> Place:
    """Readies a table that has no table action for its first write."""
    entry = table.entry
    if not entry.found():
        entry.check_free()
    elif not entry.is_empty():
        raise LakestowError(
            f"The table {entry.shown} exists, but this project does not keep it. Its rows may be nowhere "
            "else, so lakestow leaves it. Move it away or drop it, and run again."
        )
    if entry.is_made_by_writing():
        return Place()
    for statement in () if entry.found() else entry.statements("create", schema):
        entry.run(statement)
    return entry.take_over(schema, made=True)
