"""AWS DMS with an S3 target: a folder for each table, which holds both its loads and its changes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lakestow.config.models import TableLanding, TableSettings
from lakestow.files import FileInfo
from lakestow.landing.formats.rows import Declared, Description, Field, Rows
from lakestow.landing.problems import Problem
from lakestow.landing.producers.base import (
    IN_NO_FOLDER,
    WORDS,
    Events,
    Producer,
    change_sequence,
    listed_layouts,
    operation,
    required,
    without,
)
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, data_files, stamp_order

_OP = "Op"
_SEQUENCE = "AR_H_CHANGE_SEQ"
_LOAD = re.compile(r"(?:^|[/_])LOAD[0-9A-F]+[^/]*$", re.I)


class Dms(Producer):
    def discover(self, landing: TableLanding) -> list[SourceTable]:
        tables: dict[tuple[str, str], SourceTable] = {}
        for name, info in data_files(landing.path):
            folders = name.split("/")[:-1]
            if folders and not any(folder.lower().startswith("awsdms_") for folder in folders[:2]):
                key = (folders[0], folders[1]) if len(folders) > 1 else ("", folders[0])
                table = tables.setdefault(key, SourceTable(*key))
                table.files.append(file := _file(name, info))
                if not file.is_load and folders[2:] and not re.search(r"\d{2}", folders[2]):  # no date folder
                    table.holds_tables = "/".join(folders[:3])
        return list(tables.values())

    def table_at(self, landing: TableLanding) -> SourceTable:
        files = [_file(name, info) for name, info in data_files(landing.path)]
        return SourceTable("", landing.path.rpartition("/")[2], files)

    def why_passed_over(self, name: str) -> str:
        return "it is in one of DMS's control tables, awsdms_*" if "/" in name else IN_NO_FOLDER

    def describe(self, file: LandingFile, settings: TableSettings) -> Description:
        return Description(settings.landing.text, partial(_layouts, file, settings))

    def events(self, rows: Rows, table: LandingTable) -> Events:
        landing, file = table.settings.landing, rows.pieces[0].file
        first = rows.fields[0]
        op_column = next((column for column in rows.fields if column.name == _OP), None)
        if not op_column and first.name.lower() == _OP.lower() and not (file.is_load or landing.inserts_only):
            op_column = first
        sequence_column = rows.find(landing.sequence_column or _SEQUENCE)
        changed_at = rows.find(landing.timestamp_column)
        old = _old_values(rows, table)
        own = without(rows, [op_column, sequence_column, changed_at, *old])
        if file.is_load:  # a load row's timestamp is when it was copied, which says nothing of the source
            return Events(rows.frame, own, "'L'")

        required(rows, landing.timestamp_column, "landing.timestamp_column")
        required(rows, landing.sequence_column, "landing.sequence_column")
        op, problems, sequence = "'I'", [], None
        if op_column:
            op, unknown = operation(op_column, WORDS, table)
            problems.append(unknown)
        elif not landing.inserts_only:
            fault = "'the file has no Op column, but this looks like an update or a delete'"
            remedy = "Name the column Op, or set landing.inserts_only: true"
            problems.append(Problem(f"string({first.sql}) IN ('U', 'D')", fault, remedy, first.name, scope="batch"))
        if sequence_column:
            sequence, invalid = change_sequence(sequence_column, table)
            problems.append(invalid)
        renamed = [replace(column, name=column.name[len(landing.before_prefix) :]) for column in old]
        return Events(rows.frame, own, op, problems, sequence, changed_at, old_values=renamed)


def _file(name: str, info: FileInfo) -> LandingFile:
    return LandingFile(name, info, bool(_LOAD.search(name)), stamp_order(name))


def _old_values(rows: Rows, table: LandingTable) -> list[Field]:
    """A source column may itself be called bi_x, so in another case the prefix counts only where it matters."""
    settings, prefix = table.settings, table.settings.landing.before_prefix
    matter = table.sensitive | {key.lower() for key in settings.keys or []}
    return [
        column
        for column in rows.fields
        if column.name.lower().startswith(prefix.lower()) and rows.find(base := column.name[len(prefix) :])
        if base.lower() in matter or (column.name.startswith(prefix) and column.name not in settings.columns)
    ]


def _layouts(file: LandingFile, settings: TableSettings, first: Sequence[str]) -> list[list[Declared]]:
    """The columns that a headerless file may have: Op, the timestamp, then `column_names`."""
    landing, layouts = settings.landing, []
    starts_with_op = bool(first) and first[0].strip().upper() in (("I",) if file.is_load else WORDS)
    for listed in listed_layouts(settings):
        own = listed[1:] if listed[0].name.lower() == _OP.lower() else listed
        stamp = landing.timestamp_column
        if stamp and stamp.lower() not in {column.name.lower() for column in own}:
            own = [Declared(stamp), *own]
        with_op = [Declared(_OP), *own]
        if file.is_load:
            no_old = [column for column in own if not column.name.lower().startswith(landing.before_prefix.lower())]
            layouts += [own, no_old, *([with_op, [Declared(_OP), *no_old]] if starts_with_op else [])]
        elif landing.inserts_only:
            layouts.append(own)
        else:
            layouts += [with_op] if starts_with_op else [with_op, own]
    return layouts
