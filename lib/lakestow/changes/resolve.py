"""Decides which logged changes bear on a batch, and what comes of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import distinct_changes, latest, with_keys_of
from lakestow.changes.order import with_any_row
from lakestow.changes.partial import complete, movers, pair_moves
from lakestow.changes.record import (
    BATCH,
    CHANGE_STAGE,
    CHANGED_AT,
    LOAD_PREFIX_LENGTH,
    OP,
    POSITION,
    WRITTEN_AT,
    Schema,
    load_prefix,
)
from lakestow.changes.summary import Summary

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Clocks:
    """How many seconds the times of a table's changes are behind the clock that dated its last reload."""

    names: float = 0  # the times in its files' names
    commits: float | None = None  # None if its changes have no commit times
    known: bool = True  # False until the files have shown how far their names are behind
    commits_known: bool = True  # and their commit times

    @property
    def own(self) -> float:
        return self.names if self.commits is None else self.commits


@dataclass(frozen=True)
class Horizon:
    """What is known of the changes that a table already reflects."""

    highest: str = ""  # the highest sequence
    truncated_at: str = ""  # everything below this position is gone
    load_number: int = 0
    cut: float | None = None  # the last reload holds every change written before this time
    clocks: Clocks = Clocks()
    partial: bool = False
    moves: bool = False
    lowest_load: str | None = None  # these five are Summary's, over all that the table reflects
    snapshot: tuple[str, float] | None = None
    opened: str = ""
    first_change: float | None = None
    lowest_change: str | None = None
    latest: int = 0  # the latest commit time, in microseconds

    def recut(self, summary: Summary) -> Horizon | None:
        """A stream that takes a second snapshot has reloaded its table. Gives the horizon that follows from that."""
        after = self.past(summary)
        if not after.snapshot or after.snapshot[1] == self.cut:
            return None
        sequence, begun = after.snapshot
        follows_changes = after.first_change is not None and after.first_change < begun
        if sequence == after.lowest_load:  # the first, which a stream that began without one may take much later
            lowest_change = (after.lowest_change or "").removeprefix(CHANGE_STAGE)
            is_reload = follows_changes and bool(lowest_change) and lowest_change < sequence[LOAD_PREFIX_LENGTH:]
        else:
            is_reload = follows_changes or after.opened == sequence
        return replace(after, cut=begun, truncated_at="") if is_reload else None

    def past(self, summary: Summary) -> Horizon:
        return replace(
            self,
            highest=max(self.highest, summary.highest or ""),
            truncated_at=max(self.truncated_at, summary.truncated_at or ""),
            latest=max(self.latest, summary.latest or 0),
            partial=self.partial or summary.partial,
            moves=self.moves or summary.moves,
            opened=max(self.opened, summary.opened or ""),
            first_change=min(filter(None, (self.first_change, summary.first_change)), default=None),
            lowest_change=min(filter(None, (self.lowest_change, summary.lowest_change)), default=None),
            lowest_load=min(filter(None, (self.lowest_load, summary.lowest_load)), default=None),
            snapshot=max(filter(None, (self.snapshot, summary.snapshot)), key=lambda s: (s[0], -s[1]), default=None),
        )

    def is_late(self, summary: Summary) -> bool:
        return summary.lowest is not None and summary.lowest <= with_any_row(self.highest)


def is_since_reload(horizon: Horizon) -> str:
    """SQL: the last reload did not replace this change."""
    of_this_load = f"({OP} != 'L' OR startswith({POSITION}, '{load_prefix(horizon.load_number)}'))"
    if horizon.cut is None:
        return of_this_load
    of_loads, of_names, of_commits = (
        f"timestamp_micros({round((horizon.cut - behind) * 1e6)})"
        for behind in (0, horizon.clocks.names, horizon.clocks.commits or 0)
    )
    if of_loads == of_names == of_commits:
        return f"{of_this_load} AND {WRITTEN_AT} >= {of_loads}"
    cut = sql.first_of([(f"{OP} = 'L'", of_loads), (f"{CHANGED_AT} IS NULL", of_names)], of_commits)
    return f"{of_this_load} AND {WRITTEN_AT} >= {cut}"


def since_reload(log: DataFrame, horizon: Horizon) -> DataFrame:
    return log.where(is_since_reload(horizon))


def in_force(log: DataFrame, horizon: Horizon) -> DataFrame:
    """The changes to rows that no reload or truncate has replaced."""
    return since_reload(log, horizon).where(f"{OP} != 'T' AND {POSITION} > {sql.literal(horizon.truncated_at)}")


def outcomes(changes: DataFrame, schema: Schema, horizon: Horizon, repeats: bool = True) -> DataFrame:
    """One row for each key: a delete, or the whole row to put. With no keys, each distinct insert."""
    if repeats:
        changes = distinct_changes(changes, schema)
    if not schema.keys:
        return changes
    if horizon.moves:
        changes = pair_moves(changes, schema)
    if horizon.partial:
        changes = complete(changes, schema)
    return latest(changes, schema)


def batch_outcomes(
    unapplied: DataFrame, new: Summary, log: Callable[[], DataFrame], schema: Schema, before: Horizon, applied: int
) -> DataFrame:
    """The outcomes of the batches after `applied`. Only late or partial ones look further back in the log."""
    after = before.past(new)
    touched = in_force(unapplied, after)
    if not before.is_late(new) and not new.partial:
        return outcomes(touched, schema, Horizon(moves=new.moves), repeats=new.may_repeat)
    changes = in_force(log(), after)
    if not schema.keys:
        return distinct_changes(changes, schema, prefer=f"{BATCH}, {POSITION}").where(f"{BATCH} > {applied}")
    if after.moves:
        touched = touched.unionByName(movers(changes))
    return outcomes(with_keys_of(changes, touched, schema), schema, after)
