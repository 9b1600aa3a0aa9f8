"""The job verify: compares each table's values with what they should be. It changes nothing."""

from __future__ import annotations

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from lakestow import sql
from lakestow.changes.comparing import SAME, UNCHECKED, compared, overlapping
from lakestow.changes.latest import with_keys_of
from lakestow.changes.partial import movers
from lakestow.changes.record import OP, POSITION, Schema
from lakestow.config.models import Kind, Project
from lakestow.database import failures as database_failures
from lakestow.database.connection import Database
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs.choosing import chosen_tables
from lakestow.jobs.erased import with_erased
from lakestow.jobs.expected import Expected, from_landing_files, from_source
from lakestow.jobs.failures import explain
from lakestow.jobs.journal import Journal
from lakestow.jobs.land_plan import LandPlan, plan_land
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import Pending
from lakestow.jobs.purge import is_purge_due
from lakestow.jobs.recipe import why_start_again
from lakestow.jobs.running import SOURCE, Progress, Run
from lakestow.jobs.spark_settings import tuning_for
from lakestow.jobs.survey import find_tables
from lakestow.jobs.work import Work, open_work
from lakestow.landing.problems import reported
from lakestow.landing.source import LandingTable
from lakestow.state.lease import Lease
from lakestow.state.ledger import Ledger, read_ledger
from lakestow.state.owner import check_owner
from lakestow.state.runs import TableResult
from lakestow.storage.shapes import reshaped, union

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SAMPLES = 5
_CHANGING = re.compile(
    r"(?i)\b(current_(date|timestamp|user)|localtimestamp)\b|"
    r"\b(curdate|now|rand[n]?|random|uuid|shuffle)\s*\(|unix_timestamp\(\s*\)"
)


class Finding(BaseModel):
    table: str
    kind: str  # missing, extra, different, duplicate, overlapping, file added or file removed
    count: int
    samples: list[str]  # keys as JSON, or paths
    columns: list[str] = Field(default_factory=list)


class Verdict(BaseModel):
    name: str
    state: Literal["Same", "Partly checked", "Different", "Error", "Not stored"] = "Same"
    rows: int = 0  # that were found right
    unchecked: int = 0
    findings: list[Finding] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    error: str | None = None
    seconds: float = 0


class Verification(BaseModel):
    project: str
    tables: list[Verdict]

    @property
    def ok(self) -> bool:
        return all(table.state not in ("Different", "Error") for table in self.tables)


def verify(
    project: Project,
    tables: tuple[str, ...] = ("%",),
    against_source: bool = False,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
) -> Verification:
    if against_source and not project.source:
        raise SettingsError("--source needs a source in the project file.")
    check_owner(project)
    found = find_tables(project)
    verdicts = {name: Verdict(name=name) for name in chosen_tables(found, tables)}
    run = Run(project, StoreOptions(tables, stores=False, dry_run=True), progress)

    def work() -> None:
        sources = [found.tables[name] for name in verdicts if name in found.tables]
        run.engine.tuning = tuning_for(sum(file.info.size for each in sources for file in each.source.files))
        database = Database(run.spark(SOURCE), project.source) if against_source and project.source else None
        run.release(SOURCE)
        copies = (database, plan_land(project, database, tables, full=True)) if database else None
        with ThreadPoolExecutor(project.parallel_tables) as pool:
            list(pool.map(lambda source: _verify_table(run, source, copies, verdicts[source.name]), sources))
        if run.engine.failure:
            raise run.engine.failure

    if error := run.supervise(work, spark).error:
        raise LakestowError(error)
    for name in verdicts.keys() & found.clashes.keys():
        verdicts[name].state, verdicts[name].error = "Error", found.clashes[name]
    return Verification(project=project.project, tables=list(verdicts.values()))


def _verify_table(run: Run, source: LandingTable, copies: tuple[Database, LandPlan] | None, verdict: Verdict) -> None:
    project, result, started = run.project, TableResult(name=source.name), time.monotonic()
    why = partial(database_failures.explain, source=copies[0].source) if copies else partial(explain, table=source)
    with run.reporting(result, why, traced=False):
        ledger = read_ledger(project.state_path, source.name) or Ledger()
        if not ledger.state.stored:
            verdict.state = "Not stored"
            return
        source = with_erased(project, source, ledger)
        _check_at_rest(project, source, ledger)
        work = open_work(
            run, source, Journal(project, source.name, ledger, Lease(project.state_path, source.name)), result
        )
        batch = ledger.open  # one that failed has left the table as the ledger describes it
        if batch and (batch.target != "log" or work.log_of(ledger.state).last_batch() == batch.number):
            raise LakestowError("A write was interrupted. Run store first.")
        run.progress(source.name, "verifying")
        kinds = _check_files(work, verdict)
        if copies:
            _compare_with_source(work, kinds, *copies, verdict)
        else:
            _compare_with_landing_files(work, kinds, verdict)
        if read_ledger(project.state_path, source.name) != ledger or Lease(project.state_path, source.name).holder():
            raise LakestowError("A run wrote to it while it was verified. Verify it again.")
    run.progress(source.name, None)
    verdict.error, verdict.seconds = result.error, round(time.monotonic() - started, 2)
    verdict.state = "Error" if result.error else "Different" if verdict.findings else verdict.state
    verdict.findings = [] if result.error and "while it was verified" in result.error else verdict.findings


def _check_at_rest(project: Project, source: LandingTable, ledger: Ledger) -> None:
    state = ledger.state
    if holder := Lease(project.state_path, source.name).holder():
        raise LakestowError(f"It is being written by {holder}. Verify it when that has ended.")
    if state.action or state.behind or is_purge_due(source, ledger) or state.renames < len(source.renames):
        raise LakestowError("It has work that is unfinished. Run store first.")
    if reason := why_start_again(source, state, Pending()):
        raise LakestowError(f"It was stored under other settings: {reason}. Run store first.")


def _check_files(work: Work, verdict: Verdict) -> list[Kind]:
    """Gives the tables that can be read."""
    whole = []
    for kind in work.journal.state.outputs:
        table = work.table_of(kind)
        added, removed = table.stray_files() if table.exists() else ([], [table.target.folder])
        for what, paths in {"file added": added, "file removed": removed}.items():
            if paths:
                verdict.findings.append(
                    Finding(table=table.target.name, kind=what, count=len(paths), samples=paths[:_SAMPLES])
                )
        whole += [] if removed else [kind]
    return whole


def _compare_with_landing_files(work: Work, kinds: list[Kind], verdict: Verdict) -> None:
    before = verdict.model_copy(deep=True)
    try:  # most loads have a row on each line, and are then read with no shuffle
        _compare(work, kinds, from_landing_files(work, exact=False), verdict)
    except Exception as error:
        if not reported(error):
            raise
    else:
        if verdict.findings == before.findings or not any(r.is_load for r in work.journal.state.files.values()):
            return
    verdict.findings, verdict.notes = before.findings, before.notes
    _compare(work, kinds, from_landing_files(work, exact=True), verdict)


def _compare_with_source(work: Work, kinds: list[Kind], database: Database, plan: LandPlan, verdict: Verdict) -> None:
    name = work.source.name
    if not (copy := next((copy for copy in plan.copies if copy.name == name), None)):
        raise LakestowError(plan.errors.get(name) or "It is not in the source.")
    with from_source(work, database, copy) as expected:
        _compare(work, kinds, expected, verdict)
    if verdict.findings:
        verdict.notes.append("What has changed in the source since its last stored copy counts as a difference.")


def _compare(work: Work, kinds: list[Kind], expected: Expected, verdict: Verdict) -> None:
    state, settings = work.journal.state, work.source.settings
    changing = {name.lower() for name, value in settings.computed.items() if _CHANGING.search(value)}
    schema = expected.events.schema
    schema = Schema({name: kind for name, kind in schema.columns.items() if name.lower() not in changing}, schema.keys)
    adopted = any(stored.place.adopted for stored in state.outputs.values())
    notes = {
        f"{', '.join(sorted(changing))} changes with each computing, and is not compared.": changing,
        "Rows that the table was adopted with are in no landing file, and are not checked.": adopted,
        f"Landing files are gone or changed ({len(expected.gone):,}), such as {min(expected.gone, default='')}. The "
        "change log stands in for them, and rows that it no longer holds are not checked.": expected.gone,
        "The history's closed versions are checked only for overlaps.": "history" in kinds,
        "Keys with changes that wait to be applied are not checked.": state.logged > state.applied,
    }
    verdict.state = "Partly checked" if expected.gone or adopted else "Same"
    verdict.notes += [note for note, holds in notes.items() if holds]
    for kind in kinds:
        if kind == "changes" and settings.retention is not None and len(kinds) > 1:
            continue
        stored = work.live_rows(kind)
        assert stored is not None
        events, stored = (
            _judged(work, expected, rows, schema)
            for rows in (expected.events.outcomes, reshaped(stored, union(sql.column_types(stored), schema.columns)))
        )
        if expected.gone and settings.snapshots:  # half a snapshot says nothing of any row
            events = events.limit(0)
        found = compared(events, stored, schema, partly=bool(expected.gone or adopted))
        if kind == "history" and schema.keys:
            found = found.unionByName(overlapping(work.table_of(kind).read(), schema))
        _tally(found, work.tables.name(kind), verdict, counts=kind == kinds[0])


def _judged(work: Work, expected: Expected, rows: DataFrame, schema: Schema) -> DataFrame:
    state = work.journal.state
    if expected.unjudged is not None and schema.keys:
        rows = with_keys_of(rows, expected.unjudged, schema, "left_anti")
    if state.logged <= state.applied:
        return rows
    log = work.log_of(state)
    waiting = log.since(state.applied, state.schema)
    if not waiting.where(f"{OP} IN ('T', 'L')").isEmpty():
        raise LakestowError("A truncate or a reload waits to be applied. Run store --apply first.")
    if not schema.keys:
        return rows.join(waiting.select(POSITION), POSITION, "left_anti")
    waiting = waiting.unionByName(movers(log.read(state.schema))) if state.horizon.moves else waiting
    return with_keys_of(rows, waiting, schema, "left_anti")


def _tally(found: DataFrame, table: str, verdict: Verdict, counts: bool) -> None:
    """Samples are the lowest key of each of a few groups, so one pass gives them however many differences there are."""
    from pyspark.sql.functions import expr

    is_wrong = f"verdict NOT IN ('{SAME}', '{UNCHECKED}')"
    groups = found.groupBy("verdict", expr(f"IF({is_wrong}, pmod(hash(key), 64), 0) AS part"))
    parts = groups.agg(
        expr("sum(rows) AS rows"),
        expr(f"min(IF({is_wrong}, key, NULL)) AS key"),
        expr("array_distinct(flatten(collect_set(columns))) AS columns"),
    ).collect()
    for kind in sorted({part.verdict for part in parts}):
        some = [part for part in parts if part.verdict == kind]
        count = sum(part.rows for part in some)
        if kind not in (SAME, UNCHECKED):
            samples, columns = (
                sorted(part.key[:300] for part in some)[:_SAMPLES],
                sorted({c for part in some for c in part.columns}),
            )
            verdict.findings.append(Finding(table=table, kind=kind, count=count, samples=samples, columns=columns))
    if counts:
        verdict.rows, verdict.unchecked = (
            sum(part.rows for part in parts if part.verdict == each) for each in (SAME, UNCHECKED)
        )
