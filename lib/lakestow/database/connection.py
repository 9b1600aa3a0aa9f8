"""The driver's own connections to the database. Spark's reader cannot ask for keys, or hold a snapshot open."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lakestow import jvm, sql
from lakestow.config.source import Source
from lakestow.database.columns import Described
from lakestow.database.dialects import Relation, dialect_of
from lakestow.errors import LakestowError, cause_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_KINDS = ("TABLE", "BASE TABLE", "PARTITIONED TABLE", "FOREIGN TABLE", "VIEW", "MATERIALIZED VIEW", "SYSTEM VERSIONED")


class Database:
    """Counts every connection against the source's limits, Spark's too."""

    def __init__(self, spark: SparkSession, source: Source) -> None:
        if jvm.is_connect(spark):
            raise LakestowError("land does not work over Spark Connect. Run it on a classic cluster.")
        self.spark, self.source, self.dialect = spark, source, dialect_of(source.scheme)
        self.timeout = math.ceil(source.query_timeout)
        self.per_table = min(source.connections_per_job, source.total_allowed_connections)
        self.driver_name = source.driver or self.dialect.driver
        self.properties = self.dialect.properties(self.timeout) | ({"user": source.user} if source.user else {})
        secrets = source.properties | ({"password": source.password} if source.password else {})
        self.properties |= {name: value.get_secret_value() for name, value in secrets.items()}
        self._jvm: Any = spark._jvm
        self._free, self._turn, self._freed = source.total_allowed_connections, threading.Lock(), threading.Condition()
        self._driver = self._load_driver()

    @contextmanager
    def reserved(self, connections: int) -> Iterator[None]:
        """First come, first served, so that small tables do not starve a large one."""
        with self._turn, self._freed:
            self._freed.wait_for(lambda: self._free >= connections)
            self._free -= connections
        try:
            self._jvm.Thread.currentThread().setContextClassLoader(self._driver.getClass().getClassLoader())
            yield
        finally:
            with self._freed:
                self._free += connections
                self._freed.notify_all()

    def connect(self) -> Connection:
        properties = self._jvm.java.util.Properties()
        properties.putAll(self.properties)
        if (opened := self._driver.connect(self.source.url, properties)) is None:
            raise LakestowError(f"The driver {self.driver_name} does not take source.url. Correct one of them.")
        connection = Connection(opened, self.timeout)
        try:
            connection.run(self.dialect.session)
        except Exception:
            connection.close()
            raise
        return connection

    def _load_driver(self) -> Any:
        with suppress(Exception):
            return self._driver_from_jars()
        own = self.driver_name == self.dialect.driver and not self.source.jars
        for jar in [self.dialect.package] if own else self.source.jars:
            try:
                sql.add_jar(self.spark, jar)
            except Exception as error:
                raise LakestowError(
                    f"The driver's jar {jar} cannot be fetched: {cause_of(error)}. Name its file under source.jars."
                ) from None
        with suppress(Exception):  # or Spark cannot read the driver's errors, and fails for an "UnknownReason"
            for url in self._loader().getURLs():
                self._loader().getParent().addURL(url)
        try:
            return self._driver_from_jars()
        except Exception:
            raise LakestowError(
                f"The driver {self.driver_name} is not in Spark or in source.jars. Correct it, or add its jar."
            ) from None

    def _driver_from_jars(self) -> Any:
        return self._jvm.java.lang.Class.forName(self.driver_name, True, self._loader()).newInstance()

    def _loader(self) -> Any:
        return self.spark._jsparkSession.sharedState().jarClassLoader()


class Connection:
    def __init__(self, opened: Any, timeout: int) -> None:
        self._opened, self._timeout = opened, timeout
        self._facts = opened.getMetaData()

    def close(self) -> None:
        with suppress(Exception):  # it may have been dropped
            self._opened.close()

    def quoted(self, *names: str) -> str:
        return ".".join(
            self._quote + name.replace(self._quote, self._quote * 2) + self._quote for name in names if name
        )

    def run(self, statement: str) -> None:
        if statement:
            with self._statement() as prepared:
                prepared.execute(statement)

    def begin(self, statement: str) -> None:
        self._opened.setAutoCommit(False)
        self.run(statement)

    def rows(self, query: str, width: int) -> list[list[str | None]]:
        with self._statement() as prepared:
            return _read(prepared.executeQuery(query), *range(1, width + 1))

    def value(self, query: str) -> str | None:
        return next((row[0] for row in self.rows(query, 1)), None)

    def labelled(self, query: str, label: str) -> list[str | None]:
        with self._statement() as prepared:
            return [row[0] for row in _read(prepared.executeQuery(query), label)]

    def own_schema(self) -> str:
        return str((self._opened.getCatalog() if self._by_catalog else self._opened.getSchema()) or "")

    def schemas(self) -> list[str]:
        return [
            str(row[0]) for row in _read(self._facts.getCatalogs() if self._by_catalog else self._facts.getSchemas(), 1)
        ]

    def relations(self, schema: str) -> list[Relation]:
        found = _read(self._facts.getTables(*self._place(schema, as_pattern=True), "%", None), 3, 4)
        return [
            Relation(schema, str(name), str(kind), self.quoted(schema, str(name)))
            for name, kind in found
            if kind in _KINDS
        ]

    def column_names(self, relation: Relation) -> list[str]:
        place = self._place(relation.schema, as_pattern=True)
        found = _read(self._facts.getColumns(*place, self._pattern(relation.name), "%"), 3, 4)
        return [str(name) for table, name in found if table == relation.name]

    def keys(self, relation: Relation) -> list[str]:
        found = _read(self._facts.getPrimaryKeys(*self._place(relation.schema), relation.name), 5, 4)
        return [str(name) for _, name in sorted(found, key=lambda row: int(row[0] or 0))]

    def describe(self, relation: Relation, names: list[str]) -> list[Described]:
        """From a query, which unlike the catalog shows the type under a domain, and whether it may be read."""
        quoted = [self.quoted(name) for name in names]
        with self._statement() as prepared:
            facts = prepared.executeQuery(
                f"SELECT {', '.join(quoted)} FROM {relation.quoted} WHERE 1 = 0"
            ).getMetaData()
            described = []
            for number, name in enumerate(names, start=1):
                type_name = facts.getColumnTypeName(number).lower()
                is_sized = re.search("num|dec|bit|bool|time|money|float", type_name)
                size = (facts.getPrecision(number), facts.getScale(number)) if is_sized else (0, 0)
                described.append(Described(name, quoted[number - 1], facts.getColumnType(number), type_name, *size))
            return described

    @cached_property
    def _quote(self) -> str:
        return str(self._facts.getIdentifierQuoteString()).strip()

    @cached_property
    def _by_catalog(self) -> bool:
        """What MySQL calls a schema, its drivers call a catalog."""
        return not self._facts.supportsSchemasInDataManipulation()

    def _place(self, schema: str, as_pattern: bool = False) -> tuple[str | None, str | None]:
        if self._by_catalog:
            return schema or None, None
        return None, (self._pattern(schema) if as_pattern else schema) or None

    def _pattern(self, name: str) -> str:
        escape = str(self._facts.getSearchStringEscape() or "")
        return "".join(escape + each if each in ("_", "%", escape) else each for each in name)

    @contextmanager
    def _statement(self) -> Iterator[Any]:
        statement = self._opened.createStatement()
        try:
            statement.setQueryTimeout(self._timeout)
            yield statement
        finally:
            with suppress(Exception):
                statement.close()


def _read(result: Any, *columns: int | str) -> list[list[str | None]]:
    rows, following, text = [], result.next, result.getString
    while following():
        rows.append([text(column) for column in columns])
    result.close()
    return rows
