"""Compares the rows that a table should have with those that it has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values
from lakestow.changes.record import OP, POSITION, VALID_FROM, VALID_TO, Schema, sequence_of
from lakestow.changes.timeline import unlifted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

UNCHECKED, SAME = "unchecked", "same"


def compared(events: DataFrame, stored: DataFrame, schema: Schema, partly: bool = False) -> DataFrame:
    """For each key a `verdict`, how many `rows` that stands for, the `key` as JSON, and the `columns` that differ.

    A key should have what its last event says. With `partly` some events are lacking, so a stored row that is newer
    than those at hand is not judged. With no keys, rows are counted by their values.
    """
    from pyspark.sql.functions import expr

    keys, values = list(map(sql.name, schema.keys)), row_values(schema)
    position = unlifted() if POSITION in stored.columns else "''"
    both = events.selectExpr(*keys, f"{values} AS stow_row", POSITION, OP).unionByName(
        stored.selectExpr(*keys, f"{values} AS stow_row", f"{position} AS {POSITION}", f"'S' AS {OP}")
    )
    if not keys:
        counts = both.groupBy("stow_row").agg(
            expr(f"count_if({OP} = 'S') AS held"), expr(f"count_if({OP} NOT IN ('S', 'D')) AS wanted")
        )
        cases = [("held = wanted", f"'{SAME}'"), ("held < wanted", "'missing'"), (str(partly), f"'{UNCHECKED}'")]
        verdict = sql.first_of(cases, "'extra'")
        fields = ", ".join(f"{sql.literal(name)}, stow_row.c{number}" for number, name in enumerate(schema.columns))
        return counts.selectExpr(
            f"{verdict} AS verdict",
            "IF(held = wanted, held, abs(held - wanted)) AS rows",
            f"to_json(named_struct({fields})) AS key",
            "CAST(array() AS array<string>) AS columns",
        )

    # The stored rows sort before the events, and the last event first among those.
    window = f"OVER (PARTITION BY {', '.join(keys)} ORDER BY {OP} = 'S' DESC, {POSITION} DESC)"
    row = f"named_struct('op', {OP}, 'position', {POSITION}, 'row', stow_row)"
    first = both.selectExpr("*", f"lead({row}) {window} AS stow_next", f"row_number() {window} AS stow_rank").where(
        "stow_rank = 1"
    )
    is_held, is_wanted = f"{OP} = 'S'", "coalesce(stow_next.op != 'D', false)"
    is_newer = f"coalesce({sequence_of()} > {sequence_of('stow_next.position')}, true)"
    verdict = sql.first_of(
        [
            (f"{OP} = 'D'", "NULL"),
            (f"NOT {is_held}", "'missing'"),
            ("stow_next.op = 'S'", "'duplicate'"),
            (f"{partly} AND {is_newer}", f"'{UNCHECKED}'"),
            (f"NOT {is_wanted}", "'extra'"),
            ("NOT stow_row <=> stow_next.row", "'different'"),
        ],
        f"'{SAME}'",
    )
    differing = (
        f"IF(stow_row.c{n} <=> stow_next.row.c{n}, NULL, {sql.literal(name)})" for n, name in enumerate(schema.columns)
    )
    return first.selectExpr(
        f"{verdict} AS verdict",
        "1L AS rows",
        f"{_as_json(schema)} AS key",
        f"IF({verdict} = 'different', array_compact(array({', '.join(differing)})), array()) AS columns",
    ).where("verdict IS NOT NULL")


def overlapping(history: DataFrame, schema: Schema) -> DataFrame:
    """The versions that end before they begin, or after the next has begun, in the shape that `compared` gives."""
    following = f"lead({VALID_FROM}) OVER (PARTITION BY {sql.names(schema.keys)} ORDER BY {POSITION})"
    wrong = f"{VALID_TO} < {VALID_FROM} OR stow_next < {VALID_TO} OR (stow_next IS NOT NULL AND {VALID_TO} IS NULL)"
    found = history.selectExpr(*map(sql.name, schema.keys), VALID_FROM, VALID_TO, f"{following} AS stow_next").where(
        wrong
    )
    return found.selectExpr(
        "'overlapping' AS verdict",
        "1L AS rows",
        f"{_as_json(schema)} AS key",
        "CAST(array() AS array<string>) AS columns",
    )


def _as_json(schema: Schema) -> str:
    fields = ", ".join(f"{sql.literal(key)}, {sql.name(key)}" for key in schema.keys)
    options = "map('ignoreNullFields', 'false', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
    return f"to_json(named_struct({fields}), {options})"
