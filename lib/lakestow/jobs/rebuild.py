"""Rewrites a table's stored rows in the layout that the settings now ask for."""

from dataclasses import replace

from lakestow.config.layout import Layout, Place
from lakestow.config.models import Kind
from lakestow.errors import LakestowError
from lakestow.files import real_path
from lakestow.jobs.work import Work
from lakestow.state.ledger import Former, Stored
from lakestow.storage.shapes import check_no_files
from lakestow.storage.table import Table


def rebuild_table(work: Work, kind: Kind) -> None:
    journal, old, state = work.journal, work.table_of(kind), work.journal.state
    stored, wanted = state.outputs[kind], work.tables.wanted(kind)
    before = stored.layout
    # A Hive table keeps track of its own folders, wherever they are.
    stays = before.is_delta == wanted.is_delta and (not wanted.is_delta or before.location == wanted.location)
    place = (
        stored.place
        if before == wanted
        else replace(stored.place if stays else Place(adopted=stored.place.adopted), plain=None)
    )
    stored = replace(stored, layout=wanted, place=place, version=0)
    if not old.exists():  # a reload is about to make it again
        journal.record(state.having(kind, stored))
        return
    after = state.having(kind, replace(stored, former=None if stays else Former(before, state.outputs[kind].place)))
    new = work.tables.open(work.spark, after, kind)
    if not stays or (before.location, before.database) != (wanted.location, wanted.database):
        _check_room(old, new)
    rows = old.read()
    work.guard_partitions(rows, state.schema.keys, after, kind)
    journal.commit(kind, after, lambda number: new.overwrite(rows, state.schema, number))
    discard_former(work)
    work.result.notes.append(f"Rebuilt {work.tables.name(kind)} from its stored rows{_change(before, wanted)}.")


def discard_former(work: Work) -> None:
    for kind, stored in work.journal.state.outputs.items():
        if former := stored.former:
            work.journal.check_lease()
            old = work.tables.open(
                work.spark, work.journal.state.having(kind, Stored(former.layout, former.place)), kind
            )
            old.entry.discard()
            work.journal.record(work.journal.state.having(kind, replace(stored, former=None)))


def _check_room(table: Table, successor: Table) -> None:
    old, new = table.target, successor.target
    one, other = real_path(old.place.path or old.folder), real_path(new.folder)
    if new.layout.is_delta and new.layout.is_managed:
        raise LakestowError("A table cannot be rebuilt as a managed Delta table. Give it a location.")
    is_named = new.layout.is_delta or new.layout.database
    if is_named and successor.entry.found() and not (new.database == old.database and table.entry.is_listed()):
        raise LakestowError(
            f"The table {successor.entry.shown} exists already, so the rebuilt one cannot take its name."
        )
    if new.layout.is_managed:
        return
    is_bare = any(not each.layout.is_delta and not each.layout.database for each in (old, new))
    if is_bare if one == other else one.is_relative_to(other) or other.is_relative_to(one):
        raise LakestowError(f"The old and the new table cannot share {new.folder}. Give the new one another location.")
    if one != other:
        check_no_files(new.folder)


def _change(before: Layout, after: Layout) -> str:
    return f", with the new {setting}" if (setting := before.difference(after)) else ""
