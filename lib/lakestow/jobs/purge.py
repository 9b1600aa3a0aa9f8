"""Removes erased keys and newly sensitive columns from all that is stored, down to the bytes.

It goes by the list of erased keys and the settings alone, and each step can be done twice. So a run that finds a purge
unfinished just does it again, before anything else.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.erasure import Erased
from lakestow.changes.record import Schema
from lakestow.config.models import SUFFIXES
from lakestow.files import files_at
from lakestow.jobs.purge_computed import (
    check_nothing_is_computed_from,
    computed_columns_to_purge,
    recipe_after_purge,
    without_computed,
)
from lakestow.jobs.purge_copies import purge_copies
from lakestow.jobs.rebuild import discard_former
from lakestow.jobs.stages import apply_log
from lakestow.jobs.upkeep import check_tables, finish_tables
from lakestow.jobs.work import Work
from lakestow.landing.batch import QUARANTINE
from lakestow.landing.columns import names_of
from lakestow.landing.source import LandingTable
from lakestow.landing.values import convert
from lakestow.state.ledger import Ledger, Shape, TableState, stored_sources
from lakestow.state.records import forget_failures
from lakestow.storage.delta import DeltaTable
from lakestow.storage.hive.strays import check_untouched
from lakestow.storage.hive.table import HiveTable
from lakestow.storage.purging import purge_delta

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def is_purge_due(table: LandingTable, ledger: Ledger) -> bool:
    is_behind = ledger.erased < table.erased_at or bool(newly_sensitive(table, ledger.state, ledger.shapes))
    return is_behind and ledger.state.stored and not ledger.state.action


def newly_sensitive(table: LandingTable, state: TableState, shapes: list[Shape]) -> list[str]:
    """Of the columns that the table has or once had. A key is left to be refused."""
    secret = {each.lower() for name in table.sensitive - set(state.hidden) for each in names_of(name, table)}
    held = dict.fromkeys(
        name for schema in (state.schema, *(each.schema for each in shapes)) for name in schema.columns
    )
    found = [name for name in held if name.lower() in secret]
    return [] if set(found) & set(state.schema.keys) else found


def purge(work: Work) -> None:
    journal, source = work.journal, work.source
    discard_former(work)
    if not work.options.reload:  # which is how a table that fails these checks is mended
        check_tables(work, repair=True)
    apply_log(work)  # what waits is also held beside the log, and in the live view
    state = journal.state
    columns = newly_sensitive(source, state, journal.shapes)
    check_nothing_is_computed_from(work, columns)
    schema = Schema(
        {name: kind for name, kind in state.schema.columns.items() if name not in columns}, state.schema.keys
    )
    erased = (
        source.erased.fitted(schema) if source.erased and journal.erased < source.erased_at and state.stored else None
    )

    for kind in state.outputs:
        if not (table := work.table_of(kind)).exists():
            continue
        journal.check_lease()
        if erased:
            work.result.deleted += table.remove(erased.condition()) * (kind == state.live_kind)
        rows = table.read()
        computed = computed_columns_to_purge(work, rows.columns, columns)
        if computed or {name.lower() for name in columns} & {name.lower() for name in rows.columns}:
            if isinstance(table, HiveTable):
                check_untouched(table.target)
            table.overwrite(without_computed(work, kind, rows, computed).drop(*columns), schema, None)
        work.result.notes += table.purge()
    log = work.log_of(state)
    if log.exists():
        journal.check_lease()
        log.rewrite(partial(_from_log, erased, columns), schema)
        purge_delta(log.table)
    log.drop_other_generations()
    DeltaTable(work.spark, log.resolved_path).address.delete()
    quarantined = _purge_quarantine(work, erased, bool(columns))
    files = state.files | purge_copies(work, erased, columns)
    forget_failures(work.project.state_path, source.name)  # their messages may quote a row
    _name_what_is_left(work)

    named = {
        name for name in source.sensitive if set(map(str.lower, names_of(name, source))) & set(map(str.lower, columns))
    }
    hidden = sorted({*state.hidden, *named})
    after = replace(journal.state, schema=schema, hidden=hidden, files=files, quarantined=quarantined)
    journal.knows_of_erased(source.erased_at)
    journal.record(replace(after, secrets=state.secrets + len(columns), recipe=recipe_after_purge(work, columns)))
    finish_tables(work)
    if columns:
        work.result.notes.append(f"{', '.join(columns)} is now sensitive, and has been purged from all that is stored.")


def _from_log(erased: Erased | None, columns: list[str], log: DataFrame) -> DataFrame:
    return (erased.taken_from_changes(log) if erased else log).drop(*columns)


def _purge_quarantine(work: Work, erased: Erased | None, has_secrets: bool) -> int:
    """A record whose key cannot be read may be anyone's, so only its place is kept. Counts the rows that are left."""
    if not (table := work.quarantine).exists():
        return 0
    rows, is_parsed = table.read(), """startswith(record, '{"stow_op"')"""
    if erased:
        fields = "from_json(record, 'map<string,string>')"
        values = [
            convert(f"try_element_at({fields}, {sql.literal(name)})", "string", kind)
            for name, kind in erased.keys.items()
        ]
        rows = rows.where(f"NOT ({is_parsed} AND {erased.condition(values)}) <=> true")
        is_parsed = sql.all_of([is_parsed, *(f"{value} IS NOT NULL" for value in values)])  # its key may be encoded
    kept = "false" if has_secrets else is_parsed
    blanked = {"record": f"IF({kept}, record, NULL)", "reason": f"IF({kept}, reason, 'its text was purged')"}
    work.journal.check_lease()
    table.overwrite(
        rows.selectExpr(*(f"{blanked.get(n, sql.name(n))} AS {sql.name(n)}" for n in rows.columns)), QUARANTINE, None
    )
    purge_delta(table)
    return table.read().count()


def _name_what_is_left(work: Work) -> None:
    state, others = work.journal.state, stored_sources(work.project.state_path)
    for kind in SUFFIXES.keys() - state.outputs.keys():
        folder = work.tables.target(state, kind).folder
        if work.tables.name(kind) not in others and any(files_at(folder).walk(folder)):
            work.result.notes.append(
                f"{folder} is no longer kept, and is left as it is. Delete it if it holds the data."
            )
