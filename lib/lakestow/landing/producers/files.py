"""Plain files from anywhere: a folder for each table, in which each file adds or updates rows."""

from dataclasses import replace
from urllib.parse import unquote

from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import BadInputError
from lakestow.landing.copies import COPY_NAME, MANIFEST, read_copy
from lakestow.landing.formats.rows import Description, Field, Rows
from lakestow.landing.producers.base import WORDS, Events, Producer, listed_layouts, operation, required, without
from lakestow.landing.source import LandingFile, LandingTable, SourceTable, is_data, landed_files, name_order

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
            if file.twin:
                schema, name = unquote(schema), unquote(name)
            table = tables.setdefault(full_name, SourceTable(schema, name, root=folder + "/" if below else ""))
            table.files.append(file)
            table.copied |= bool(file.twin)
        return list(tables.values())

    def table_at(self, landing: TableLanding) -> SourceTable:
        files = _files(landing)
        return SourceTable("", landing.path.rpartition("/")[2], files, copied=any(file.twin for file in files))

    def why_passed_over(self, name: str) -> str:
        if name.lower().endswith(_NOTES):
            return f"it is a note, with a name that ends in one of {', '.join(_NOTES)}"
        return "it is part of a copy that land has not finished"

    def describe(self, file: LandingFile, settings: TableSettings) -> Description:
        plain = Description(settings.landing.text, lambda _: listed_layouts(settings), expects_header=True)
        if not file.twin:
            return plain
        if not (copy := read_copy(file.twin.path)):
            raise BadInputError(file.name, "its copy was removed while it was read", "Run again")
        return replace(plain, keys=copy.keys, written=copy.started, withheld=copy.withheld, as_text=copy.as_text)

    def events(self, rows: Rows, table: LandingTable) -> Events:
        op_column = required(rows, table.settings.op_column, table.setting("op_column"))
        changed_at = required(rows, table.settings.landing.timestamp_column, "landing.timestamp_column")
        if rows.pieces[0].file.is_load:
            return Events(rows.frame, _as_copied(rows, table), "'L'")
        if not op_column:
            return Events(rows.frame, rows.fields, "'U'" if table.settings.keys else "'I'", changed_at=changed_at)
        op, unknown = operation(op_column, _WORDS, table)
        return Events(rows.frame, without(rows, [op_column]), op, [unknown], changed_at=changed_at)


def _as_copied(rows: Rows, table: LandingTable) -> list[Field]:
    """A sensitive column that `land` left out counts as being there, so that its absence is no alarm."""
    said = rows.pieces[0].description
    withheld = [Field(name, "CAST(NULL AS string)") for name in said.withheld if name.lower() in table.sensitive]
    return [replace(field, overrules=field.name in said.as_text) for field in rows.fields] + withheld


def _files(landing: TableLanding) -> list[LandingFile]:
    listed, files = dict(landed_files(landing.path)), []
    for name, info in listed.items():
        folder = name.rpartition("/")[0]
        is_copy = "Z-" in folder and COPY_NAME.fullmatch(folder.rpartition("/")[2])
        manifest = listed.get(f"{folder}/{MANIFEST}") if is_copy else None
        if is_data(name) and not name.lower().endswith(_NOTES) and (manifest or not is_copy):
            files.append(LandingFile(name, info, is_load=False, order=name_order(name), twin=manifest))
    return files
