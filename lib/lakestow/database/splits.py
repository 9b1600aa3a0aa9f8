"""Cuts a table into ranges of a numeric column that hold about as many rows each."""

import math
from decimal import Decimal
from itertools import pairwise

from lakestow.database.connection import Connection, Database
from lakestow.database.dialects import Relation

SPLIT = "stow_split"
_SAMPLED_ROWS = 100_000
_SAMPLED_FOR_EACH = 5_000


def split_count(database: Database, rows: int) -> int:
    most = database.per_table - database.dialect.holds_snapshot
    return max(1, min(most, math.ceil(rows / database.source.rows_per_split)))


def split_bounds(
    database: Database, connection: Connection, relation: Relation, key: str, where: str, rows: int
) -> list[str]:
    """Quantiles of a sample, since equal steps between the lowest and highest key suit only dense keys."""
    if (count := split_count(database, rows)) == 1:
        return []
    share = min(1.0, max(_SAMPLED_ROWS, _SAMPLED_FOR_EACH * count) / rows)
    sample = database.dialect.sample(relation, f"({where}) AND {key} IS NOT NULL", share)
    tiles = f"SELECT {key} AS k, ntile({count}) OVER (ORDER BY {key}) AS tile FROM {sample}"
    lowest = {Decimal(str(row[0])) for row in connection.rows(f"SELECT min(k) FROM ({tiles}) t GROUP BY tile", 1)}
    return [f"{bound:f}" for bound in sorted(each for each in lowest if each.is_finite())[1:]]


def split_conditions(bounds: list[str]) -> list[str]:
    """Every value, and NULL, meets exactly one."""
    if not bounds:
        return ["1 = 1"]
    between = (f"{SPLIT} >= {low} AND {SPLIT} < {high}" for low, high in pairwise(bounds))
    return [f"{SPLIT} < {bounds[0]} OR {SPLIT} IS NULL", *between, f"{SPLIT} >= {bounds[-1]}"]
