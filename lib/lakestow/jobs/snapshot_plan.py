"""Which of a table's snapshots are complete and not yet stored."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

from lakestow.errors import BadInputError
from lakestow.files import files_at
from lakestow.jobs.pending import Pending, find_pending, is_settled, record_of, whole_piece
from lakestow.landing.copies import is_full, read_copy
from lakestow.landing.formats.rows import Piece
from lakestow.landing.source import LandingFile, LandingTable, name_order
from lakestow.state.ledger import TableState

_HOUR = 3600
_COMPLETE = "_SUCCESS"


@dataclass(frozen=True)
class Snapshot:
    name: str
    order: str
    pieces: list[Piece]

    @property
    def is_full(self) -> bool:
        return is_full(self.name)


def due_snapshots(table: LandingTable, state: TableState) -> tuple[list[Snapshot], Pending]:
    """Each sub-folder of the table's folder is a snapshot, and so is each file that lies directly in it."""
    files = [replace(file, is_load=True) for file in table.source.files]
    pending = find_pending(replace(table, source=replace(table.source, files=files)), state.files)
    changed = {piece.file.name: piece for piece in pending.pieces}
    groups: dict[str, list[LandingFile]] = defaultdict(list)
    for file in files:
        groups[file.name.removeprefix(table.source.root).partition("/")[0]].append(file)

    due: list[Snapshot] = []
    names = sorted(groups, key=name_order)
    for name in names:
        members, order = groups[name], name_order(name)
        new = [changed[file.name] for file in members if file.name in changed]
        if not new:
            continue
        if order < state.snapshot:
            pending.notes.append(f"The snapshot {name} is older than the one that is stored, and is passed over.")
            pending.touched |= {piece.file.name: replace(record_of(piece), in_force=False) for piece in new}
        # The first is stored as it arrives, as a first load is: it can remove nothing.
        elif (
            _is_whole_copy(members)
            or name != names[-1]
            or not (state.stored or due)
            or _is_complete(table, name, members)
        ):
            pieces = [
                changed[f.name] if f.name in changed and changed[f.name].whole else whole_piece(table, f, 0)
                for f in members
            ]
            due.append(Snapshot(name, order, pieces))
        else:
            pending.notes.append(f"The snapshot {name} waits for its {_COMPLETE} file, or for load_settle to pass.")
    for earlier, later in pairwise(due):
        if min(p.file.info.modified for p in earlier.pieces) > max(p.file.info.modified for p in later.pieces) + _HOUR:
            pending.notes.append(
                f"Snapshots go by name, so {later.name} follows {earlier.name}, though its files are older."
            )
    return due, pending


def _is_complete(table: LandingTable, name: str, members: list[LandingFile]) -> bool:
    first = members[0]
    folder = first.info.path.removesuffix(first.name.removeprefix(table.source.root)) + name
    return files_at(folder).exists(f"{folder}/{_COMPLETE}") or is_settled(max(f.info.modified for f in members), table)


def _is_whole_copy(members: list[LandingFile]) -> bool:
    """A copy that lacks a file would delete that file's rows."""
    if not members[0].twin or not (copy := read_copy(members[0].twin.path)):
        return False
    present = {file.name.rpartition("/")[2]: file.info.size for file in members}
    if present != copy.files:
        remedy = "Restore them, or delete the folder and run land --full"
        raise BadInputError(members[0].name.rpartition("/")[0], "its files are not those that land wrote", remedy)
    return True
