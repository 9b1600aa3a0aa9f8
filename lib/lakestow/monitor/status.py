"""Each table's state, from the state folder and the landing files alone. No Spark is started."""

import time
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.jobs.choosing import chosen
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import may_have_changed
from lakestow.jobs.plan import is_due
from lakestow.jobs.survey import find_tables
from lakestow.landing.copies import read_copy
from lakestow.landing.discovery import Discovery
from lakestow.landing.source import LandingTable, SourceTable
from lakestow.state.footprint import Footprint, read_footprint
from lakestow.state.ledger import Ledger, read_ledger, stored_sources
from lakestow.state.owner import check_owner
from lakestow.state.records import died_with, recent_runs, unfinished_runs
from lakestow.state.runs import (
    STATES,
    Gaps,
    LastResult,
    RunResult,
    State,
    TableResult,
    last_result,
    now,
    tables_with_results,
)


class TableStatus(BaseModel):
    name: str
    state: State = "Completed"
    doing: str | None = None
    rows: int | None = None  # in the table
    changed_rows: int = 0  # by its last run with work; these two follow a run that is under way
    seconds: float = 0
    lag_seconds: float = 0  # how long the oldest change that is not in the table has waited
    latest_change: datetime | None = None  # the commit time, where the source gives one
    stored_files: int = 0
    waiting_files: int = 0
    waiting_changes: int = 0  # logged, and deferred by apply_when
    waiting_bytes: int = 0
    waiting_since: datetime | None = None
    small_files: int = 0
    footprint: Footprint | None = None
    quarantined: int = 0
    gaps: Gaps = Gaps()
    last_run: str | None = None
    last_run_at: datetime | None = None
    error: str | None = None
    statement: str | None = None
    notes: list[str] = Field(default_factory=list)


class Status(BaseModel):
    project: str
    at: datetime
    runs: list[RunResult]  # those that are under way or dead, and the last; without their tables
    totals: dict[State, int]
    tables: list[TableStatus]
    notes: list[str]
    error: str | None = None  # why the landing zone could not be looked at

    def problems(self, max_lag: float | None = None) -> list[str]:
        """What someone should look at."""
        found = ["the landing zone cannot be read"] * bool(self.error)
        found += [f"{t.name} {'was aborted' if t.state == 'Canceled' else 'failed'}" for t in self.tables if t.error]
        late = (table for table in self.tables if max_lag is not None and table.lag_seconds > max_lag)
        found += [f"{table.name} is {brief_duration(table.lag_seconds)} behind" for table in late]
        return found + [f"run {run.run} is {run.state}" for run in self.runs if run.error]


def brief_duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{int(0 < seconds < 10)}f} s"


def status(project: Project, patterns: tuple[str, ...] = ("%",), own_run: RunResult | None = None) -> Status:
    """`own_run` is the caller's, which knows better than its record."""
    check_owner(project)
    state_path, unreadable = project.state_path, None
    try:
        found = find_tables(project)
    except (LakestowError, OSError) as error:  # all that the state folder knows is still worth showing
        stored = stored_sources(state_path)
        found = Discovery(
            {name: LandingTable(name, SourceTable("", name), project.settings_of(name)) for name in stored}
        )
        unreadable = str(error)
    runs = {
        run.run: run for run in [*recent_runs(state_path, 1), *unfinished_runs(state_path), *filter(None, [own_run])]
    }
    under_way: dict[str, LastResult] = {}
    for run in sorted(runs.values(), key=lambda run: run.run):
        busy = [table for table in run.tables if table.state in ("Queued", "Loading") and run.state == "Running"]
        for each in died_with(state_path, run) if run.state == "Dead" else busy:
            if each.name not in under_way or under_way[each.name].result.state != "Loading":
                under_way[each.name] = LastResult(run=run.run, at=each.started or run.started, result=each)
    unlanded = tables_with_results(state_path, "land") if project.source else []
    tables = []
    for name in chosen([*found.tables, *found.clashes, *under_way, *unlanded], patterns):
        tables.append(table := TableStatus(name=name))
        try:
            if name in found.clashes:
                raise LakestowError(found.clashes[name])
            if name in found.tables:
                _add_what_waits(table, project, found.tables[name])
            _add_last_result(table, _last(state_path, name))
            _add_last_result(table, under_way.get(name))
        except LakestowError as error:
            table.state, table.error = "Error", str(error)
    return Status(
        project=project.project,
        at=now(),
        runs=[run.model_copy(update={"tables": []}) for _, run in sorted(runs.items())],
        totals={state: sum(table.state == state for table in tables) for state in STATES},
        tables=tables,
        notes=[unreadable] if unreadable else found.notes,
        error=unreadable,
    )


def _add_what_waits(table: TableStatus, project: Project, source: LandingTable) -> None:
    ledger = read_ledger(project.state_path, table.name) or Ledger()
    state, files = ledger.state, source.source.files
    waiting = [file for file in files if may_have_changed(file, state.files.get(file.name))]
    table.stored_files, table.waiting_files, table.quarantined = len(state.files), len(waiting), state.quarantined
    table.gaps = state.gaps
    table.latest_change = _time(state.horizon.latest / 1e6) if state.horizon.latest else None
    oldest = [file.info.modified for file in waiting]
    if deferred := state.waiting:
        table.waiting_changes, table.waiting_bytes = deferred.rows, deferred.bytes
        table.waiting_since = _time(deferred.since)
        oldest.append(deferred.since)
    elif state.logged > state.applied:
        oldest.append(state.logged / 1000)  # batch numbers follow the clock
    # A database may have changed at any time since its last copy.
    copies = [file.twin.path for file in files if source.source.copied and file.twin and file not in waiting]
    if copies and (copy := read_copy(max(copies))):
        oldest.append(copy.started)
    table.lag_seconds = round(max(0, time.time() - min(oldest)), 1) if oldest else 0
    if footprint := read_footprint(project.state_path, table.name):
        table.footprint, table.rows, table.small_files = footprint, footprint.rows, footprint.small_files
    is_applying = state.logged > state.applied and is_due(state, source.settings, StoreOptions())
    if waiting or ledger.open or is_applying or state.behind:
        table.state = "Queued"


def _last(state_path: str, table: str) -> LastResult | None:
    """A copy that failed is news until one succeeds, whatever has been stored since."""
    stored, landed = last_result(state_path, table), last_result(state_path, table, "land")
    return landed if landed and (landed.result.error or not stored) else stored


def _add_last_result(table: TableStatus, last: LastResult | None) -> None:
    if not last:
        return
    result: TableResult = last.result
    table.last_run, table.last_run_at, table.doing, table.notes = last.run, last.at, result.doing, result.notes
    table.changed_rows, table.seconds = result.changed_rows, result.seconds
    if result.state == "Loading" and result.started:
        table.seconds = round((now() - last.at).total_seconds(), 1)
    if result.state != "Completed":
        table.state = result.state
    if result.error:  # it stays while the table is tried again
        table.error, table.statement = result.error, result.statement


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), 253402300799), UTC)
