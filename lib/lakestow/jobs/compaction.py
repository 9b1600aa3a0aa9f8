"""One table's compaction and clean-up."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from lakestow.changes.record import VALID_TO
from lakestow.changes.timeline import micros
from lakestow.config.models import Kind, TableSettings
from lakestow.jobs.trimming import trim_log
from lakestow.jobs.work import Work
from lakestow.jvm import cores_of
from lakestow.state.ledger import TableState
from lakestow.state.runs import Compaction
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.compaction.delta import compact_delta, vacuum
from lakestow.storage.delta import DeltaTable
from lakestow.storage.partitions import PARTITION_NAME

_WRITES_WHEN_DUE = 8
_A_DAY = 86400


def is_compaction_due(state: TableState, settings: TableSettings) -> bool:
    """From the ledger alone, so that a run with nothing to do still starts no Spark."""
    return state.stored and (state.tidied.writes >= _WRITES_WHEN_DUE or _is_cleaning_due(state, settings))


def compact_table(work: Work, only_due: bool, dry_run: bool) -> Compaction:
    journal, settings, result = work.journal, work.source.settings, Compaction()
    cleans = not only_due or _is_cleaning_due(journal.state, settings)
    limit = int(0.95 * settings.max_file_size) if settings.max_file_size else settings.target_file_size
    policy = Policy(min(settings.target_file_size, limit), only_due, dry_run, cores_of(work.spark))
    total, started = Compacted(), time.time()
    for kind in [kind for kind in settings.keep if kind in journal.state.outputs]:
        table = work.table_of(kind)
        if cleans:
            result.expired_rows += _expire(work, kind, dry_run)
        total += table.compact(policy, journal.state.schema.keys if kind != "changes" else [])
        if cleans and not dry_run:
            result.deleted_files += table.clean_up()

    state, log = journal.state, work.log_of(journal.state)
    if cleans and state.logged:
        result.trimmed_changes = trim_log(work, only_due, dry_run)
    quarantine = work.quarantine
    own = {log.table.path: settings.grace_period, log.resolved_path: settings.grace_period}
    for path, retention in (own | ({quarantine.path: settings.vacuum_retention} if state.quarantined else {})).items():
        if (aside := DeltaTable(work.spark, path)).exists():
            merged = compact_delta(aside, policy, None, journal.check_lease)
            result.log_files += merged.files_before - merged.files_after
            result.deleted_files += vacuum(aside, retention) if cleans and not dry_run else 0
    if not dry_run:
        log.drop_other_generations()
        tidied = replace(journal.state.tidied, writes=0)
        journal.record(replace(journal.state, tidied=replace(tidied, cleaned=started) if cleans else tidied))
    return result.model_copy(update=vars(total))


def _is_cleaning_due(state: TableState, settings: TableSettings) -> bool:
    periods = (settings.log_retention, settings.vacuum_retention, settings.retention, _A_DAY)
    return time.time() - state.tidied.cleaned >= max(60, min(each for each in periods if each is not None))


def _expire(work: Work, kind: Kind, dry_run: bool) -> int:
    """Removes the changes and the closed versions that are past the table's `retention`."""
    retention, state = work.source.settings.retention, work.journal.state
    if retention is None or kind == "current":
        return 0
    if state.keep == ["changes"] and state.schema.keys:
        work.result.notes.append("retention is not applied, since the view over the changes needs them all.")
        return 0
    before = time.time() - retention
    if kind == "history":
        condition = f"{VALID_TO} < timestamp_micros({micros(before)}L)"
    else:
        end = f"{datetime.fromtimestamp(max(0, before), UTC):%Y%m%dT%H%M%S}"
        condition = f"length({PARTITION_NAME}) = 31 AND substring({PARTITION_NAME}, 17) <= '{end}'"
    if dry_run:
        return work.table_of(kind).read_whole().where(condition).count()
    reflects = state.outputs[kind].reflects
    work.reflect(kind, replace(reflects, begins=max(reflects.begins, micros(before))))
    return work.table_of(kind).remove(condition)
