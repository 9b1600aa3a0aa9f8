"""Checks on rows. They run inside the write that they guard, so a bad row stops it before it commits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lakestow import sql
from lakestow.errors import BadInputError

PROBLEM = "stow_problem"
IS_BAD_ROW = f"{PROBLEM}[0] <=> 'row'"
_SHOWN_LENGTH = 80


@dataclass(frozen=True)
class Problem:
    when: str  # SQL
    fault: str  # SQL
    remedy: str
    column: str = ""
    # Only a row's own fault can be set aside. A "batch" problem is seen in a row, but is not that row's alone.
    scope: Literal["row", "batch", "file"] = "row"


def first_problem(problems: Iterable[Problem]) -> str:
    """A row's gravest problem as an array of scope, column, fault and remedy; NULL for a good row."""
    cases = (
        (p.when, f"array('{p.scope}', {sql.literal(p.column)}, {p.fault}, {sql.literal(p.remedy)})")
        for p in sorted(problems, key=lambda problem: problem.scope != "file")
    )
    return sql.first_of(cases, otherwise="CAST(NULL AS array<string>)")


def guarded(value: str, file: str, row: str) -> str:
    """The value, or a failure that `reported` can read. Hex keeps users' text whole through the JVM."""
    place = f"array({file}, IF({PROBLEM}[0] = 'file', NULL, CAST({row} AS string)))"
    parts = f"transform(concat({place}, slice({PROBLEM}, 2, 3)), part -> coalesce(hex(part), ''))"
    return f"IF({PROBLEM} IS NULL, {value}, raise_error(concat('lakestow<', array_join({parts}, ','), '>')))"


def for_driver(file: str, fault: str, remedy: str) -> ValueError:
    """The same failure, raised by Python in an executor."""
    return ValueError(f"lakestow<{','.join(part.encode().hex().upper() for part in (file, '', '', fault, remedy))}>")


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
