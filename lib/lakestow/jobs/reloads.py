"""Notices that the producer has loaded a table again, and which files make up that load."""

from dataclasses import dataclass

from lakestow.jobs.pending import Pending, whole_piece
from lakestow.landing.formats.rows import Piece
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState


@dataclass(frozen=True)
class Reload:
    pieces: list[Piece]
    left_over: list[Piece]  # load files of an earlier load
    cut: float  # changes written from this time on are replayed over it

    @property
    def last_modified(self) -> float:
        return max(piece.file.info.modified for piece in self.pieces)


def find_reload(table: LandingTable, state: TableState, pending: Pending) -> Reload | None:
    """A reload shows as new content under the name of a stored load file."""
    rewritten = {
        piece.file.name: piece.written
        for piece in pending.pieces
        if (record := state.files.get(piece.file.name)) and record.is_load and record.in_force
        if piece.version > record.version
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
    return Reload(
        [piece for piece in loads if piece.file.name in members],
        [piece for piece in loads if piece.file.name not in members],
        begun - table.settings.reload_overlap,
    )


def reload_since(table: LandingTable, cut: float) -> Reload:
    loads = _load_pieces(table)
    return Reload([p for p in loads if p.written >= cut], [p for p in loads if p.written < cut], cut)


def _load_pieces(table: LandingTable) -> list[Piece]:
    return [
        whole_piece(table, file, version=0)
        for file in sorted(table.source.files, key=lambda f: f.order)
        if file.is_load
    ]
