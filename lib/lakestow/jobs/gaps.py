"""Counts the signs that changes were lost on their way to the landing zone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.gaps import count_incomplete, keys_first_updated
from lakestow.changes.latest import with_keys_of
from lakestow.changes.record import BATCH
from lakestow.changes.resolve import Horizon, in_force
from lakestow.changes.summary import Summary
from lakestow.jobs.work import Work
from lakestow.state.ledger import TableState
from lakestow.state.runs import Gaps

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def gaps_after(
    work: Work, state: TableState, new: DataFrame, summary: Summary, after: Horizon, rows: DataFrame | None
) -> Gaps:
    """The table's counts, with those of the changes after `state.applied`. `rows` is what they are applied to."""
    gaps, schema, settings = state.gaps, state.schema, work.source.settings
    if not schema.keys:
        return gaps
    missing = unseen = 0
    if summary.partial:
        missing = count_incomplete(in_force(work.log_of(state).read(schema), after), schema, after, state.applied)
    # A plain file does not say whether its rows are new, and `where` keeps rows out that have been seen.
    if summary.updates and settings.landing.producer != "files" and not settings.where:
        keys = keys_first_updated(in_force(new, after), schema, summary.moves)
        if rows is not None:
            if summary.key_filter:
                rows = rows.where(summary.key_filter.passes(sql.name(schema.keys[0])))
            keys = with_keys_of(keys, rows, schema, "left_anti")
        unseen = keys.count()
        if unseen and state.applied:  # a late update may be of a row that has been deleted since
            applied = work.log_of(state).read(schema).where(f"{BATCH} <= {state.applied}")
            unseen = with_keys_of(keys, applied, schema, "left_anti").count()
    return Gaps(
        offset_gaps=gaps.offset_gaps,
        missing_values=gaps.missing_values + missing,
        unseen_updates=gaps.unseen_updates + unseen,
    )
