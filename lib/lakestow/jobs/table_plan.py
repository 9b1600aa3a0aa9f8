"""A table's part in a run, as plain data."""

from dataclasses import dataclass, field

from lakestow.config.models import Kind
from lakestow.jobs.snapshot_plan import Snapshot
from lakestow.landing.formats.rows import Piece
from lakestow.state.ledger import FileRecord, TableState


@dataclass(frozen=True)
class TablePlan:
    state: TableState  # what the work starts from
    loads: list[Piece] = field(default_factory=list)
    changes: list[Piece] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    follows_ddl: bool = False  # there are truncates or renames to apply
    replaces: bool = False  # whether the result takes the stored table's place in one step
    is_reload: bool = False
    may_be_first_load: bool = False  # what looks like a reload may be the rest of the load that is stored
    truncated_by: float | None = None  # a time by which the source was emptied, as the user has said
    applies: bool = True
    rebuilds: list[Kind] = field(default_factory=list)  # the tables to rewrite first, in the layout of the settings
    unfinished: bool = False  # the stored tables have work left that no file brings
    touched: dict[str, FileRecord] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return self.loads + self.changes + [piece for snapshot in self.snapshots for piece in snapshot.pieces]

    @property
    def needs_spark(self) -> bool:
        return bool(self.pieces or self.follows_ddl or self.replaces or self.rebuilds or self.unfinished)
