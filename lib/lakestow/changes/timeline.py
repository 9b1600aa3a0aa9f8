"""Every change that a table has had, in one order, across its reloads.

A reload's rows have lower positions than the changes that they replace. So the time from one reload to the next
is an *epoch*, and in history and change tables a position from a later epoch is lifted: it begins with 2 and the
epoch's number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import distinct_changes
from lakestow.changes.partial import complete, pair_moves
from lakestow.changes.record import BATCH, CHANGED_AT, LOAD_STAGE, OP, POSITION, WRITTEN_AT, Schema
from lakestow.changes.resolve import Clocks, Horizon, is_since_reload

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

AT = "stow_at"  # when a change took effect
_PREFIX_LENGTH = 8


@dataclass(frozen=True)
class Epoch:
    number: int = 0
    load_number: int = 0
    cut: float | None = None
    begun: float = 0  # a first load that gives no time holds since 1970, since how old its rows are is unknown
    clocks: Clocks = field(default_factory=Clocks)

    @property
    def prefix(self) -> str:
        return f"2{self.number:0{_PREFIX_LENGTH - 1}d}" if self.number else ""


@dataclass(frozen=True, order=True)
class Boundary:
    """A truncate or a reload. It removes every row below its position."""

    position: str
    micros: int


def micros(seconds: float) -> int:
    return round(seconds * 1e6)


def unlifted(position: str = POSITION) -> str:
    return f"IF(startswith({position}, '2'), substring({position}, {_PREFIX_LENGTH + 1}), {position})"


def lifted(log: DataFrame, epochs: Sequence[Epoch]) -> DataFrame:
    """Adds AT. Rows of no epoch, such as those of a reload that was never published, are left out."""
    latest_first = [
        (is_since_reload(Horizon(load_number=epoch.load_number, cut=epoch.cut, clocks=epoch.clocks)), epoch)
        for epoch in reversed(epochs)
    ]
    prefix = sql.first_of((holds, f"'{epoch.prefix}'") for holds, epoch in latest_first)
    loaded = sql.first_of(
        (holds, f"coalesce({'NULL' if epoch.number else CHANGED_AT}, timestamp_micros({micros(epoch.begun)}L))")
        for holds, epoch in latest_first
    )
    return log.where(f"{prefix} IS NOT NULL").selectExpr(
        *(sql.name(name) for name in log.columns if name != POSITION),
        f"concat({prefix}, {POSITION}) AS {POSITION}",
        f"IF({OP} = 'L', {loaded}, coalesce({CHANGED_AT}, {WRITTEN_AT})) AS {AT}",
    )


def boundaries_of(log: DataFrame, epochs: Sequence[Epoch]) -> list[Boundary]:
    truncates = lifted(log.where(f"{OP} = 'T'"), epochs).selectExpr(POSITION, f"unix_micros({AT})").collect()
    reloads = (Boundary(epoch.prefix, micros(epoch.begun)) for epoch in epochs if epoch.number)
    return sorted({*reloads, *(Boundary(*row) for row in truncates)})


def closer(boundaries: Sequence[Boundary]) -> str:
    """SQL: the first boundary after a row, with its position and its time `at`."""
    items = (
        f"named_struct('position', {sql.literal(b.position)}, 'at', timestamp_micros({b.micros}L))" for b in boundaries
    )
    every = f"array({', '.join(items)})" if boundaries else "CAST(NULL AS array<struct<position:string,at:timestamp>>)"
    return f"get(filter({every}, boundary -> boundary.position > {POSITION}), 0)"


def whole_events(
    log: DataFrame,
    schema: Schema,
    horizon: Horizon,
    epochs: Sequence[Epoch],
    boundaries: Sequence[Boundary],
    repeats: bool = True,
) -> DataFrame:
    """Lifted changes that each stand alone: the row to put, or the delete of a key."""
    events = lifted(log.where(f"{OP} != 'T'"), epochs)
    return _standing_alone(distinct_changes(events, schema) if repeats else events, schema, horizon, boundaries)


def first_deliveries(
    log: DataFrame,
    schema: Schema,
    horizon: Horizon,
    epochs: Sequence[Epoch],
    boundaries: Sequence[Boundary],
    repeats: bool,
) -> DataFrame:
    """The same, where each change is the copy that was logged first, whatever epoch the others fall in."""
    events = log.where(f"{OP} != 'T'")
    events = distinct_changes(events, schema, prefer=f"{BATCH}, {POSITION}") if repeats else events
    return _standing_alone(lifted(events, epochs), schema, horizon, boundaries)


def _standing_alone(events: DataFrame, schema: Schema, horizon: Horizon, boundaries: Sequence[Boundary]) -> DataFrame:
    if schema.keys and horizon.moves:
        events = pair_moves(events, schema)
    if schema.keys and horizon.partial:
        events = complete(events, schema, within=f"coalesce({closer(boundaries)}.position, '')")
    return events


def removals(events: DataFrame, keys: Sequence[str], boundaries: Sequence[Boundary]) -> DataFrame:
    """A delete for each row that a boundary removes. A row that the reload itself brings again is not removed."""
    following = f"lead({POSITION}) OVER (PARTITION BY {sql.names(keys)} ORDER BY {POSITION})"
    placed = events.selectExpr(
        *map(sql.name, keys), OP, f"{closer(boundaries)} AS stow_closer", f"{following} AS stow_next"
    )
    reloaded = f"startswith(stow_next, concat(stow_closer.position, '{LOAD_STAGE}'))"
    cut_off = f"stow_next IS NULL OR (stow_next > stow_closer.position AND NOT {reloaded})"
    gone = f"{OP} != 'D' AND stow_closer IS NOT NULL AND ({cut_off})"
    return placed.where(gone).selectExpr(
        *map(sql.name, keys), f"'D' AS {OP}", f"stow_closer.position AS {POSITION}", f"stow_closer.at AS {AT}"
    )
