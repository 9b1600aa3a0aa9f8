"""What only the rows can tell about a reload, once its changes are in the log."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow.changes.latest import row_values, with_keys_of
from lakestow.changes.output import in_shape
from lakestow.changes.record import CHANGED_AT, FILE, OP
from lakestow.changes.resolve import Clocks, in_force, is_since_reload, outcomes, since_reload
from lakestow.jobs.cuts import BEFORE_OR_AFTER, with_last_cut
from lakestow.jobs.questions import question
from lakestow.jobs.work import Work
from lakestow.landing.clocks import FURTHEST_ZONE, FileTimes, shown_distance
from lakestow.landing.source import name_time
from lakestow.state.ledger import TableState

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_NEAREST_ZONE = 1500  # seconds; commits that are nearer to their files' times were only on their way


def with_commit_clock(work: Work, state: TableState) -> TableState:
    """Measures how far commit times are behind the clock that dated the last reload, as long as that is unknown."""
    from pyspark.sql.functions import expr

    cut, clocks = state.horizon.cut, state.horizon.clocks
    if cut is None or clocks.commits_known or not state.logged:
        return state
    changes = work.log_of(state).read(state.schema).where(f"{OP} != 'L' AND {FILE} IS NOT NULL")
    last_commits = changes.groupBy(FILE).agg(expr(f"max(unix_micros({CHANGED_AT})) / 1e6")).collect()
    if not last_commits:
        return state
    named = ((file.rpartition("#")[0], time) for file, time in last_commits if time is not None)
    times = [FileTimes(name, time, state.files[name].first_modified) for name, time in named if name in state.files]
    if not times:  # its changes have no commit times
        return with_last_cut(state, cut, replace(clocks, commits_known=True))
    behind = shown_distance(times, cut)
    if behind is None:
        behind = _answered_distance(work, times, cut, clocks)
    commits = behind if behind and abs(behind) > _NEAREST_ZONE else 0
    return with_last_cut(state, cut, replace(clocks, commits=commits, commits_known=behind is not None))


def _answered_distance(work: Work, times: list[FileTimes], cut: float, clocks: Clocks) -> float | None:
    """Asks about a file that was written after the reload, and whose commits are all from before it."""
    doubtful = [
        file
        for file in times
        if file.own < cut <= min(file.landed, (name_time(file.name) or file.landed) + clocks.names)
        and _NEAREST_ZONE < file.distance <= FURTHEST_ZONE
    ]
    if not doubtful:
        return None
    if work.options.answer in ("apply", "skip"):
        return max(file.distance for file in doubtful) if work.options.answer == "apply" else 0
    seen = (
        f"{doubtful[0].name} was written after the reload, but its commit times are from before it. "
        "They may be in another zone than UTC."
    )
    raise question(work.source.name, seen, BEFORE_OR_AFTER)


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
