"""The errors that users see. Each says what happened, where, and what to do."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class LakestowError(Exception):
    """A run or a table cannot go on."""

    exit_status = 1
    result: Any = None  # the RunResult, if a run had begun


class SettingsError(LakestowError):
    """The command line or the project file is wrong."""

    exit_status = 2


class BadInputError(LakestowError):
    """A landing file cannot be applied exactly."""

    def __init__(self, file: str, fault: str, remedy: str, row: int | None = None, column: str = "") -> None:
        place = [file, f"row {row}" if row else "", f"column {column}" if column else ""]
        super().__init__(f"{', '.join(filter(None, place))}: {fault}. Nothing was applied. {remedy}.")


class HeldBackError(LakestowError):
    """A table waits for the user's decision."""


def cause_of(error: Exception) -> str:
    """The innermost message in a Java stack trace."""
    causes = re.findall(r"(?m)^(?:Caused by)?: [\w.$]+: (.+)", str(error))
    return str(causes[-1] if causes else str(error).strip().partition("\n")[0])[:400].rstrip(". ")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Ends a sentence about a name that was not found."""
    close = get_close_matches(name.lower(), list(known), n=1, cutoff=0.75)
    return f"; did you mean {close[0]}?" if close else "."
