"""The control tables: what the state folder knows, as tables."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from lakestow.changes.record import Schema
from lakestow.config.models import Project
from lakestow.documents import Document, read_document
from lakestow.errors import LakestowError, cause_of
from lakestow.files import files_at
from lakestow.jobs import connect
from lakestow.jobs.readable import Readable
from lakestow.jobs.running import Run
from lakestow.jobs.tables import Tables
from lakestow.landing.source import LandingTable, SourceTable
from lakestow.monitor.status import status
from lakestow.state.lease import Lease
from lakestow.state.ledger import Ledger, Stored, TableState, read_ledger, stored_sources
from lakestow.state.records import control_path, recent_runs
from lakestow.state.runs import RunResult, TableResult
from lakestow.storage.shapes import spelled
from lakestow.storage.table import make_room

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_RUNS = 1000
Rows = Iterator[tuple[Any, ...]]


def _runs(project: Project, own: RunResult | None) -> Rows:
    runs = {run.run: run for run in [*recent_runs(project.state_path, _RUNS, with_work=True), *filter(None, [own])]}
    for run in runs.values():
        busy = [table for table in run.tables if table.started or table.error]
        for t in busy or [TableResult(name="", error=run.error)]:
            counts = (t.landed, t.files, t.loaded, t.upserted, t.deleted, t.quarantined)
            yield (
                run.run,
                run.command,
                run.state,
                run.started,
                t.name or None,
                (t.name and t.state) or None,
                t.started,
                float(t.seconds),
                *counts,
                t.error,
            )


def _status(project: Project, own: RunResult | None) -> Rows:
    current = status(project, own_run=own)
    for t in current.tables:
        counts = (t.rows, t.waiting_files, t.waiting_changes, t.small_files, t.quarantined)
        yield t.name, t.state, current.at, float(t.lag_seconds), t.latest_change, *counts, t.last_run, t.error


def _files(project: Project, own: RunResult | None) -> Rows:
    for table, ledger in _ledgers(project):
        for name, file in ledger.state.files.items():
            yield table, name, file.is_load, file.end, _time(file.modified), file.fingerprint, file.in_force


def _schemas(project: Project, own: RunResult | None) -> Rows:
    for table, ledger in _ledgers(project):
        for version, shape in enumerate(ledger.shapes, start=1):
            for number, (name, kind) in enumerate(shape.schema.columns.items(), start=1):
                yield table, version, _time(shape.since), number, name, kind, name in shape.schema.keys


def _ledgers(project: Project) -> Iterator[tuple[str, Ledger]]:
    for table in stored_sources(project.state_path):
        with suppress(LakestowError):  # that is the table's own failure
            yield table, read_ledger(project.state_path, table) or Ledger()


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True)
class _Control:
    rows: Callable[[Project, RunResult | None], Rows]
    shape: str

    @property
    def columns(self) -> dict[str, str]:
        return dict(map(str.split, self.shape.split(",")))

    def frame(self, rows: list[tuple[Any, ...]], spark: SparkSession) -> DataFrame:
        return spark.createDataFrame(rows, spelled(self.columns)).coalesce(1)


CONTROL_TABLES = {
    "stow_runs": _Control(
        _runs,
        "run string, command string, run_state string, run_started timestamp, table_name string, state string, "
        "started timestamp, seconds double, landed bigint, files bigint, loaded bigint, upserted bigint, "
        "deleted bigint, quarantined bigint, error string",
    ),
    "stow_status": _Control(
        _status,
        "table_name string, state string, as_of timestamp, lag_seconds double, latest_change timestamp, "
        "row_count bigint, waiting_files bigint, waiting_changes bigint, small_files bigint, quarantined bigint, "
        "last_run string, error string",
    ),
    "stow_files": _Control(
        _files,
        "table_name string, file string, is_load boolean, bytes bigint, modified timestamp, fingerprint string, "
        "in_force boolean",
    ),
    "stow_schemas": _Control(
        _schemas,
        "table_name string, version int, since timestamp, ordinal int, column_name string, type string, is_key boolean",
    ),
}


def control_readables(project: Project) -> dict[str, Readable]:
    """From the state folder as it is now, published or not."""

    def read(control: _Control, spark: SparkSession) -> DataFrame:
        return control.frame(list(control.rows(project, None)), spark)

    return {name: Readable(partial(read, control)) for name, control in CONTROL_TABLES.items()}


class _Published(Document):
    tables: dict[str, Stored] = Field(default_factory=dict)
    run: str = ""  # the last with work that they show as ended
    digests: dict[str, str] = Field(default_factory=dict)


def publish(run: Run, is_ending: bool = True) -> None:
    """After a run that had work, or when the tables are not yet as the settings ask."""
    project, path = run.project, control_path(run.project.state_path)
    if not project.control_tables or run.options.dry_run or run.aborted.is_set():
        return
    settings = project.control_settings
    lease = Lease(project.state_path, "_control", "The control tables' folder", guard=partial(run.check, "_control"))
    openers = {n: Tables(project, LandingTable(n, SourceTable("", n), settings), lease.check) for n in CONTROL_TABLES}
    last = read_document(_Published, path) or _Published()
    worked = max(
        (each.run for each in recent_runs(project.state_path, 2, with_work=True) if each.state != "Running"), default=""
    )
    fits = all(
        name in last.tables and last.tables[name].layout == each.wanted("current") for name, each in openers.items()
    )
    purges = files_at(path).exists(f"{path}.purge")
    if run.log.is_empty and fits and not purges and worked <= last.run:  # one that was aborted could not publish
        return
    if run.engine.is_connect:
        connect.check_table(settings)
    result = run.ended() if is_ending else run.result()
    run.engine.metastore |= bool(project.storage.database)
    with lease.held(run.id, project.state.lease_wait, lambda holder: None):
        published = read_document(_Published, path) or _Published()
        try:
            with ThreadPoolExecutor(project.parallel_tables) as pool:
                list(pool.map(lambda tables: _publish_table(run, result, tables, published, purges), openers.values()))
            if purges:
                files_at(path).delete(f"{path}.purge")
            published.run = max(worked, run.id if is_ending else "")
        except Exception as error:
            reason = str(error) if isinstance(error, LakestowError) else f"{cause_of(error)}."
            raise LakestowError(f"The control tables were not published: {reason}") from None
        finally:
            published.save(path)


def _publish_table(run: Run, result: RunResult, tables: Tables, published: _Published, purges: bool) -> None:
    name, wanted = tables.source.name, tables.wanted("current")
    control, stored = CONTROL_TABLES[name], published.tables.get(name)
    rows = list(control.rows(run.project, result))
    digest, schema = hashlib.sha256(repr((rows, wanted)).encode()).hexdigest(), Schema(control.columns, [])
    purges &= "error" in control.columns
    if published.digests.get(name) == digest and not purges:
        return
    spark = run.spark(f"({name})")
    try:
        if stored and stored.layout != wanted:
            tables.open(spark, TableState(outputs={"current": stored}), "current").entry.discard()
            stored = None
        table = tables.open(spark, TableState(outputs={"current": stored or Stored(wanted)}), "current")
        table.recover()
        if not table.exists():
            stored = replace(Stored(wanted), place=make_room(table, schema))
        published.tables[name] = stored = stored or Stored(wanted)
        table = tables.open(spark, TableState(outputs={"current": stored}), "current")
        table.overwrite(control.frame(rows, spark), schema, None)
        table.entry.register()
        table.purge() if purges else table.clean_up()
        published.digests[name] = digest
    finally:
        run.release(f"({name})")
