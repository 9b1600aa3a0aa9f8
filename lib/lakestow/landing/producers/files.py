"""Plain files from anywhere: a folder for each table, in which each file adds or updates rows."""

from lakestow.config.models import TableLanding, TableSettings
from lakestow.landing.formats.rows import Description, Rows
from lakestow.landing.producers.base import WORDS, Events, Producer, listed_layouts, operation, required, without
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, data_files, name_order

_WORDS = WORDS | {"C": "I", "R": "I", "CREATE": "I", "UPSERT": "U"}
_NOTES = (".md", ".yaml", ".yml", ".log")


class PlainFiles(Producer):
    def discover(self, landing: TableLanding) -> list[SourceTable]:
        tables: dict[str, SourceTable] = {}
        for file in _files(landing):
            folder, _, below = file.name.partition("/")
            # A file at the root is a table of its own.
            full_name = folder if below else folder.partition(".")[0]
            schema, _, name = full_name.rpartition(".")
            tables.setdefault(full_name, SourceTable(schema, name, root=folder + "/" if below else "")).files.append(
                file
            )
        return list(tables.values())

    def table_at(self, landing: TableLanding) -> SourceTable:
        return SourceTable("", landing.path.rpartition("/")[2], _files(landing))

    def describe(self, file: LandingFile, settings: TableSettings) -> Description:
        return Description(settings.landing.text, lambda _: listed_layouts(settings), expects_header=True)

    def events(self, rows: Rows, table: LandingTable) -> Events:
        op_column = required(rows, table.settings.op_column, table.setting("op_column"))
        changed_at = required(rows, table.settings.landing.timestamp_column, "landing.timestamp_column")
        if rows.pieces[0].file.is_load:
            return Events(rows.frame, rows.fields, "'L'")
        if not op_column:
            return Events(rows.frame, rows.fields, "'U'" if table.settings.keys else "'I'", changed_at=changed_at)
        op, unknown = operation(op_column, _WORDS, table)
        return Events(rows.frame, without(rows, [op_column]), op, [unknown], changed_at=changed_at)


def _files(landing: TableLanding) -> list[LandingFile]:
    return [
        LandingFile(name, info, is_load=False, order=name_order(name))
        for name, info in data_files(landing.path)
        if not name.lower().endswith(_NOTES)
    ]
