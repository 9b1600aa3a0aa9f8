"""Counts the signs that changes were lost on their way to the landing zone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.gaps import count_incomplete, count_inserted_keys, keys_first_updated
from lakestow.changes.latest import with_keys_of
from lakestow.changes.record import BATCH
from lakestow.changes.resolve import Horizon, in_force
from lakestow.changes.summary import Summary
from lakestow.jobs.work import Work
from lakestow.state.ledger import TableState

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def missing_values(work: Work, state: TableState, summary: Summary, after: Horizon) -> int:
    """Counts the changes after `state.applied` that leave out a value which never came."""
    if not state.schema.keys or not summary.partial:
        return 0
    log = in_force(work.log_of(state).read(state.schema), after)
    return count_incomplete(log, state.schema, after, state.applied)


def may_have_unseen_updates(work: Work, state: TableState, summary: Summary) -> bool:
    """A plain file does not say whether its rows are new, and `where` keeps out rows that have been seen."""
    settings = work.source.settings
    return bool(state.schema.keys and summary.updates and settings.landing.producer != "files" and not settings.where)


def write_shows_unseen_updates(state: TableState, summary: Summary) -> bool:
    """For plain changes in order, the write's own counts tell, which spares a second look at the table."""
    is_plain = not (summary.moves or summary.truncated_at or state.horizon.is_late(summary))
    return is_plain and "current" in state.outputs and "current" in state.keep


def unseen_by_write(state: TableState, new: DataFrame, new_keys: int) -> int:
    """Of the keys that a write added to the table, counts those that no change inserted."""
    return max(0, new_keys - count_inserted_keys(in_force(new, state.horizon), state.schema)) if new_keys else 0


def unseen_in_rows(
    work: Work, state: TableState, new: DataFrame, summary: Summary, after: Horizon, rows: DataFrame | None
) -> int:
    """Counts the keys that new changes update, and that neither the rows nor the applied changes have."""
    schema = state.schema
    keys = keys_first_updated(in_force(new, after), schema, summary.moves)
    if rows is not None:
        if summary.key_filter:
            rows = rows.where(summary.key_filter.passes(sql.name(schema.keys[0])))
        keys = with_keys_of(keys, rows, schema, "left_anti")
    unseen = keys.count()
    if not unseen or not state.applied:
        return unseen
    applied = work.log_of(state).read(schema).where(f"{BATCH} <= {state.applied}")
    return with_keys_of(keys, applied, schema, "left_anti").count()  # the row may have been deleted since


def with_gaps(state: TableState, missing: int, unseen: int) -> TableState:
    counts = {
        "missing_values": state.gaps.missing_values + missing,
        "unseen_updates": state.gaps.unseen_updates + unseen,
    }
    return replace(state, gaps=state.gaps.model_copy(update=counts))
