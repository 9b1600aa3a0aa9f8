"""What differs between databases: the driver, the types, estimates, and sharing a snapshot."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakestow.config import types
from lakestow.database.columns import BINARIES, TEXTS, Column, Described, JdbcType

if TYPE_CHECKING:
    from lakestow.database.connection import Connection

_INTEGERS = {JdbcType.TINYINT: "smallint", JdbcType.SMALLINT: "int", JdbcType.INTEGER: "int", JdbcType.BIGINT: "bigint"}


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    kind: str  # as the driver says: TABLE, VIEW and so on
    quoted: str

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Heir:
    """A table whose rows also show in another. Each is named by its schema and its name."""

    table: tuple[str, str]
    parent: tuple[str, str]
    is_partition: bool


class Dialect:
    """Standard SQL, for a database whose driver the user names."""

    driver = ""
    package = ""
    fetch_size = 10_000
    session = ""  # a statement for each new connection
    parsed_as: str | None = None  # sqlglot's name for it
    views = "SELECT table_schema, table_name, view_definition FROM information_schema.views"
    holds_snapshot = False  # a table's splits need one more connection

    def properties(self, timeout: int) -> dict[str, str]:
        return {}

    def default_schemas(self, connection: Connection) -> list[str]:
        return [connection.own_schema()]

    def heirs(self, connection: Connection) -> list[Heir]:
        return []

    def rows_of(self, relation: Relation) -> str:
        return relation.quoted

    def estimate(self, connection: Connection, relation: Relation, where: str) -> int:
        return int(connection.value(f"SELECT count(*) FROM {self.rows_of(relation)} WHERE {where}") or 0)

    def sample(self, relation: Relation, where: str, share: float) -> str:
        """What follows FROM."""
        return f"{self.rows_of(relation)} WHERE {where}"

    def snapshot(self, connection: Connection, relation: Relation) -> str:
        """A statement with which other connections read what this one sees, for as long as it is open."""
        return self.session

    def time_literal(self, text: str) -> str:
        return f"{{ts '{text}'}}"

    def column(self, c: Described) -> Column:
        kinds = {JdbcType.BOOLEAN: "boolean", JdbcType.BIT: "boolean", JdbcType.REAL: "float", JdbcType.DATE: "date"}
        kinds |= {JdbcType.FLOAT: "double", JdbcType.DOUBLE: "double", JdbcType.TIMESTAMP: "timestamp"} | _INTEGERS
        kind = {int(number): name for number, name in (kinds | dict.fromkeys(BINARIES, "binary")).items()}.get(
            c.jdbc_type
        )
        if c.jdbc_type in (JdbcType.NUMERIC, JdbcType.DECIMAL) and c.scale >= 0:
            kind = types.decimal(c.precision, c.scale).replace("string", "")
        if kind == "timestamp" and c.scale > 6:
            kind = None
        if kind or c.jdbc_type in TEXTS:
            return Column(c.name, c.quoted, kind or "string", c.quoted)
        return Column(c.name, c.quoted, "string", f"CAST({c.quoted} AS VARCHAR(4000))")


class PostgreSql(Dialect):
    driver = "org.postgresql.Driver"
    package = "org.postgresql:postgresql:42.7.15"
    # Rows that a policy hides would look deleted, so with one the query fails.
    session = (
        "SET TIME ZONE 'UTC'; SET IntervalStyle = 'iso_8601'; SET bytea_output = 'hex'; SET extra_float_digits = 3; "
        "SET row_security = off; SET lock_timeout = '10s'"
    )
    holds_snapshot = True
    parsed_as = "postgres"
    views = (
        "SELECT nspname, relname, pg_get_viewdef(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
        "WHERE relkind IN ('v', 'm') AND nspname NOT IN ('pg_catalog', 'information_schema')"
    )

    def properties(self, timeout: int) -> dict[str, str]:
        return {"ApplicationName": "lakestow", "socketTimeout": str(timeout and timeout + 5), "tcpKeepAlive": "true"}

    def default_schemas(self, connection: Connection) -> list[str]:
        return [name for name in connection.schemas() if name != "information_schema" and not name.startswith("pg_")]

    def heirs(self, connection: Connection) -> list[Heir]:
        found = connection.rows(
            "SELECT n.nspname, c.relname, m.nspname, p.relname, c.relispartition::int FROM pg_inherits "
            "JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace "
            "JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace m ON m.oid = p.relnamespace",
            5,
        )
        return [Heir((str(row[0]), str(row[1])), (str(row[2]), str(row[3])), row[4] == "1") for row in found]

    def rows_of(self, relation: Relation) -> str:
        """A table that others inherit from would give their rows too."""
        return f"ONLY {relation.quoted}" if relation.kind == "TABLE" else relation.quoted

    def estimate(self, connection: Connection, relation: Relation, where: str) -> int:
        plan = connection.value(f"EXPLAIN (FORMAT JSON) SELECT 1 FROM {self.rows_of(relation)} WHERE {where}")
        return int(json.loads(str(plan))[0]["Plan"]["Plan Rows"])

    def sample(self, relation: Relation, where: str, share: float) -> str:
        if relation.kind in ("VIEW", "FOREIGN TABLE"):
            return f"{relation.quoted} WHERE ({where}) AND random() < {share:f}"
        return f"{self.rows_of(relation)} TABLESAMPLE SYSTEM ({100 * share:f}) WHERE {where}"

    def snapshot(self, connection: Connection, relation: Relation) -> str:
        begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        connection.begin(f"{begin}; SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.value(f"SELECT 1 FROM {self.rows_of(relation)} LIMIT 0")  # its lock keeps a TRUNCATE out
        name = connection.value("SELECT pg_export_snapshot()")
        # But for lock_timeout, an ALTER TABLE that waits for that lock would hold the splits up for good.
        return f"{begin}; SET TRANSACTION SNAPSHOT '{name}'; {self.session}"

    def time_literal(self, text: str) -> str:
        return f"'{text}'"

    def column(self, c: Described) -> Column:
        name, quoted = c.type_name.removeprefix("_"), c.quoted
        kind = _POSTGRESQL.get(name, "string")
        # A cast to text trims a char(n), and gives an inet a mask.
        text = f"CASE WHEN num_nulls({quoted}) = 0 THEN format('%s', {quoted}) END"
        if name == "numeric":
            kind = types.decimal(c.precision, c.scale if c.scale <= 1000 else c.scale - 2048)
        if c.type_name.startswith("_") and name in _IN_ARRAYS:
            flat = f"cardinality({quoted}) = 0 OR (array_ndims({quoted}) = 1 AND array_lower({quoted}, 1) = 1)"
            items = f"CASE WHEN {flat} THEN to_json({quoted}::text[])::text WHEN num_nulls({quoted}) = 0 THEN '' END"
            return Column(c.name, quoted, f"array<{kind}>", items, from_text=True, as_text=text)
        if c.type_name.startswith("_"):
            return Column(c.name, quoted, "string", text)
        if name == "timestamptz":
            return Column(c.name, quoted, kind, f"({quoted} AT TIME ZONE 'UTC')::text", from_text=True)
        if kind in ("date", "timestamp") or kind.startswith("decimal"):
            return Column(c.name, quoted, kind, f"{quoted}::text", from_text=True)
        if kind != "string":
            return Column(c.name, quoted, kind, f"{quoted}::{name}" if name in ("int2", "float4") else quoted)
        if name == "numeric":
            return Column(c.name, quoted, kind, text, was="decimal")
        plain = {"text": quoted, "varchar": f"{quoted}::text", "money": f"{quoted}::numeric::text"}
        return Column(c.name, quoted, kind, plain.get(name, text))


_POSTGRESQL = {
    "bool": "boolean", "int2": "smallint", "smallserial": "smallint", "int4": "int", "serial": "int",
    "int8": "bigint", "bigserial": "bigint", "float4": "float", "float8": "double", "bytea": "binary",
    "date": "date", "timestamp": "timestamp", "timestamptz": "timestamp",
}  # fmt: skip
_IN_ARRAYS = {*_POSTGRESQL, "numeric", "text", "varchar", "uuid", "json", "jsonb"} - {"bytea"}


class MariaDb(Dialect):
    driver = "org.mariadb.jdbc.Driver"
    package = "org.mariadb.jdbc:mariadb-java-client:3.5.11"
    parsed_as = "mysql"
    # Spark knows no jdbc:mariadb, and quotes names with ", which without ANSI_QUOTES selects the name as text.
    session = (
        "SET SESSION sql_mode = 'ANSI_QUOTES', time_zone = '+00:00', net_write_timeout = 3600, "
        "lock_wait_timeout = 10, sql_select_limit = 18446744073709551615"
    )

    def properties(self, timeout: int) -> dict[str, str]:
        limit = str(timeout and 1000 * (timeout + 5))
        return {
            "tinyInt1isBit": "false",
            "yearIsDateType": "false",
            "allowLocalInfile": "false",
            "socketTimeout": limit,
        }

    def estimate(self, connection: Connection, relation: Relation, where: str) -> int:
        if relation.kind == "VIEW":  # explaining one takes more rights than reading it
            return super().estimate(connection, relation, where)
        plan = connection.labelled(f"EXPLAIN SELECT 1 FROM {relation.quoted} WHERE {where}", "rows")
        return math.prod(int(rows or 1) for rows in plan)

    def sample(self, relation: Relation, where: str, share: float) -> str:
        return f"{relation.quoted} WHERE ({where}) AND rand() < {share:f}"

    def time_literal(self, text: str) -> str:
        return f"'{text}'"

    def column(self, c: Described) -> Column:
        name, quoted = c.type_name.partition(" ")[0], c.quoted
        text = f"CAST({quoted} AS CHAR)"
        if name in _MYSQL_INTEGERS:
            kind = _MYSQL_INTEGERS[name]["unsigned" in c.type_name]
            if name == "bit":
                kind = "boolean" if c.precision == 1 else "bigint" if c.precision < 64 else kind
            cast = "DECIMAL(20,0)" if kind.startswith("decimal") else "SIGNED"
            return Column(c.name, quoted, kind, f"CAST({quoted} + 0 AS {cast})")
        if name in ("float", "double", "real"):  # the server sends a FLOAT with only six digits
            return Column(c.name, quoted, "float" if name == "float" else "double", f"{quoted} + 0e0")
        if name in ("date", "datetime", "timestamp"):
            return Column(c.name, quoted, types.parse(name), text, from_text=True)
        if name == "decimal":
            kind = types.decimal(c.precision, c.scale)
            selected = f"CAST({quoted} + 0 AS CHAR)" if kind == "string" else quoted
            return Column(c.name, quoted, kind, selected, was="decimal")
        if c.jdbc_type in BINARIES or name in ("geometry", "point", "linestring", "polygon"):
            return Column(c.name, quoted, "binary", quoted)
        # The server casts a value longer than max_allowed_packet to NULL.
        return Column(c.name, quoted, "string", quoted if name.endswith(("text", "json")) else text)


_MYSQL_INTEGERS = {  # signed, unsigned
    "tinyint": ("tinyint", "smallint"), "boolean": ("tinyint", "smallint"), "smallint": ("smallint", "int"),
    "mediumint": ("int", "int"), "int": ("int", "bigint"), "integer": ("int", "bigint"),
    "bigint": ("bigint", "decimal(20,0)"), "year": ("smallint", "smallint"), "bit": ("decimal(20,0)", "decimal(20,0)"),
}  # fmt: skip


class MySql(MariaDb):
    driver = "com.mysql.cj.jdbc.Driver"
    package = "com.mysql:mysql-connector-j:9.7.0"
    fetch_size = -(2**31)  # how this driver is told to stream


def dialect_of(scheme: str) -> Dialect:
    return {"postgresql": PostgreSql, "mariadb": MariaDb, "mysql": MySql}.get(scheme, Dialect)()
