"""A table's views: `<table>` over its changes where nothing else is kept, and `<table>_live` with deferred apply."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow.changes.live import live_rows, overlaid
from lakestow.changes.record import BATCH
from lakestow.changes.resolve import is_since_reload
from lakestow.config.models import Kind
from lakestow.jobs.tables import Tables
from lakestow.jobs.work import Work
from lakestow.state.ledger import TableState
from lakestow.storage.catalog import CatalogName
from lakestow.storage.delta import DeltaTable
from lakestow.storage.log import ChangeLog

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def view_text(spark: SparkSession, tables: Tables, state: TableState, view: str, name_of: Callable[[Kind], str]) -> str:
    """`name_of` says what SQL calls a stored table."""
    kind, schema = state.live_kind, tables.stored_schema(spark, state)
    assert kind
    rows = live_rows(kind, name_of(kind), schema, state.floor)
    return rows if view == tables.source.name else overlaid(rows, _waiting(spark, tables, state), schema)


def publish_views(work: Work) -> None:
    """Defines the views in the catalog, where there is one, if they are not as they should be."""
    state, database, tables = work.journal.state, work.project.storage.database, work.tables
    if not database:
        if state.views:
            work.journal.record(replace(state, views={}))
        return

    def name_of(kind: Kind) -> str:
        return CatalogName(work.spark, database, tables.name(kind)).quoted

    names = tables.catalog_views(state)
    texts = {name: view_text(work.spark, tables, state, name, name_of) for name in names}
    digests = {name: hashlib.sha256(f"{text}{state.schema}".encode()).hexdigest()[:16] for name, text in texts.items()}
    for name in state.views.keys() - texts.keys():
        CatalogName(work.spark, database, name).drop_view()
    for name, text in texts.items():
        view = CatalogName(work.spark, database, name)
        if state.views.get(name) != digests[name] or not view.exists():
            work.journal.check_lease()
            view.define_view(text)
    if digests != state.views:
        work.journal.record(replace(state, views=digests))


def free_bare_name(work: Work) -> None:
    """The table's own name is the current table's, or else the view's. The view gives way before the table is made."""
    database, name = work.project.storage.database, work.source.name
    if database and name in work.journal.state.views and "current" in work.source.settings.keep:
        CatalogName(work.spark, database, name).drop_view()


def _waiting(spark: SparkSession, tables: Tables, state: TableState) -> list[str]:
    if not (waiting := state.waiting):
        return []
    log = ChangeLog(spark, tables.project.storage, tables.source.name, state.generation)
    wanted = f"{BATCH} > {waiting.resolved} AND {BATCH} <= {waiting.seen} AND {is_since_reload(state.horizon)}"
    logged = f"(SELECT * FROM {log.name} WHERE {wanted}) logged"
    resolved = DeltaTable(spark, log.resolved_path).name
    return [resolved] * (waiting.resolved > state.applied) + [logged] * (waiting.seen > waiting.resolved)
