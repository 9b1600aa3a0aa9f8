"""The ledger: for one table, which files are stored, and which batch is under way."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field

from lakestow.changes.order import SourceOrder
from lakestow.changes.record import Schema
from lakestow.changes.resolve import Horizon
from lakestow.changes.timeline import Epoch
from lakestow.config.layout import Layout, Place
from lakestow.config.models import SUFFIXES, Kind
from lakestow.documents import Document, read_document
from lakestow.errors import LakestowError
from lakestow.files import files_at
from lakestow.state.runs import Gaps


@dataclass(frozen=True, slots=True)
class FileRecord:
    size: int  # size and time show that a file may have changed
    modified: float
    end: int  # how many of its bytes are stored
    fingerprint: str  # of those bytes: shows whether it did change
    version: int
    written: float  # when the stored content was written; a copy does not move it
    is_load: bool
    in_force: bool = True  # False once a reload has replaced it
    open_line: bool = False  # the last stored line had no line end
    twin: bool = False
    overread: bool = False  # it grew as it was read, so a line past `end` may be stored
    landed: float | None = None  # its modification time when it was first seen, if that was another
    in_repeated_hour: bool = False  # it was named after the clocks had gone back
    events: int | None = None  # how many a sink wrote to it
    corrected: bool = False  # it no longer holds some of the changes that were stored from it
    expired: bool = False  # it is gone, and the user has said that its rows stay

    @property
    def first_modified(self) -> float:
        return self.modified if self.landed is None else self.landed


@dataclass(frozen=True)
class Action:
    """A table action that is under way. It ends with the write that follows it."""

    steps: list[Literal["drop", "create", "truncate"]]  # those that are left
    asked: str = ""  # the settings that they came from; under others they are worked out anew
    begun: bool = False  # the first of them may have run
    acted: bool = False  # an earlier one has
    made: bool = False  # and made the table
    failed: bool = False  # and failed, which the settings allow
    reload: bool = False  # these two are the options that the next run must go on with
    reload_from: float | None = None
    place: Place | None = None  # where it has left the table


@dataclass(frozen=True)
class Former:
    """A table that has been rebuilt elsewhere, and is still to be removed."""

    layout: Layout
    place: Place


@dataclass(frozen=True)
class Reflects:
    """How much of the log a history or change table has. Times are in microseconds."""

    generation: int = -1
    epoch: int = 0
    applied: int = 0
    highest: str = ""
    latest: int = 0
    unsure: bool = False  # it may have more
    seeded: int = 0  # it started from the live rows, when this batch was the last
    begins: int = 0  # and is whole from this time
    keys: list[str] = field(default_factory=list)  # these three are the settings that its rows were made under
    rename: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    ignored_after: int = 0  # the batch after which that many columns have been ignored
    frozen_before: int | None = None  # the log no longer tells of versions that ended before this


@dataclass(frozen=True)
class Stored:
    """One of the tables that `keep` names."""

    layout: Layout  # that it was made in
    place: Place = Place()
    written: int = 0  # the last batch that was appended to it, or replaced it
    version: int = 0  # when a run last finished with it
    former: Former | None = None
    reflects: Reflects = field(default_factory=Reflects)


@dataclass(frozen=True)
class Waiting:
    """Logged changes whose apply is deferred."""

    since: float
    arrived: float = 0  # when the last of their files did
    bytes: int = 0
    rows: int = 0
    earliest: int | None = None  # commit time, in microseconds
    urgent: bool = False  # something among them cannot wait
    seen: int = 0  # the last batch that the live view shows
    resolved: int = 0  # up to this batch it shows resolved outcomes, and after it the log itself
    highest: str = ""

    def came_in_order(self, applied: int, logged: int) -> bool:
        """Whether each batch was looked at, and none needed resolving."""
        return (self.resolved, self.seen) == (applied, logged)


@dataclass(frozen=True)
class Trimmed:
    """How far the log has been trimmed."""

    batch: int = 0
    highest: str = ""  # the highest sequence that may be gone
    written: float = 0  # and the latest time


@dataclass(frozen=True)
class Tidied:
    writes: int = 0  # since the last compaction
    cleaned: float = 0  # when the last clean-up began


@dataclass(frozen=True)
class TableState:
    source: str = ""
    recipe: dict[str, Any] = field(default_factory=dict)  # the settings that gave the rows their values
    schema: Schema = field(default_factory=lambda: Schema({}, []))
    hidden: list[str] = field(default_factory=list)  # columns that the files have and the table does not
    secrets: int = 0  # the most sensitive columns that one file has had
    sequenced: bool | None = None  # whether the source numbers its changes
    files: dict[str, FileRecord] = field(default_factory=dict)
    generation: int = 0  # of the change log
    logged: int = 0  # the last batch in the log
    applied: int = 0  # the last logged batch that the table reflects
    keep: list[Kind] = field(default_factory=lambda: ["current"])
    outputs: dict[Kind, Stored] = field(default_factory=dict)  # those that have been made
    action: Action | None = None
    waiting: Waiting | None = None
    epochs: list[Epoch] = field(default_factory=lambda: [Epoch()])  # those that the log covers
    trimmed: Trimmed = field(default_factory=Trimmed)
    tidied: Tidied = field(default_factory=Tidied)
    views: dict[str, str] = field(default_factory=dict)  # a digest of each that is in the catalog
    renames: int = 0  # how many of the source's column renames it has followed
    truncates: list[str] = field(default_factory=list)  # the sequences of those that came from the DDL history
    snapshot: str = ""  # the order of the last snapshot
    quarantined: int = 0
    quarantined_loads: bool = False  # whether the present load had bad rows
    horizon: Horizon = field(default_factory=Horizon)
    order: SourceOrder = field(default_factory=SourceOrder)
    applies_old_changes: bool = False  # the user has said that changes from long before the load go on top of it
    gaps: Gaps = field(default_factory=Gaps)

    @property
    def stored(self) -> bool:
        return bool(self.outputs or self.applied)

    @property
    def logs_loads(self) -> bool:
        """Several tables can follow one commit only if it is the log's."""
        return self.keep != ["current"]

    @property
    def live_kind(self) -> Kind | None:
        """The stored table that gives the live rows most cheaply."""
        return next((kind for kind in SUFFIXES if kind in self.outputs), None)

    @property
    def floor(self) -> str:
        """The lifted position at which the last truncate or reload removed every row."""
        return self.epochs[-1].prefix + self.horizon.truncated_at

    @property
    def behind(self) -> list[Kind]:
        """The history and change tables that lack some of what is applied."""
        now = (self.generation, self.epochs[-1].number, self.applied)
        kinds: list[Kind] = []
        for kind in self.keep:
            has = self.outputs[kind].reflects if kind in self.outputs else Reflects()
            if kind != "current" and self.stored and (has.generation, has.epoch, has.applied) != now:
                kinds.append(kind)
        return kinds

    def having(self, kind: Kind, stored: Stored) -> "TableState":
        return replace(self, outputs=self.outputs | {kind: stored})


@dataclass(frozen=True)
class OpenBatch:
    number: int
    target: Literal["log"] | Kind
    after: TableState  # what holds if the write committed


@dataclass(frozen=True)
class Shape:
    since: float
    schema: Schema


@dataclass(frozen=True)
class LastCommit:
    """Of a Delta table, as a run left it."""

    version: int
    fingerprint: str


class Ledger(Document):
    shapes: list[Shape] = Field(default_factory=list)  # every schema that the table has had
    state: TableState = TableState()
    open: OpenBatch | None = None
    last_number: int = 0
    erased: int = 0  # the version of the list of erased keys that was last purged
    left: dict[str, LastCommit] = Field(default_factory=dict)  # by each Delta table's path or name
    computed_from: dict[str, list[str]] = Field(default_factory=dict)  # under all the settings that there have been
    writing: bool = False  # commits after those may be lakestow's own: a run is under way, or was killed

    def next_number(self) -> int:
        """Numbers follow the clock. Delta skips a write whose number it has seen, without a word, and a
        ledger that was reset or restored would otherwise count the same numbers again."""
        self.last_number = max(self.last_number + 1, time.time_ns() // 1_000_000)
        return self.last_number


@dataclass(frozen=True)
class _Source:
    source: str


class _LedgerHead(Document):
    state: _Source


def ledger_path(state_path: str, table: str) -> str:
    return f"{state_path}/ledger/{table}.json"


def read_ledger(state_path: str, table: str) -> Ledger | None:
    remedy = "Run store --reload to start this table again from its landing files"
    return read_document(Ledger, ledger_path(state_path, table), remedy)


def stored_sources(state_path: str) -> dict[str, str]:
    """The source table of each table that has a ledger."""
    names = (name for name in files_at(state_path).children(f"{state_path}/ledger") if name.endswith(".json"))
    sources = {name.removesuffix(".json"): name.removesuffix(".json") for name in names}
    for table in sources:
        with suppress(LakestowError):  # that is the table's own failure
            ledger = read_document(_LedgerHead, ledger_path(state_path, table))
            sources[table] = (ledger and ledger.state.source) or table
    return sources
