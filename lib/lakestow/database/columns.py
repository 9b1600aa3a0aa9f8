"""A source column's way to Parquet.

Drivers and Spark's own JDBC mapping each change some values: they shift times by the JVM's zone, round decimals and
turn zero dates into NULL. So such values are selected as the database's own text, and converted here or left as text.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

from lakestow.config import types


class JdbcType(IntEnum):
    BIT, TINYINT, BIGINT, LONGVARBINARY, VARBINARY, BINARY = -7, -6, -5, -4, -3, -2
    NUMERIC, DECIMAL, INTEGER, SMALLINT, FLOAT, REAL, DOUBLE = 2, 3, 4, 5, 6, 7, 8
    BOOLEAN, DATE, TIMESTAMP, BLOB = 16, 91, 93, 2004


BINARIES = (JdbcType.BINARY, JdbcType.VARBINARY, JdbcType.LONGVARBINARY, JdbcType.BLOB)
TEXTS = (1, 12, -1, -15, -9, -16, 2005, 2011)  # CHAR to NCLOB


@dataclass(frozen=True)
class Described:
    """A column as the driver describes it."""

    name: str
    quoted: str
    jdbc_type: int
    type_name: str  # in lower case
    precision: int
    scale: int


@dataclass(frozen=True)
class Column:
    name: str
    quoted: str
    type: str  # that it lands as
    selected: str  # in the database's SQL
    from_text: bool = False  # it is selected as text, which may hold what `type` cannot
    as_text: str = ""  # what to select then, if not the same
    was: str = ""  # the kind of type that it would have, if Spark could hold all its values

    @property
    def is_number(self) -> bool:
        return bool(types.digits(self.type)) or self.was.startswith("decimal")

    def landed_as_text(self) -> "Column":
        if not self.from_text:
            return self
        return replace(self, type="string", selected=self.as_text or self.selected, from_text=False, was=self.type)

    def value(self, raw: str) -> str:
        """Spark SQL. It is NULL for a value that does not fit."""
        if self.from_text:
            return _parsed(raw, self.type)
        if self.was == "timestamp":  # spelled as the stored values will be when their column becomes text
            return f"coalesce(CAST({_parsed(raw, self.was)} AS string), {raw})"
        return f"CAST({raw} AS {self.type})"

    def misfit(self, raw: str, value: str) -> str:
        """Spark SQL: the conversion lost the value."""
        lost = f"{raw} IS NOT NULL AND {value} IS NULL"
        if self.type.startswith("array<"):
            return f"({lost}) OR size(array_compact({value})) != size(array_compact({_items(raw)}))"
        return lost


def _parsed(text: str, kind: str) -> str:
    if kind.startswith("array<"):
        return f"transform({_items(text)}, item -> {_parsed('item', kind[6:-1])})"
    if kind in ("date", "timestamp"):  # the years 1 to 9999. Spark would ignore the BC after a date
        plain = f"substring({text}, 5, 1) = '-' AND NOT startswith({text}, '0000') AND NOT endswith({text}, 'BC')"
        return f"IF({plain}, try_cast({text} AS {kind}), NULL)"
    return f"try_cast({text} AS {kind})"


def _items(text: str) -> str:
    return f"from_json({text}, 'array<string>')"
