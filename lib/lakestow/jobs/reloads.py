"""Notices that the producer has loaded a table again, and which files make up that load."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from lakestow.changes.resolve import Clocks
from lakestow.jobs.pending import Pending, record_of, whole_piece
from lakestow.landing.formats.rows import Piece
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState
from lakestow.state.runs import Gaps

_SLOW_LOAD = 200_000  # bytes a second


@dataclass(frozen=True)
class Reload:
    pieces: list[Piece]
    left_over: list[Piece]  # load files of an earlier load
    cut: float  # changes written from this time on are replayed over it
    clocks: Clocks = field(default_factory=Clocks)

    @property
    def is_dated_by_producer(self) -> bool:
        """Whether its time is from a .dfm, and so from the clock that dates the changes too."""
        return any(piece.description.written for piece in self.pieces)

    @property
    def lacks_start(self) -> str | None:
        """The first load file, if it is left out. A producer begins with that one, so a file was more likely edited."""
        first = min(self.pieces + self.left_over, key=lambda piece: piece.file.order, default=None)
        return first.file.name if first and first in self.left_over else None

    @property
    def note(self) -> str:
        left = f", without {len(self.left_over)} older ones" if self.left_over else ""
        files = "1 load file" if len(self.pieces) == 1 else f"{len(self.pieces):,} load files"
        return f"A reload: {files}{left}, and the changes since {spelled_time(self.cut)}."

    @property
    def last_modified(self) -> float:
        return max(piece.file.info.modified for piece in self.pieces)


def spelled_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def find_reload(table: LandingTable, state: TableState, pending: Pending) -> Reload | None:
    """A reload shows as new content under the name of a stored load file."""
    # A task that now compresses, or writes another format, writes the same names with other extensions.
    present = {file.name for file in table.source.files}
    in_force = {name: record for name, record in state.files.items() if record.is_load and record.in_force}
    replaced = {_stem(name) for name in in_force.keys() - present}
    rewritten = {
        piece.file.name: piece.written
        for piece in pending.pieces
        if piece.file.is_load
        if (
            piece.version > record.version
            if (record := in_force.get(piece.file.name))
            else _stem(piece.file.name) in replaced
        )
    }
    if not rewritten:
        return None

    loads = _load_pieces(table)
    stored_at = {name: record.written for name, record in state.files.items()}
    fresh = {p.file.name: p.written for p in loads if p.written != stored_at.get(p.file.name)} | rewritten
    # Its first files may hold what they held before. They belong to it if no pause parts them from the rest.
    begun, pause = min(rewritten.values()), max(table.settings.load_settle, table.settings.reload_overlap)
    for written in sorted(fresh.values(), reverse=True):
        if begun - pause <= written < begun:
            begun = written
    members = {p.file.name for p in loads if p.written > begun or fresh.get(p.file.name) == begun}
    reload = Reload(
        [piece for piece in loads if piece.file.name in members],
        [piece for piece in loads if piece.file.name not in members],
        begun - table.settings.reload_overlap,
    )
    if reload.is_dated_by_producer or not state.schema.keys:
        return reload
    # A modification time is when a file was finished. With keys, a change that is replayed needlessly does no harm.
    first = min(reload.pieces, key=lambda piece: piece.written)
    return replace(reload, cut=reload.cut - first.file.info.size // _SLOW_LOAD)


def reload_since(table: LandingTable, cut: float) -> Reload:
    loads = _load_pieces(table)
    return Reload([p for p in loads if p.written >= cut], [p for p in loads if p.written < cut], cut)


def reload_of_all(table: LandingTable, begun: float) -> Reload:
    """Takes a first load as a reload, so that it replaces the changes from before it."""
    return Reload(_load_pieces(table), [], begun - table.settings.reload_overlap)


def stored_load_again(table: LandingTable, state: TableState) -> Reload | None:
    """The load that is stored, as a reload with the state's cut. None if some of its files are gone."""
    stored = {name for name, record in state.files.items() if record.is_load and record.in_force}
    pieces = [piece for piece in _load_pieces(table) if piece.file.name in stored]
    if state.horizon.cut is None or len(pieces) < len(stored):
        return None
    return Reload(pieces, [], state.horizon.cut, state.horizon.clocks)


def _load_pieces(table: LandingTable) -> list[Piece]:
    return [
        whole_piece(table, file, version=0)
        for file in sorted(table.source.files, key=lambda f: f.order)
        if file.is_load
    ]


def after_reload(reload: Reload, state: TableState) -> TableState:
    """The state in which a reload has replaced the earlier load, and the changes from before its cut."""
    horizon = replace(state.horizon, cut=reload.cut, clocks=reload.clocks, truncated_at="")
    files = {
        name: replace(record, in_force=not record.is_load and record.modified >= reload.cut)
        for name, record in (state.files | {p.file.name: record_of(p) for p in reload.left_over}).items()
    }
    return replace(state, files=files, horizon=horizon, quarantined_loads=False, gaps=Gaps())


def rejoined(table: LandingTable, state: TableState, pending: Pending) -> list[Piece]:
    """Load files that a slow reload wrote again, unchanged, after the rest of it was published."""
    again = [
        f for f in table.source.files if f.is_load and f.name in pending.touched and not state.files[f.name].in_force
    ]
    pieces = (whole_piece(table, file, state.files[file.name].version) for file in again)
    # A copy of the whole landing zone touches the load's own files too, and brings nothing back.
    if any(record.is_load and record.in_force for record in pending.touched.values()):
        return []
    return [piece for piece in pieces if piece.written >= (state.horizon.cut or 0)]


def _stem(name: str) -> str:
    return re.sub(r"(LOAD\w+)\.[^/]*$", r"\1", name)
