"""Qlik Replicate: a folder of load files for each table, and beside it a folder of change files."""

import re
from collections import defaultdict

from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import BadInputError
from lakestow.files import FileInfo
from lakestow.landing.formats.rows import Declared, Description, Rows
from lakestow.landing.producers.base import (
    IN_NO_FOLDER,
    WORDS,
    Events,
    Producer,
    change_sequence,
    listed_layouts,
    operation,
)
from lakestow.landing.producers.ddl import DDL_TABLE
from lakestow.landing.producers.dfm import read_dfm
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, data_files, name_time, stamp_order

_WORDS = WORDS | {"B": "B", "BEFOREIMAGE": "B"}
_HEADERS = (
    "change_seq",
    "change_oper",
    "change_mask",
    "stream_position",
    "operation",
    "transaction_id",
    "timestamp",
)
_USUAL_HEADERS = ("change_seq", "change_oper", "timestamp")


class Replicate(Producer):
    def discover(self, landing: TableLanding) -> list[SourceTable]:
        folders: dict[str, dict[str, FileInfo]] = defaultdict(dict)
        for name, info in data_files(landing.path):
            if folder := re.match(r"(?:[^/]+\.db/)?[^/]+(?=/)", name):  # a Hive database's folder may hold them
                folders[folder[0]][name] = info
        tables = _tables(folders, landing)
        return [
            table for table in tables if table.name.lower() == DDL_TABLE or not table.name.lower().startswith("attrep_")
        ]

    def table_at(self, landing: TableLanding) -> SourceTable:
        base = landing.path.rpartition("/")[2]
        folders = {
            base + suffix: {f"{base}{suffix}/{name}": info for name, info in data_files(landing.path + suffix)}
            for suffix in ("", landing.change_suffix)
        }
        return _tables(folders, landing)[0]

    def why_passed_over(self, name: str) -> str:
        if "/" not in name:
            return IN_NO_FOLDER
        if re.search(r"(^|[./])attrep_", name, re.I):
            return "it is in one of Replicate's control tables, attrep_*"
        return "it is a .dfm that describes no file to be stored"

    def describe(self, file: LandingFile, settings: TableSettings) -> Description:
        if file.twin:
            name = file.name.rpartition("/")[0] + "/" + file.twin.path.rpartition("/")[2]
            return read_dfm(file.twin.path, name, settings.landing.text)
        prefix = settings.landing.header_prefix
        layouts = []
        for listed in listed_layouts(settings):
            own = [column for column in listed if not column.name.lower().startswith(prefix.lower())]
            if not _in_change_folder(file, settings.landing):
                layouts.append(own)
            elif own != listed:
                layouts.append(listed)
            else:
                layouts += [[Declared(prefix + name) for name in names] + own for names in (_USUAL_HEADERS, _HEADERS)]
        return Description(settings.landing.text, lambda _: layouts)

    def events(self, rows: Rows, table: LandingTable) -> Events:
        landing = table.settings.landing
        prefix, file = landing.header_prefix, rows.pieces[0].file
        headers = {(prefix + name).lower() for name in (*_HEADERS, "partition_name", "user")}
        own = [column for column in rows.fields if column.name.lower() not in headers]
        if not _in_change_folder(file, landing):
            return Events(rows.frame, own, "'L'" if file.is_load else "'I'")

        op_column = rows.find(prefix + "change_oper") or rows.find(prefix + "operation")
        if not op_column:
            remedy = "Set landing.header_prefix, or switch that header column on in the Replicate task"
            raise BadInputError(file.name, f"the file has no column {prefix}change_oper", remedy)
        op, unknown = operation(op_column, _WORDS, table)
        problems, sequence = [unknown], None
        if sequence_column := rows.find(prefix + "change_seq"):
            sequence, invalid = change_sequence(sequence_column, table)
            problems.append(invalid)
        return Events(rows.frame, own, op, problems, sequence, rows.find(prefix + "timestamp"), before_images=True)


def _in_change_folder(file: LandingFile, landing: TableLanding) -> bool:
    return f"{landing.change_suffix}/".lower() in file.name.lower()


def _tables(folders: dict[str, dict[str, FileInfo]], landing: TableLanding) -> list[SourceTable]:
    suffix = landing.change_suffix.lower()
    with_changes = {
        folder.lower().removesuffix(suffix)
        for folder, files in folders.items()
        if files and folder.lower().endswith(suffix)
    }
    tables: dict[str, SourceTable] = {}
    for folder, files in sorted(folders.items()):
        is_changes = folder.lower().endswith(suffix)
        base = folder[: -len(suffix)] if is_changes else folder
        schema, name = re.fullmatch(r"(?:([^./]+)\.(?:db/)?)?(.*)", base, re.S).groups("")  # type: ignore[union-attr]
        table = tables.setdefault(base.lower(), SourceTable(schema, name))
        twins = {_stem(name): info for name, info in files.items() if name.lower().endswith(".dfm")}
        for name, info in files.items():
            if name.lower().endswith(".dfm"):
                continue
            below = name.removeprefix(folder + "/").split("/")[:-1]
            if (
                below
                and "=" not in below[0]
                and ("." in below[0] or any(each.lower().endswith(suffix) for each in below))
            ):
                table.holds_tables = f"{folder}/{below[0]}"
            # Beside its load files, a table's folder may get files of inserts, named by their time.
            is_load = not is_changes and name_time(name) is None
            if not is_changes and not is_load and base.lower() in with_changes:
                table.repeats.append(name)
            else:
                table.files.append(LandingFile(name, info, is_load, stamp_order(name), twins.get(_stem(name))))
    return list(tables.values())


def _stem(name: str) -> str:
    folder, _, base = name.rpartition("/")
    return f"{folder}/{base.partition('.')[0].lower()}"
