"""Reads a table's rows through Spark, a connection for each split."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.database.columns import Column
from lakestow.database.connection import Database
from lakestow.database.dialects import Relation
from lakestow.database.splits import SPLIT, split_conditions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Observation


@dataclass(frozen=True)
class Selection:
    relation: Relation
    columns: list[Column]
    where: str = "1 = 1"
    split_on: str = ""  # in the database's SQL
    bounds: list[str] = field(default_factory=list)

    def connections(self, database: Database) -> int:
        return len(self.bounds) + 1 + bool(self.bounds and database.dialect.holds_snapshot)

    def query(self, database: Database) -> str:
        selected = [f"{column.selected} AS c{number}" for number, column in enumerate(self.columns)]
        selected += [f"{self.split_on} AS {SPLIT}"] * bool(self.bounds)
        return f"SELECT {', '.join(selected)} FROM {database.dialect.rows_of(self.relation)} WHERE {self.where}"


@dataclass(frozen=True)
class Read:
    rows: DataFrame
    _columns: list[Column]
    _seen: Observation

    @property
    def count(self) -> int:
        """This and `misfits` are known once the rows have been used."""
        return int(self._seen.get["rows"])

    @property
    def misfits(self) -> list[str]:
        """The columns that hold a value which their type does not."""
        return [column.name for number, column in enumerate(self._columns) if self._seen.get.get(f"m{number}")]


@contextmanager
def reading(database: Database, selection: Selection) -> Iterator[Read]:
    """The rows can be used once, inside the block. The caller has reserved the connections."""
    from pyspark.sql import Observation
    from pyspark.sql.functions import expr

    dialect, columns = database.dialect, selection.columns
    with ExitStack() as stack:
        session = dialect.session
        if selection.bounds and dialect.holds_snapshot:
            session = dialect.snapshot(stack.enter_context(closing(database.connect())), selection.relation)
        options = {"driver": database.driver_name, "fetchsize": dialect.fetch_size, "queryTimeout": database.timeout}
        options |= {"sessionInitStatement": session} if session else {}
        raw = database.spark.read.jdbc(
            database.source.url,
            f"({selection.query(database)}) stow_rows",
            predicates=split_conditions(selection.bounds),
            properties=database.properties | {name: str(value) for name, value in options.items()},
        )
        both = raw.selectExpr("*", *(f"{column.value(f'c{n}')} AS v{n}" for n, column in enumerate(columns)))
        misfits = (f"count_if({c.misfit(f'c{n}', f'v{n}')}) AS m{n}" for n, c in enumerate(columns) if c.from_text)
        seen = Observation()
        rows = both.observe(seen, *map(expr, ("count(*) AS rows", *misfits)))
        yield Read(rows.selectExpr(*(f"v{n} AS {sql.name(c.name)}" for n, c in enumerate(columns))), columns, seen)
