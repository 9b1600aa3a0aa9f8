"""Checks on the names of files and of their columns, for mistakes that would otherwise store the wrong thing."""

import re

from lakestow.changes.record import Schema
from lakestow.errors import BadInputError, LakestowError, did_you_mean
from lakestow.landing.source import LandingFile, LandingTable

# A file, and for each of its columns every name that the column goes by, in lower case.
Header = tuple[LandingFile, list[list[str]]]

_YEAR_LAST = re.compile(r"(?<!\d)(?<!\d[-._/])\d\d?([-._/])\d\d?\1(19|20)\d\d(?!\d)")


def check_sensitive_exist(present: set[str], table: LandingTable) -> None:
    for name in sorted(table.sensitive - present):
        raise LakestowError(
            f"sensitive_columns names {name}, which this table's files do not have{did_you_mean(name, present)} "
            "Nothing was applied, since a typo would leak the column."
        )


def check_sensitive_kept_out(headers: list[Header], known: Schema, secrets: int, table: LandingTable) -> int:
    """In a file that lacks a sensitive column, an unknown one may be the same under another name.

    `secrets` is the most sensitive columns that one file has had, which is returned up to date.
    """
    settings = table.settings
    safe = {name.lower() for name in [*known.columns, *settings.columns, *settings.drop]} | table.sensitive
    # A file vouches for its other columns if it has as many sensitive ones as any file has had.
    counts = [sum(bool(table.sensitive.intersection(names)) for names in columns) for _, columns in headers]
    most = max([*counts, secrets])
    safe = safe.union(*(_all(columns) for (_, columns), count in zip(headers, counts, strict=True) if count == most))
    for file, columns in headers:
        lacking = table.sensitive - _all(columns)
        for names in columns:
            if lacking and not safe.intersection(names):  # its name is not shown: it may be a row's value
                fault = f"a column is new and {min(lacking)} is missing, so it may be that one under another name"
                remedy = f"Add it to sensitive_columns, or give it a type under {table.setting('columns')} to store it"
                raise BadInputError(file.name, fault, remedy)
    return most


def check_one_table(headers: list[Header], known: Schema, table: LandingTable) -> None:
    seen = {name.lower() for name in known.columns}
    loads: dict[frozenset[str], str] = {}
    for file, columns in headers:
        names = _all(columns)
        if seen and names and not seen & names:
            remedy = "Give it a header, or move it away. To take new names, map them with rename"
            raise BadInputError(file.name, "it has none of the table's columns, so its first row may be data", remedy)
        seen |= names
        if file.is_load and not table.settings.snapshots:
            folder = file.name.rpartition("/")[0]
            if other := next((f for held, f in loads.items() if f != folder and held != names), None):
                remedy = "If these are two tables, set landing.path to a folder further down"
                raise BadInputError(file.name, f"its columns differ from those of the load in {other}", remedy)
            loads[frozenset(names)] = folder


def _all(columns: list[list[str]]) -> set[str]:
    return {name for names in columns for name in names}


def check_names_sort(table: LandingTable) -> None:
    """Where plain files' names say which row is newer, a date with its year last would say it wrongly."""
    settings = table.settings
    if settings.landing.producer != "files" or not (settings.snapshots or (settings.keys and not settings.order_by)):
        return
    if name := unsortable_name(table):
        remedy = (
            "Put the year first, as in 2026-12-31" + (not settings.snapshots) * f", or set {table.setting('order_by')}"
        )
        raise BadInputError(name, "files go by name, and this date does not sort by time", remedy)


def unsortable_name(table: LandingTable) -> str | None:
    dated = {found[0]: file.name for file in table.source.files if (found := _YEAR_LAST.search(file.name))}
    return dated[max(dated)] if len(dated) > 1 else None
