"""Checks on rows. They run inside the write that they guard, so a bad row stops it before it commits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from lakestow import sql
from lakestow.errors import BadInputError

PROBLEM = "stow_problem"
_SHOWN_LENGTH = 80


@dataclass(frozen=True)
class Problem:
    when: str  # SQL
    fault: str  # SQL
    remedy: str
    column: str = ""
    of_file: bool = False  # the whole file is in doubt, not one row


def first_problem(problems: Iterable[Problem]) -> str:
    """A row's first problem as an array of column, fault and remedy; NULL for a good row."""
    cases = ((p.when, f"array({sql.literal(p.column)}, {p.fault}, {sql.literal(p.remedy)})") for p in problems)
    return sql.first_of(cases, otherwise="CAST(NULL AS array<string>)")


def guarded(value: str, problem: str, file: str, row: str) -> str:
    """The value, or a failure that `reported` can read. Hex keeps users' text whole through the JVM."""
    parts = f"transform(concat(array({file}, CAST({row} AS string)), {problem}), p -> coalesce(hex(p), ''))"
    return f"IF({problem} IS NULL, {value}, raise_error(concat('lakestow<', array_join({parts}, ','), '>')))"


def reported(error: Exception) -> BadInputError | None:
    match = re.search(r"lakestow<([0-9A-F]*(?:,[0-9A-F]*){4})>", str(error))
    if not match:
        return None
    file, row, column, fault, remedy = (bytes.fromhex(p).decode(errors="replace") for p in match[1].split(","))
    return BadInputError(file, fault, remedy, int(row or 0), column)


def shown(value: str, secret: bool) -> str:
    """A value for a message. In a table with sensitive columns, a shifted field could be one of them."""
    return (
        "'the value'"
        if secret
        else f"""concat('"', left(coalesce(CAST({value} AS string), ''), {_SHOWN_LENGTH}), '"')"""
    )
