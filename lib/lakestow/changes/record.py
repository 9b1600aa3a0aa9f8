"""The change record: what every producer hands on, and what the change log holds.

A position is text that compares as it stands: `<stage>[<log>]<order>[ <delivery>[ <row>]]`. The stage is 0 for
load rows and 1 for changes. The part before the first space is the *sequence*. Where the source numbers its
changes, the order is that number, and the *delivery* is file, file version and line. Otherwise those three are
the order. `order.py` adds the log, after a failover, and MySQL's row.
"""

from dataclasses import dataclass

OP = "stow_op"
POSITION = "stow_position"
CHANGED_AT = "stow_changed_at"  # commit time, where the source gives one
WRITTEN_AT = "stow_written_at"  # the time that is compared with a reload's cut
ABSENT = "stow_absent"  # the columns that a partial change leaves as they were
FILE = "stow_file"
TRIMMED = "stow_trimmed"  # how many of the row's times lost digits past the microsecond
BATCH = "stow_batch"
VALID_FROM = "stow_valid_from"
VALID_TO = "stow_valid_to"

RECORD_COLUMNS = {
    OP: "string",
    POSITION: "string",
    CHANGED_AT: "timestamp",
    WRITTEN_AT: "timestamp",
    ABSENT: "array<string>",
    FILE: "string",
    TRIMMED: "int",
}
STORED_COLUMNS = {POSITION: "string", CHANGED_AT: "timestamp"}

# Operations: L load row, I insert, U update, D delete, B before image of an update, T truncate.
LOAD_STAGE = "0"
CHANGE_STAGE = "1"
# This ends the delivery of the load row with which the source began a snapshot in its stream. On an update, it
# says that the source sent the row without saying that it existed before.
STARRED = "*"
LOG_MARK = "x"  # sorts after the digits of every source's positions
LOG_DIGITS = 16


def sequence_of(position: str = POSITION) -> str:
    return f"substring_index({position}, ' ', 1)"


def is_sequenced(position: str = POSITION) -> str:
    return f"contains({position}, ' ')"


def delivery_of(position: str = POSITION) -> str:
    """SQL: where in the landing files a change stands. It stays the same when the change moves to another log."""
    return f"IF({is_sequenced(position)}, split_part({position}, ' ', 2), {position})"


def without_log(position: str = POSITION) -> str:
    return f"regexp_replace({position}, '{LOG_MARK}[0-9]{{{LOG_DIGITS}}}', '')"


def source_position(position: str = POSITION) -> str:
    """SQL: the sequence as the source gave it, which every delivery of one change has."""
    sequence, row = without_log(sequence_of(position)), f"split_part({position}, ' ', 3)"
    return f"concat(left({sequence}, length({sequence}) - length({row})), {row})"


def load_prefix(load_number: int) -> str:
    """What the positions of one full load's rows begin with. Each attempt at a reload has a higher number."""
    return f"{LOAD_STAGE}{load_number:013d}"


LOAD_PREFIX_LENGTH = len(load_prefix(0))


@dataclass(frozen=True)
class Schema:
    """A table's own columns, in order and with their types, and its keys."""

    columns: dict[str, str]
    keys: list[str]

    def __str__(self) -> str:
        return "(" + ", ".join(f"{name} {type_name}" for name, type_name in self.columns.items()) + ")"
