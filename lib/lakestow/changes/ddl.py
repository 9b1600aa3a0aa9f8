"""A statement that changed a source table as a whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DdlEvent:
    sequence: str
    owner: str  # in lower case, as the table's names are
    table: str
    kind: str
    time: float | None
    new_name: str = ""
    column_renames: tuple[tuple[str, str], ...] = ()
