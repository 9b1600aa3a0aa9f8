"""Queries a project's tables by their bare names."""

from __future__ import annotations

import json
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from lakestow import sql
from lakestow.config.models import Project
from lakestow.errors import LakestowError, cause_of
from lakestow.jobs.readable import Readable, stored_tables
from lakestow.jobs.session import Engine
from lakestow.state.owner import check_owner

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[list[Any]]  # JSON's own values: decimals as text, times in ISO form, binary in hex


def query(
    project: Project,
    statement: str,
    spark: SparkSession | None = None,
    limit: int | None = None,
    as_of: float | None = None,
    also: dict[str, Readable] | None = None,
) -> Answer:
    check_owner(project)
    stored = stored_tables(project, as_of)
    tables = (also or {}) | stored
    words = set(re.findall(r"\w+", statement.lower()))
    if as_of is not None and re.search(rf"(?i)\b(delta|{project.storage.database or 'delta'})`?\s*\.", statement):
        raise LakestowError("With --as-of, name tables without their database or path, which would show the present.")
    named = {name: table for name, table in tables.items() if name in words or "show" in words}
    metastore = any(table.in_catalog for table in named.values()) or project.storage.database in words
    with session(project, spark, metastore=metastore) as spark:
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            if not _only_reads(statement):
                raise LakestowError("sql only reads: give it a SELECT. A change would leave a table unlike its source.")
            for name, table in named.items():
                table.read(spark).createOrReplaceTempView(sql.name(name))
            return _answer(spark, statement, limit)
        except PySparkException as error:
            message = str(error).partition("\n")[0].partition(" SQLSTATE")[0]
            known = (
                f" The tables are: {', '.join(stored) or 'none yet'}." if "TABLE_OR_VIEW_NOT_FOUND" in message else ""
            )
            raise LakestowError((message.partition(" Verify")[0] if known else message) + known) from None
        except Py4JJavaError as error:
            raise LakestowError(f"The query failed: {cause_of(error)}.") from None
        finally:
            for name in named:
                spark.catalog.dropTempView(name)


@contextmanager
def session(
    project: Project, spark: SparkSession | None = None, small: bool = False, metastore: bool = False
) -> Iterator[SparkSession]:
    """A session for work that leaves nothing behind, not even a log."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Engine(project, f"{folder}/spark.log", spark, small)) as engine,
    ):
        engine.metastore = metastore
        yield engine.spark()


def _only_reads(statement: str) -> bool:
    bare = re.sub(r"(?s)--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"|`[^`]*`", " ", statement).lower()
    reads = re.match(r"\W*(select|with|from|values|table|show|describe|desc|explain)\b", bare)
    return bool(reads) and not re.search(
        r"\b(insert\s+(into|overwrite)|merge\s+into|delete\s+from|update\s+\S+\s+set)\b", bare
    )


def _answer(spark: SparkSession, statement: str, limit: int | None) -> Answer:
    frame = spark.sql(statement)
    columns = frame.columns
    frame = frame.toDF(*(f"c{index}" for index in range(len(columns))))
    frame = frame.selectExpr(*(_plain(field.name, field.dataType.jsonValue()) for field in frame.schema))
    rows = (frame if limit is None else frame.limit(limit)).collect()
    return Answer(columns, [[_json(value) for value in row] for row in rows])


def _plain(value: str, kind: Any, depth: int = 0) -> str:
    """Times are spelled in Spark: PySpark would move them into the machine's zone."""
    if kind == "timestamp" or kind == "timestamp_ntz":
        return f"date_format({value}, \"yyyy-MM-dd'T'HH:mm:ss.SSSSSS{'X' * (kind == 'timestamp')}\")"
    if kind == "binary":
        return f"lower(hex({value}))"
    if kind == "float":
        return f"CAST(CAST({value} AS string) AS double)"
    if isinstance(kind, str):
        return f"CAST({value} AS string)" if kind.startswith(("date", "interval", "time", "variant")) else value
    item = f"x{depth}"
    if kind["type"] == "array":
        return f"transform({value}, {item} -> {_plain(item, kind['elementType'], depth + 1)})"
    if kind["type"] == "map":
        entries = f"transform_values({value}, (k{depth}, {item}) -> {_plain(item, kind['valueType'], depth + 1)})"
        return f"transform_keys({entries}, (k{depth}, {item}) -> CAST(k{depth} AS string))"
    fields = (
        f"{sql.literal(f['name'])}, {_plain(value + '.' + sql.name(f['name']), f['type'], depth)}"
        for f in kind["fields"]
    )
    return f"IF({value} IS NULL, NULL, named_struct({', '.join(fields)}))"


def _json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if hasattr(value, "asDict"):
        value = value.asDict()
    if isinstance(value, dict):
        return {key: _json(item) for key, item in value.items()}
    return [_json(item) for item in value] if isinstance(value, list) else value
