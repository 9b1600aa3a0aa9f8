"""What the next `store` would do, with its statements. Nothing is written."""

from __future__ import annotations

import tempfile
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from lakestow.changes.record import OP, STORED_COLUMNS, VALID_FROM, VALID_TO, Schema
from lakestow.config.layout import unreadable_pair
from lakestow.config.models import Project
from lakestow.database.connection import Database
from lakestow.jobs import connect
from lakestow.jobs.actions import due_action, fitting, statements_of
from lakestow.jobs.choosing import chosen_tables, selected
from lakestow.jobs.erased import with_erased
from lakestow.jobs.failures import explain
from lakestow.jobs.land_plan import plan_land
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.plan import plan_table, resumed
from lakestow.jobs.purge import is_purge_due
from lakestow.jobs.session import Engine
from lakestow.jobs.survey import find_tables
from lakestow.jobs.table_plan import TablePlan
from lakestow.jobs.tables import Tables
from lakestow.jobs.work import columns_of
from lakestow.landing.accounting import passed_over
from lakestow.landing.batch import read_batch
from lakestow.landing.discovery import PRODUCERS
from lakestow.state.ledger import Ledger, Stored, TableState, read_ledger
from lakestow.state.owner import check_owner
from lakestow.storage.hive import ddl
from lakestow.storage.hive.adoption import NO_SKEW_DDL
from lakestow.storage.table import Table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_REPLACED = "a reload or a later snapshot has replaced it"
_ADDED = {"current": {}, "history": {VALID_FROM: "timestamp", VALID_TO: "timestamp"}, "changes": {OP: "string"}}


class TablePreview(BaseModel):
    name: str
    format: str = ""
    files: int = 0
    bytes: int = 0
    pending: list[str] = Field(default_factory=list)
    waiting: list[str] = Field(default_factory=list)  # for a later run
    stored_files: int = 0  # that are still in the landing zone
    work: str = "nothing"
    action: str | None = None  # the table action, where it is due
    statements: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    error: str | None = None


class CopyPreview(BaseModel):
    name: str
    rows: int = 0  # the database's estimate
    full: bool = True
    connections: int = 0
    statement: str = ""
    error: str | None = None


class Preview(BaseModel):
    project: str
    copies: list[CopyPreview]
    tables: list[TablePreview]
    passed_over: dict[str, list[str]]  # the files that each rule leaves out
    passed_over_events: list[str]
    notes: list[str]


def preview(project: Project, options: StoreOptions, spark: SparkSession | None = None) -> Preview:
    check_owner(project)
    found, tables = find_tables(project), []
    passed = passed_over(project, found)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Engine(project, f"{folder}/spark.log", spark, small=True)) as engine,
    ):
        copies = _copies(project, options, engine) if project.source else []
        for name in (selected if project.source else chosen_tables)(found, options.tables):
            tables.append(shown := TablePreview(name=name, error=found.clashes.get(name)))
            if not shown.error:
                try:
                    _fill(shown, Tables(project, found.tables[name]), options, engine, passed)
                except Exception as error:
                    shown.error = explain(error, found.tables[name])
    if engine.failure:
        raise engine.failure
    producers = {table.settings.landing.producer for table in found.tables.values()}
    return Preview(
        project=project.project,
        copies=copies,
        tables=tables,
        passed_over=passed,
        passed_over_events=[rule for name in sorted(producers) for rule in PRODUCERS[name].passed_over_events],
        notes=found.notes,
    )


def _copies(project: Project, options: StoreOptions, engine: Engine) -> list[CopyPreview]:
    assert project.source
    database = Database(engine.spark(), project.source)
    plan = plan_land(project, database, options.tables, options.full)
    copies = [CopyPreview(name=name, error=error) for name, error in plan.errors.items()]
    for each in plan.copies:
        connections, statement = each.selection.connections(database), each.selection.query(database)
        copies.append(
            CopyPreview(
                name=each.name, rows=each.estimate, full=each.full, connections=connections, statement=statement
            )
        )
    return sorted(copies, key=lambda copy: copy.name)


def _fill(
    shown: TablePreview, tables: Tables, options: StoreOptions, engine: Engine, passed: dict[str, list[str]]
) -> None:
    source, wanted = tables.source, tables.wanted("current")
    shown.format = wanted.format
    if engine.is_connect:
        connect.check_table(source.settings)
    ledger = read_ledger(tables.project.state_path, source.name) or Ledger()
    if is_purge_due(with_erased(tables.project, source, ledger), ledger):
        shown.work, shown.warnings = (
            "purge",
            ["Erased keys or a column that is now sensitive are purged first, for good."],
        )
        return
    state, options = ledger.state, resumed(options, ledger.state)
    plan = plan_table(tables, state, options)
    shown.pending = [piece.file.name for piece in plan.pieces]
    shown.files, shown.bytes = len(plan.pieces), sum(piece.end - piece.start for piece in plan.pieces)
    shown.work, shown.warnings = _work(plan), [*plan.notes, *filter(None, [unreadable_pair(wanted)])]
    records = plan.state.files | plan.touched
    for name in sorted({file.name for file in source.source.files} - set(shown.pending)):
        if name not in records:
            shown.waiting.append(name)
        elif records[name].in_force:
            shown.stored_files += 1
        else:
            passed.setdefault(_REPLACED, []).append(name)
    if ledger.open:
        shown.warnings.append("A run was interrupted. Some of these files may turn out to be stored already.")
    if not plan.needs_spark:
        return
    spark, schema = engine.spark(), plan.state.schema
    if plan.pieces:
        schema = read_batch(spark, source, plan.pieces, columns_of(plan.state), 0, exact=False).columns.schema
    if not schema.columns:
        return
    schema = tables.stored_schema(spark, replace(state, schema=schema))
    if not wanted.is_delta:
        ddl.check_names(schema.columns, wanted)
    for kind in source.settings.keep:
        shape = Schema(schema.columns | STORED_COLUMNS | _ADDED[kind], schema.keys if kind == "current" else [])
        stored, layout = state.outputs.get(kind), tables.wanted(kind)
        moves = bool(stored and stored.layout != layout)
        table = tables.open(spark, state.having(kind, Stored(layout)) if moves else state, kind)
        table.target.partitioner.check(shape)
        if stored and moves:
            if not (layout.is_delta and stored.layout.is_delta):
                shown.statements += [*table.entry.statements("drop", shape), *table.entry.statements("create", shape)]
        elif kind == "current" and (not stored or options.reload):
            _show_action(shown, table, state, replace(shape, keys=schema.keys))
        else:
            shown.statements += table.entry.changes(shape) if stored else table.entry.statements("create", shape)


def _show_action(shown: TablePreview, table: Table, state: TableState, schema: Schema) -> None:
    due, settings = due_action(table, state), table.target.settings
    shown.action = settings.table_action
    shown.statements += [statement for step in due.steps for statement in statements_of(step, table, schema)]
    shown.statements += fitting(table, due, schema)
    if due.found and due.steps == ["create"] and not settings.create_statement:
        shown.warnings.append(f"{table.entry.shown} exists, so the create statement will fail.")
    if due.found and {"drop", "truncate"} & set(due.steps):
        shown.warnings.append(f"{shown.action} gives up the rows that {table.entry.shown} holds.")
    if settings.skewed_by and "create" in due.steps:
        shown.warnings.append(NO_SKEW_DDL)


def _work(plan: TablePlan) -> str:
    parts = {
        "rebuild": plan.rebuilds,
        "reload": plan.replaces,
        "load": plan.loads and not plan.replaces,
        "snapshot": plan.snapshots and not plan.replaces,
        "changes": plan.changes or plan.follows_ddl or plan.unfinished,
    }
    return ", ".join(name for name, due in parts.items() if due) or "nothing"
