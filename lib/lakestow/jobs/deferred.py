"""Changes that wait in the log until `apply_when` says that they are worth a merge."""

from __future__ import annotations

import time
from dataclasses import replace

from lakestow import sql
from lakestow.changes.record import OP, STORED_COLUMNS, Schema
from lakestow.changes.resolve import batch_outcomes, since_reload
from lakestow.changes.summary import summarize
from lakestow.jobs.ordering import with_new_logs
from lakestow.jobs.work import Work
from lakestow.landing.formats.rows import Piece
from lakestow.state.ledger import TableState, Waiting
from lakestow.storage.delta import DeltaTable


def waiting_with(before: TableState, after: TableState, pieces: list[Piece]) -> Waiting:
    """What waits once these files are logged."""
    earlier = before.waiting or Waiting(
        time.time(), seen=before.applied, resolved=before.applied, highest=before.horizon.highest
    )
    return replace(
        earlier,
        arrived=max([earlier.arrived, *(min(piece.file.info.modified, time.time()) for piece in pieces)]),
        bytes=earlier.bytes + sum(piece.end - piece.start for piece in pieces),
        urgent=earlier.urgent
        or after.schema != before.schema
        or (not before.waiting and before.logged > before.applied),
    )


def look_at_waiting(work: Work, one_batch: bool) -> None:
    """Readies newly logged changes for the live view, and notices those that cannot wait.

    The view takes whole changes in order straight from the log. Anything else is resolved for it here.
    """
    state, settings = work.journal.state, work.source.settings
    waiting, schema = state.waiting, state.schema
    if not waiting or waiting.seen == state.logged:
        return
    log = work.log_of(state)
    changes = log.since(waiting.seen, schema, only=state.logged if one_batch else None)
    new = summarize(since_reload(changes, state.horizon), Schema({}, []))
    after = replace(
        waiting,
        rows=waiting.rows + new.rows,
        highest=max(waiting.highest, new.highest or ""),
        earliest=min(filter(None, (waiting.earliest, new.earliest)), default=None),
    )
    if reordered := with_new_logs(work, state, log.since(state.applied, schema), new):
        work.journal.record(reordered)  # which makes them urgent
        return
    if new.truncated_at or new.load_rows:
        work.journal.record(replace(state, waiting=replace(waiting, urgent=True)))
        return
    late = replace(state.horizon, highest=waiting.highest).is_late(new)
    if late or new.may_repeat or new.partial or new.moves or settings.computed or settings.where:
        unapplied = log.since(state.applied, schema)
        summary = summarize(since_reload(unapplied, state.horizon), schema)
        resolved = batch_outcomes(unapplied, summary, lambda: log.read(schema), schema, state.horizon, state.applied)
        output = work.output(resolved, schema)
        rows = output.outcomes.select(*map(sql.name, output.schema.columns | STORED_COLUMNS), OP)
        work.journal.check_lease()
        DeltaTable(work.spark, log.resolved_path).overwrite(rows, output.schema, None)
        after = replace(after, resolved=state.logged)
    work.journal.record(replace(state, waiting=replace(after, seen=state.logged)))
