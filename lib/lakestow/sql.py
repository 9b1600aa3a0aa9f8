"""Spelling names and values in Spark SQL, so that users' text stays text.

Expressions are built as SQL text: a wide table then costs one call to the JVM, not thousands.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lakestow import jvm
from lakestow.errors import LakestowError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def name(identifier: str) -> str:
    if "${" in identifier:
        raise LakestowError(f"The name {identifier!r} holds '${{', which Spark would expand. Rename it.")
    return "`" + identifier.replace("`", "``") + "`"


def literal(value: str | int | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value)
    # Spark expands ${...} before it parses, inside quotes too.
    return "'" + re.sub(r"[\x00-\x1f$'\\]", lambda match: f"\\u{ord(match[0]):04x}", value) + "'"


def names(identifiers: Iterable[str]) -> str:
    return ", ".join(map(name, identifiers))


def all_of(conditions: Iterable[str]) -> str:
    return _balanced(list(conditions), "AND") or "true"


def any_of(conditions: Iterable[str]) -> str:
    return _balanced(list(conditions), "OR") or "false"


def total(terms: Iterable[str]) -> str:
    return _balanced(list(terms), "+") or "0"


def first_of(cases: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """The result of the first case whose condition holds."""
    branches = " ".join(f"WHEN {condition} THEN {result}" for condition, result in cases)
    return f"CASE {branches} ELSE {otherwise} END" if branches else otherwise


def comparable(value: str, type_name: str) -> str:
    """The value in a form that Spark can compare and group by, which a map is not."""
    return f"to_json({value})" if "map<" in type_name else value


def _balanced(terms: list[str], operator: str) -> str:
    # A chain of a thousand terms would overflow the stack of Spark's analyzer.
    if len(terms) <= 1:
        return "".join(f"({term})" for term in terms)
    middle = len(terms) // 2
    return f"({_balanced(terms[:middle], operator)} {operator} {_balanced(terms[middle:], operator)})"


def file_metadata(rows: DataFrame) -> str:
    """The name of Spark's hidden column of file facts, which gives way to a column of the same name."""
    taken, hidden = set(map(str.lower, rows.columns)), "_metadata"
    while hidden in taken:
        hidden = f"_{hidden}"
    return hidden


def fenced(rows: DataFrame, *columns: str) -> DataFrame:
    """The same rows, with columns on which filters stay where they are.

    Spark pushes a filter down by pasting in the expressions behind its columns. After many steps of parsing
    that grows without bound, and parses each row again.
    """
    others = [name(each) for each in rows.columns if each not in columns]
    return rows.selectExpr(*others, f"inline(array(struct({names(columns)})))")


@contextmanager
def named(rows: DataFrame, lasting: str = "") -> Iterator[str]:
    """A name by which SQL finds the rows, inside the block.

    Spark Connect looks a name up each time that a query is used. For one that outlives the block, give what the
    rows are as `lasting`: the name then stays, and is used again for the same.
    """
    stays = bool(lasting) and jvm.is_connect(rows.sparkSession)
    view = f"stow_{(uuid.uuid5(uuid.NAMESPACE_URL, lasting) if stays else uuid.uuid4()).hex}"
    rows.createOrReplaceTempView(view)
    try:
        yield view
    finally:
        if not stays:
            rows.sparkSession.catalog.dropTempView(view)


def add_jar(spark: SparkSession, jar: str) -> None:
    """By its path, or by its Maven coordinates and without its dependencies."""
    if '"' in jar or "${" in jar:
        raise LakestowError(f"Spark cannot take the path {jar}. Move the jar.")
    spark.sql(f'ADD JAR "{jar}"' if "/" in jar else f'ADD JAR "ivy://{jar}?transitive=false"')


def no_rows(spark: SparkSession, columns: dict[str, str]) -> DataFrame:
    nulls = (f"CAST(NULL AS {kind}) AS {name(column)}" for column, kind in columns.items())
    return spark.range(0, 0, 1, 1).selectExpr(*nulls)


def zone_unless_utc(spark: SparkSession) -> str | None:
    """The JVM's own time zone, which Hive's SerDes and ORC use whatever the session's is."""
    zone = spark.sql("SELECT java_method('java.time.ZoneId', 'systemDefault')").collect()[0][0]
    return None if re.fullmatch(r"(Etc/)?(UTC|GMT|Universal|Zulu)|Z", zone) else str(zone)


def column_types(rows: DataFrame) -> dict[str, str]:
    return {field.name: _spelled(field.dataType.jsonValue()) for field in rows.schema}


def _spelled(kind: object) -> str:
    """A type as SQL spells it. Spark's own short form leaves the names of a struct's fields unquoted."""
    if not isinstance(kind, dict):
        return {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}.get(str(kind), str(kind))
    if kind["type"] == "array":
        return f"array<{_spelled(kind['elementType'])}>"
    if kind["type"] == "map":
        return f"map<{_spelled(kind['keyType'])},{_spelled(kind['valueType'])}>"
    return f"struct<{','.join(name(field['name']) + ':' + _spelled(field['type']) for field in kind['fields'])}>"
