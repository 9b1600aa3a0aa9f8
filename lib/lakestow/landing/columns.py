"""Matches the columns of a batch's files with the table's, by name, and settles types and keys."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from lakestow import limits
from lakestow.changes.record import Schema
from lakestow.config import types
from lakestow.config.models import RESERVED_PREFIX
from lakestow.errors import BadInputError, LakestowError, did_you_mean
from lakestow.landing.encodings import natural_type
from lakestow.landing.formats.rows import Field, Piece
from lakestow.landing.guards import Header, check_one_table, check_sensitive_exist, check_sensitive_kept_out
from lakestow.landing.source import LandingTable

_RELOAD = ", or run store --reload to take the new load as it is"


@dataclass(frozen=True)
class Columns:
    """What is known of a table's columns."""

    schema: Schema
    hidden: list[str]  # in lower case: in the files, and kept out of the table
    secrets: int = 0  # the most sensitive columns that one file has had


def visible(fields: list[Field], table: LandingTable) -> list[Field]:
    """The fields that are read, under their stored names and with what the settings say of them."""
    settings, present = table.settings, {field.name.lower() for field in fields}
    kept = []
    for field in fields:
        names = names_of(field.name, table, present)
        if {name.lower() for name in names} & (table.sensitive | _unread(table)):
            continue
        if encoding := _setting(settings.encodings, names):
            declared = field.declared if encoding == "plain" or field.scale is not None else natural_type(encoding)
            field = replace(field, encoding=encoding, declared=declared, inferred=False)
        if declared := _setting(settings.columns, names):
            field = replace(field, declared=declared, inferred=False)
            if field.encoding == "base64" and field.scale is None and "binary" not in declared:
                field = replace(field, scale=_scale(field, table))
        kept.append(replace(field, name=names[-1]))
    return kept


def names_of(name: str, table: LandingTable, present: Collection[str] = ()) -> list[str]:
    """Every name that a column has had or is given; the last is the stored one."""
    names = [name]
    for old, new in reversed(table.renames):
        if names[0].lower() == new.lower():
            names.insert(0, old)
    held = set(present)
    for old, new in table.renames:
        if new.lower() in held:  # the file is from after this rename, and any column of the old name is another
            continue
        if old.lower() in held:
            held ^= {old.lower(), new.lower()}
        if names[-1].lower() == old.lower():
            names.append(new)
    return [*names, *filter(None, [_setting(table.settings.rename, names)])]


def settle(known: Columns, shapes: list[tuple[list[Piece], list[Field]]], table: LandingTable) -> Columns:
    """The table's columns once it has taken files of these shapes."""
    in_files = {name.lower() for _, fields in shapes for f in fields for name in names_of(f.name, table)}
    hidden = in_files & table.sensitive | set(known.hidden)
    present = in_files | hidden | {name.lower() for name in known.schema.columns}
    if present:
        check_sensitive_exist(present, table)

    def header(pieces: list[Piece], fields: list[Field]) -> Header:
        return pieces[0].file, [[name.lower() for name in names_of(field.name, table)] for field in fields]

    kinds_of_row = [
        header(pieces, [f for f in fields if f.apart == apart]) for pieces, fields in shapes for apart in (False, True)
    ]
    secrets = check_sensitive_kept_out(kinds_of_row, known.schema, known.secrets, table)
    if len(present) > limits.COLUMNS:
        raise LakestowError(
            f"The table would have {len(present):,} columns, which is past lakestow's limit of {limits.COLUMNS:,}."
        )
    check_one_table([header(*shape) for shape in shapes], known.schema, table)

    columns: dict[str, str | None] = dict(known.schema.columns)
    for pieces, fields in shapes:
        _take(columns, visible(fields, table), pieces[0], table)
    schema = Schema({name: kind or "string" for name, kind in columns.items()}, [])
    keys = _keys(known.schema, schema, shapes, table) if columns else []
    # A setting may name a column that is still to come, so only a likely typo is refused, and only at the start.
    for setting in () if known.schema.columns else ("columns", "encodings", "rename", "drop"):
        named = {name.lower() for name in getattr(table.settings, setting)}
        for name in sorted(named - present):
            if (hint := did_you_mean(name, present - named)) != ".":
                raise LakestowError(f"{table.setting(setting)} names {name}, which the files do not have{hint}")
    return Columns(replace(schema, keys=keys), sorted(hidden), secrets)


def _setting(values: Mapping[str, str], names: list[str]) -> str | None:
    by_name = {name.lower(): value for name, value in values.items()}
    return next((by_name[name.lower()] for name in reversed(names) if name.lower() in by_name), None)


def _unread(table: LandingTable) -> set[str]:
    """The dropped columns that nothing else needs."""
    settings = table.settings
    needed = " ".join(
        [settings.where or "", *settings.computed.values(), *settings.order_by, *(settings.keys or [])]
    ).lower()
    return {name.lower() for name in settings.drop if not re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", needed)}


def _scale(field: Field, table: LandingTable) -> int:
    if digits := types.digits((field.declared or "").removeprefix("array<").removesuffix(">")):
        return digits[1]
    raise LakestowError(
        f"{field.name} is encoded as base64, but its scale is unknown. Nothing was applied. "
        f"Set {table.setting('columns')}.{field.name} to the source's decimal(p,s), or to binary."
    )


def spelling(schema: Schema, name: str) -> str | None:
    """A column's name as the table spells it."""
    return next((column for column in schema.columns if column.lower() == name.lower()), None)


def _take(columns: dict[str, str | None], fields: list[Field], piece: Piece, table: LandingTable) -> None:
    spellings = {name.lower(): name for name in columns}
    uses = Counter(field.name.lower() for field in fields)
    for field in fields:
        if field.name.lower().startswith(RESERVED_PREFIX):
            fault = f"names that begin with {RESERVED_PREFIX} are kept for lakestow's own columns"
            raise BadInputError(piece.file.name, fault, f"Rename it under {table.setting('rename')}", column=field.name)
        if uses[field.name.lower()] > 1:
            raise BadInputError(
                piece.file.name, "two columns get this name", f"Correct {table.setting('rename')}", column=field.name
            )
        name = spellings.get(field.name.lower(), field.name)
        held = columns.get(name)
        wider = types.widen(held, field.declared) if held and field.declared else held or field.declared
        if field.inferred and not wider and (held == "string" or (held, field.declared) == ("double", "bigint")):
            wider = held
        if field.overrules and not wider:
            wider = "string"
        if held and not wider:
            ours = Schema({name: kind or "string" for name, kind in columns.items()}, [])
            theirs = Schema({each.name: each.declared or "string" for each in fields}, [])
            fault = f"{held} cannot become {field.declared} without loss. The table has {ours}; the file has {theirs}"
            remedy = f"Name a type that holds both under {table.setting('columns')}" + _RELOAD * piece.file.is_load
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
                said = [names_of(key, table)[-1] for key in piece.description.keys if key.lower() in own]
                if said and (keys or known.columns) and {k.lower() for k in said} != {k.lower() for k in keys}:
                    fault = f"its keys are ({', '.join(said)}), but the table's are ({', '.join(keys)})"
                    remedy = f"Name the right ones under {table.setting('keys')}" + _RELOAD * piece.file.is_load
                    raise BadInputError(piece.file.name, fault, remedy)
                keys = keys or said
    keys = [names_of(key, table)[-1] for key in keys]
    kept_out = table.sensitive | {name.lower() for name in [*table.settings.drop, *table.settings.computed]}
    for key in keys:
        if kept_out & {name.lower() for name in names_of(key, table)}:
            raise LakestowError(
                f"{key} is a key, so it must be stored as it is: it cannot be sensitive, dropped or computed."
            )
        for pieces, fields in shapes:
            names = {field.name.lower() for field in visible(fields, table)}
            if fields and key.lower() not in names:
                remedy = (
                    f"Correct {table.setting('keys')}{did_you_mean(key, names)} "
                    "If the file's first row is a title or data, not its header, remove the title or set column_names"
                )
                raise BadInputError(pieces[0].file.name, f"the file has no key column {key}", remedy)
    return list(dict.fromkeys(spelling(schema, key) or key for key in keys))


def ignored_columns(table: LandingTable, schema: Schema) -> set[str]:
    """The stored columns that `history_ignore` names."""
    found = set()
    for name in table.settings.history_ignore:
        column = next(filter(None, (spelling(schema, each) for each in reversed(names_of(name, table)))), None)
        if column in schema.keys:
            raise LakestowError(f"{table.setting('history_ignore')}: {name} is a key. Nothing was applied.")
        found |= {column} if column else set()  # a default may name a column that only some tables have
    return found
