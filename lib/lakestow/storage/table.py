"""What the jobs ask of a stored table, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from lakestow.changes.key_filter import KeyFilter
from lakestow.changes.record import Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Written:
    put: int
    removed: int


@dataclass(frozen=True)
class Hints:
    """What is known of some outcomes, to make applying them cheaper."""

    key_filter: KeyFilter | None = None  # with one, the first key is never NULL
    few: bool = False  # they fit in memory many times over
    revisions: bool = False  # a stored row may get other values at the position that it has


class Table(Protocol):
    def exists(self) -> bool: ...

    def version(self) -> int:
        """A number that rises with every write."""

    def last_batch(self) -> int:
        """The number of the last batch that `append` or `overwrite` committed, or 0."""

    def read(self, schema: Schema | None = None) -> DataFrame:
        """The rows; with a schema, in at least that shape."""

    def append(self, rows: DataFrame, schema: Schema, batch: int) -> None:
        """Adds rows in one step, once for each batch number. Makes or widens the table as they need."""

    def overwrite(self, rows: DataFrame, schema: Schema, batch: int | None) -> None:
        """Replaces all rows and columns in one step."""

    def put_and_remove(self, outcomes: DataFrame, schema: Schema, hints: Hints) -> Written:
        """Applies one outcome for each key, unless the stored row is newer. A repeat changes nothing."""

    def remove_below(self, position: str) -> int:
        """Removes the rows that came before a position, and counts them."""

    def register(self, database: str, name: str) -> None:
        """Gives the table a name in the session's catalog."""
