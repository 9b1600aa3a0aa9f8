"""A project's stored tables and views, by the names that queries use."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.live import valid_at
from lakestow.changes.record import VALID_FROM, VALID_TO
from lakestow.changes.timeline import micros
from lakestow.config.models import QUARANTINE_SUFFIX, Kind, Project
from lakestow.errors import LakestowError
from lakestow.jobs.tables import Tables
from lakestow.jobs.views import view_text
from lakestow.landing.source import LandingTable, SourceTable
from lakestow.state.ledger import Ledger, TableState, read_ledger, stored_sources
from lakestow.storage.delta import DeltaTable, is_delta_table
from lakestow.storage.delta_address import own_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Readable:
    read: Callable[[SparkSession], DataFrame]
    in_catalog: bool = False


def stored_tables(project: Project, as_of: float | None = None) -> dict[str, Readable]:
    found: dict[str, Readable] = {}
    for name in stored_sources(project.state_path):
        tables = Tables(project, LandingTable(name, SourceTable("", name), project.settings_of(name)))
        state = _state(tables)
        kinds = [kind for kind in state.outputs if tables.exists(state, kind)]
        in_catalog = any(not each.layout.is_delta and each.layout.database for each in state.outputs.values())
        in_catalog |= project.storage.is_by_name
        reads = {tables.name(kind): partial(_read, tables, kind) for kind in kinds}
        views = tables.views(state)
        if as_of is None:
            reads |= {view: partial(_read_view, tables, view) for view in views}
        elif kinds:
            reads |= {each: partial(_read_as_of, tables, as_of) for each in (name, *views)}
        found |= {each: Readable(read, in_catalog) for each, read in reads.items()}
        quarantine = own_table(project.storage, name + QUARANTINE_SUFFIX)
        if state.quarantined if project.storage.is_by_name else is_delta_table(quarantine):
            found[name + QUARANTINE_SUFFIX] = Readable(partial(_read_delta, quarantine), project.storage.is_by_name)
    return found


def _state(tables: Tables) -> TableState:
    """Read again for each use: a run may get on while Spark starts."""
    return (read_ledger(tables.project.state_path, tables.source.name) or Ledger()).state


def _read(tables: Tables, kind: Kind, spark: SparkSession) -> DataFrame:
    return tables.open(spark, _state(tables), kind).read_whole()


def _read_view(tables: Tables, view: str, spark: SparkSession) -> DataFrame:
    state = _state(tables)
    with ExitStack() as stack:

        def name_of(kind: Kind) -> str:
            table = tables.open(spark, state, kind)
            return stack.enter_context(sql.named(table.read(), lasting=table.target.folder))

        return spark.sql(view_text(spark, tables, state, view, name_of))


def _read_as_of(tables: Tables, time: float, spark: SparkSession) -> DataFrame:
    state, name = _state(tables), tables.source.name
    if "history" not in state.outputs:
        raise LakestowError(f"--as-of needs the history of {name}. Add history to its keep setting.")
    if state.waiting and (state.waiting.earliest or 0) <= micros(time):
        raise LakestowError(f"Changes to {name} from before that time wait to be applied. Run store --apply first.")
    if micros(time) < (begins := state.outputs["history"].reflects.begins):
        start = datetime.fromtimestamp(begins / 1e6, UTC).isoformat()
        raise LakestowError(f"The history of {name} is whole only from {start}.")
    return tables.open(spark, state, "history").read().where(valid_at(micros(time))).drop(VALID_FROM, VALID_TO)


def _read_delta(path: str, spark: SparkSession) -> DataFrame:
    return DeltaTable(spark, path).read()
