"""Matches the columns of a batch's files with the table's, by name, and settles types and keys."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from lakestow.changes.record import Schema
from lakestow.config import types
from lakestow.config.models import RESERVED_PREFIX
from lakestow.errors import BadInputError, LakestowError
from lakestow.landing.encodings import natural_type
from lakestow.landing.formats.rows import Field, Piece
from lakestow.landing.source import LandingTable


@dataclass(frozen=True)
class Columns:
    """What is known of a table's columns."""

    schema: Schema
    hidden: list[str]  # in lower case: in the files, and kept out of the table


def visible(fields: list[Field], table: LandingTable) -> list[Field]:
    """The fields that may be stored, with what the settings say of their types and encodings."""
    declared = {name.lower(): kind for name, kind in table.settings.columns.items()}
    encodings = {name.lower(): encoding for name, encoding in table.settings.encodings.items()}
    kept = []
    for field in fields:
        name = field.name.lower()
        if name in table.sensitive:
            continue
        if encoding := encodings.get(name):
            field = replace(field, encoding=encoding, declared=natural_type(encoding))
        kept.append(replace(field, declared=declared.get(name, field.declared)))
    return kept


def settle(known: Columns, shapes: list[tuple[list[Piece], list[Field]]], table: LandingTable) -> Columns:
    """The table's columns once it has taken files of these shapes."""
    hidden = {field.name.lower() for _, fields in shapes for field in fields} & table.sensitive | set(known.hidden)
    present = {field.name.lower() for _, fields in shapes for field in fields} | hidden
    present |= {name.lower() for name in known.schema.columns}
    for name in sorted(table.sensitive - present):
        raise LakestowError(
            f"sensitive_columns names {name}, which this table's files do not have{_hint(name, present)} "
            "Nothing was applied, since a typo would leak the column."
        )

    columns: dict[str, str | None] = dict(known.schema.columns)
    for pieces, fields in shapes:
        _take(columns, visible(fields, table), pieces[0], table)
    schema = Schema({name: kind or "string" for name, kind in columns.items()}, [])
    keys = _keys(known.schema, schema, shapes, table)
    for setting in ("columns", "encodings", "order_by"):
        for name in getattr(table.settings, setting):
            if name.lower() not in present and _hint(name, present) != ".":
                raise LakestowError(
                    f"{table.setting(setting)} names {name}, which the files do not have{_hint(name, present)}"
                )
    return Columns(replace(schema, keys=keys), sorted(hidden))


def spelling(schema: Schema, name: str) -> str | None:
    """A column's name as the table spells it."""
    return next((column for column in schema.columns if column.lower() == name.lower()), None)


def _take(columns: dict[str, str | None], fields: list[Field], piece: Piece, table: LandingTable) -> None:
    spellings = {name.lower(): name for name in columns}
    for field in fields:
        if field.name.lower().startswith(RESERVED_PREFIX):
            fault = f"names that begin with {RESERVED_PREFIX} are kept for lakestow's own columns"
            raise BadInputError(piece.file.name, fault, f"Rename it under {table.setting('rename')}", column=field.name)
        name = spellings.get(field.name.lower(), field.name)
        held = columns.get(name)
        wider = types.widen(held, field.declared) if held and field.declared else held or field.declared
        if held and not wider:
            ours = Schema({name: kind or "string" for name, kind in columns.items()}, [])
            theirs = Schema({each.name: each.declared or "string" for each in fields}, [])
            fault = f"{held} cannot become {field.declared} without loss. The table has {ours}; the file has {theirs}"
            remedy = f"Name a type that holds both under {table.setting('columns')}"
            raise BadInputError(piece.file.name, fault, remedy, column=name)
        columns[name] = wider


def _keys(
    known: Schema, schema: Schema, shapes: list[tuple[list[Piece], list[Field]]], table: LandingTable
) -> list[str]:
    keys = table.settings.keys
    if keys is None:
        keys = known.keys
        for pieces, fields in shapes:
            own = {field.name.lower() for field in fields}
            for piece in pieces:
                said = [key for key in piece.description.keys if key.lower() in own]
                if said and (keys or known.columns) and {k.lower() for k in said} != {k.lower() for k in keys}:
                    fault = f"its keys are ({', '.join(said)}), but the table's are ({', '.join(keys)})"
                    raise BadInputError(piece.file.name, fault, f"Name the right ones under {table.setting('keys')}")
                keys = keys or said
    for key in keys:
        if key.lower() in table.sensitive:
            raise LakestowError(f"{key} is both a key and a sensitive column. A key must be stored; choose other keys.")
        for pieces, fields in shapes:
            names = {field.name.lower() for field in fields}
            if fields and key.lower() not in names:
                remedy = (
                    f"Correct {table.setting('keys')}{_hint(key, names)} "
                    "If the file's first row is a title or data, not its header, remove the title or set column_names"
                )
                raise BadInputError(pieces[0].file.name, f"the file has no key column {key}", remedy)
    return list(dict.fromkeys(spelling(schema, key) or key for key in keys))


def _hint(name: str, names: set[str]) -> str:
    close = get_close_matches(name.lower(), names, n=1, cutoff=0.75)
    return f"; did you mean {close[0]}?" if close else "."
