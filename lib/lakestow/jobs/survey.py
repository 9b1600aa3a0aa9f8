"""Finds a project's tables, with what the producer's DDL history says of them."""

from lakestow import sql
from lakestow.changes.record import POSITION, Schema
from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.jobs.failures import explain
from lakestow.jobs.pending import find_pending, record_of
from lakestow.jobs.session import Engine
from lakestow.landing.batch import read_batch
from lakestow.landing.columns import Columns
from lakestow.landing.discovery import Discovery, discover
from lakestow.landing.producers.ddl import DDL_COLUMNS, DDL_TABLE, event_of
from lakestow.landing.source import LandingTable
from lakestow.state.ddl import DdlHistory, ddl_path, read_ddl_history
from lakestow.state.ledger import stored_sources


def find_tables(project: Project) -> Discovery:
    """Writes nothing, and needs no Spark."""
    return discover(project, stored_sources(project.state_path), read_ddl_history(project.state_path).events)


def read_new_ddl(project: Project, found: Discovery, engine: Engine) -> bool:
    """Says whether there was any. Without it no table can be known to be exact, so a fault here stops the run."""
    history = read_ddl_history(project.state_path)
    before = history.model_copy(deep=True)
    for table in found.ddl_histories:
        try:
            _read(table, history, engine, found)
        except Exception as error:
            raise LakestowError(f"{DDL_TABLE}: {explain(error, table)}") from None
    if history != before:
        history.save(ddl_path(project.state_path))
    return history.events != before.events


def _read(table: LandingTable, history: DdlHistory, engine: Engine, found: Discovery) -> None:
    pending = find_pending(table, history.files)
    if pending.misread:
        pending = find_pending(table, {})
    found.notes += pending.notes
    history.files |= pending.touched | {piece.file.name: record_of(piece) for piece in pending.pieces}
    if not pending.pieces:
        return
    batch = read_batch(engine.spark(), table, pending.pieces, Columns(Schema({}, []), []), load_number=0)
    if batch.records is None:
        return
    wanted = [name.lower() for name in DDL_COLUMNS[2:] if name != "TABLE_VERSION"]
    columns = (f"CAST({sql.name(n)} AS {'double' if n == 'timestamp' else 'string'}) AS {n}" for n in wanted)
    rows = batch.changes(batch.records).selectExpr(POSITION, *columns).collect()
    events = [event_of(row.asDict(), table.settings.landing.change_suffix) for row in rows]
    history.events = sorted(dict.fromkeys(history.events + events), key=lambda event: event.sequence)
