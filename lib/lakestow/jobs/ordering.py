"""Keeps the ledger's account of a source's order in step with its changes: new logs, and later snapshots."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.latest import row_values, with_keys_of
from lakestow.changes.new_logs import contradictions, earliest_start, log_starts
from lakestow.changes.order import SentBefore, SourceOrder, snapshot_position
from lakestow.changes.record import BATCH, CHANGED_AT, OP, POSITION, WRITTEN_AT
from lakestow.changes.resolve import Horizon, in_force, is_since_reload, outcomes, since_reload
from lakestow.changes.summary import Summary, summarize
from lakestow.changes.timeline import micros
from lakestow.jobs.options import Reply
from lakestow.jobs.questions import question
from lakestow.jobs.reloads import spelled_time
from lakestow.jobs.trimming import stored_as_changes
from lakestow.jobs.work import Work
from lakestow.state.ledger import TableState

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def with_new_logs(work: Work, state: TableState, new: DataFrame, summary: Summary) -> TableState | None:
    """The state that has the logs whose beginning some new changes show, if they show any."""
    if not summary.has_witnesses:
        return None
    horizon, schema = state.horizon, state.schema
    table_wide = bool(summary.truncated_at or summary.snapshot)
    changes = since_reload(new, horizon)
    # Only changes that go back, in position or in time, can be at odds with those that are applied.
    if state.applied and (horizon.is_late(summary) or (summary.earliest or 0) < horizon.latest):
        earlier = _applied_witnesses(work, state)
        if schema.keys and not table_wide:
            of_these_keys = with_keys_of(earlier.where(f"{OP} NOT IN ('L', 'T')"), changes, schema)
            earlier = of_these_keys.unionByName(earlier.where(f"{OP} = 'T'"))
        changes = changes.select(*map(sql.name, earlier.columns)).unionByName(earlier)
        table_wide |= bool(horizon.truncated_at)
    if not (found := contradictions(changes, schema, table_wide)):
        return None
    first = earliest_start(since_reload(work.log_of(state).read(schema), horizon), found[0])
    starts = set(log_starts([first, *found[1:]])) - set(state.order.new_logs)
    if not starts:
        return None
    work.result.notes.append(
        f"The source's positions began again by {spelled_time(min(starts) / 1e6)}, as after a failover or a restore. "
        "Its changes from then on follow all earlier ones."
    )
    return _reordered(work, state, replace(state.order, new_logs=sorted({*state.order.new_logs, *starts})))


def _applied_witnesses(work: Work, state: TableState) -> DataFrame:
    """The applied changes. The stored rows stand in for those that were trimmed from the log."""
    keys = [sql.name(key) for key in state.schema.keys]
    log = since_reload(work.log_of(state).read(state.schema), state.horizon).where(f"{BATCH} <= {state.applied}")
    witnesses = log.select(*keys, OP, POSITION, CHANGED_AT, WRITTEN_AT)
    stored = stored_as_changes(work, state) if state.trimmed.batch else None
    return witnesses if stored is None else witnesses.unionByName(stored)


def with_snapshot_known(work: Work, state: TableState, after: Horizon) -> TableState:
    """The state that says whether a stream's later snapshot is whole or filtered. `after` has it as a reload.

    No delete is sent for the rows that a snapshot lacks, so only the user can say that they are gone.
    """
    assert after.snapshot
    position, begun, order = snapshot_position(after.snapshot[0]), after.snapshot[1], state.order
    if position in order.whole:
        return state
    answer = None if work.answered else work.options.answer
    log = since_reload(work.log_of(state).read(state.schema), state.horizon)
    earlier = log.where(f"NOT ({is_since_reload(after)})")
    sent = summarize(earlier, state.schema)
    if answer in ("whole", "filtered"):
        work.answered.add(position)
    elif lacking := _lacking_rows(work, state, earlier, state.horizon.past(sent), since_reload(log, after)):
        raise _snapshot_question(work.source.name, begun, lacking)
    if sent.latest and sent.highest:
        last_commit = min(sent.latest, micros(begun) - 1)
        order = replace(order, sent_before=[*order.sent_before, SentBefore(micros(begun), last_commit, sent.highest)])
    if answer != "filtered":
        return replace(state, order=replace(order, whole=[*order.whole, position]))
    return _reordered(work, state, replace(order, filtered=order.filtered | {position: micros(begun)}))


def _snapshot_question(table: str, begun: float, lacking: int) -> Exception:
    seen = (
        f"The snapshot that began at {spelled_time(begun)} lacks {lacking:,} of the table's rows. Debezium does not "
        "say whether a snapshot had a filter."
    )
    answers: dict[Reply, str] = {
        "whole": "If it is of the whole table, so that those rows must go",
        "filtered": "If it is of some rows only, so that the others stay",
    }
    return question(table, seen, answers)


def _lacking_rows(work: Work, state: TableState, earlier: DataFrame, before: Horizon, since: DataFrame) -> int:
    """Counts the rows that the table would have without the snapshot, and that nothing since has mentioned."""
    schema = state.schema
    if not since.where(f"{OP} = 'T'").isEmpty():
        return 0
    rows = work.output(outcomes(in_force(earlier, before), schema, before), schema)
    if not schema.keys:
        values = f"{row_values(rows.schema)} AS stow_row"
        now = work.output(since, schema).live_rows().selectExpr(values)
        return rows.live_rows().selectExpr(values).exceptAll(now).count()
    keys = rows.live_rows().select(*map(sql.name, schema.keys))
    if any(stored.place.adopted for stored in state.outputs.values()) and (stored := work.live_rows()) is not None:
        keys = keys.unionByName(stored.where(f"{POSITION} IS NULL").select(*map(sql.name, schema.keys)))
    return with_keys_of(keys, since, schema, "left_anti").count()


def _reordered(work: Work, state: TableState, order: SourceOrder) -> TableState:
    """Applied changes may have moved to a later log, and whatever sorts below them now is late."""
    state = replace(state, order=order, waiting=state.waiting and replace(state.waiting, urgent=True))
    if not state.applied:
        return state
    applied = work.log_of(state).read(state.schema).where(f"{BATCH} <= {state.applied}")
    horizon = state.horizon.past(summarize(since_reload(applied, state.horizon), state.schema))
    for kind, stored in state.outputs.items():
        if kind != "current":
            state = state.having(kind, replace(stored, reflects=replace(stored.reflects, highest=horizon.highest)))
    return replace(state, horizon=horizon)
