"""What only the rows can tell about a reload, once its changes are in the log."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow.changes.latest import row_values, with_keys_of
from lakestow.changes.output import in_shape
from lakestow.changes.record import CHANGED_AT, FILE, OP
from lakestow.changes.resolve import in_force, is_since_reload, outcomes, since_reload
from lakestow.jobs.work import Work
from lakestow.landing.clocks import FileTimes, shown_distance
from lakestow.state.ledger import TableState

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_NEAREST_ZONE = 1500  # seconds; commits that are nearer to their files' times were only on their way


def with_commit_clock(work: Work, state: TableState) -> TableState:
    """The state that knows how far commit times are behind modification times. Unless the files show it, not at all."""
    from pyspark.sql.functions import expr

    horizon = state.horizon
    if not state.logged or horizon.cut is None:
        return state
    timed = work.log_of(state).read(state.schema).where(f"{CHANGED_AT} IS NOT NULL AND {FILE} IS NOT NULL")
    last_commits = timed.groupBy(FILE).agg(expr(f"max(unix_micros({CHANGED_AT})) / 1e6")).collect()
    if not last_commits:
        return state
    named = ((file.rpartition("#")[0], time) for file, time in last_commits)
    times = [FileTimes(name, time, state.files[name].first_modified) for name, time in named if name in state.files]
    behind = shown_distance(times, horizon.cut) or 0
    clocks = replace(horizon.clocks, commits=behind if abs(behind) > _NEAREST_ZONE else 0)
    return replace(state, horizon=replace(horizon, clocks=clocks))


def differs_from_earlier_changes(work: Work, state: TableState, load: DataFrame | None) -> bool:
    """Whether the changes from before a reload's cut would alter its rows. If not, it is safe to drop them."""
    if not state.logged:
        return False
    schema, before = state.schema, work.journal.state.horizon
    log = work.log_of(state).read(schema).where(f"{OP} != 'L'")
    earlier = in_force(log, before).where(f"NOT ({is_since_reload(state.horizon)})")
    if schema.keys:
        earlier = with_keys_of(earlier, since_reload(log, state.horizon), schema, "left_anti")
    last = outcomes(earlier, schema, before)
    if load is None:
        return not last.isEmpty()
    load, values = in_shape(load, schema), f"{row_values(schema)} AS stow_row"
    lacks_a_put = not last.where(f"{OP} != 'D'").selectExpr(values).exceptAll(load.selectExpr(values)).isEmpty()
    return lacks_a_put or bool(schema.keys and not with_keys_of(last.where(f"{OP} = 'D'"), load, schema).isEmpty())
