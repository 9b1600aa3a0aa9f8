"""Decides which change files a load replaces. Their times and the load's may come from different clocks."""

from dataclasses import replace

from lakestow.changes.resolve import Clocks
from lakestow.errors import HeldBackError
from lakestow.jobs.arrivals import change_times
from lakestow.jobs.options import Reply
from lakestow.jobs.pending import Pending
from lakestow.jobs.questions import question
from lakestow.jobs.reloads import Reload, spelled_time
from lakestow.landing.clocks import FURTHEST_ZONE, HOUR, TOLERANCE, FileTimes, shown_distance
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState

_ONE_COPY = 900  # seconds within which files may have been copied here together
_LONG_BEFORE = 2 * 24 * HOUR
BEFORE_OR_AFTER: dict[Reply, str] = {
    "apply": "If these changes were made after the reload began",
    "skip": "If they were made before it, so that it holds them",
}


def with_clocks(reload: Reload, table: LandingTable, state: TableState) -> Reload:
    """The reload, knowing how far the names of the change files are behind the clock that dated it."""
    if reload.is_dated_by_producer:
        return reload
    behind = shown_distance(change_times(table, state.files), reload.cut)
    return replace(reload, clocks=Clocks(names=behind or 0, known=behind is not None, commits_known=False))


def with_sure_cut(reload: Reload, table: LandingTable, state: TableState, answer: Reply | None) -> Reload:
    """Asks about change files that their names put before the reload, where the names may mislead."""
    if reload.is_dated_by_producer:
        return reload
    times, clocks = change_times(table, state.files), reload.clocks
    loaded = [piece.file.info.modified for piece in reload.pieces]
    old_load = max((record.modified for record in state.files.values() if record.is_load), default=0)

    def came_with_it(file: FileTimes) -> bool:
        came_with_old_load = file.name in state.files and file.landed <= old_load + _ONE_COPY
        return _came_with(file, loaded) and not came_with_old_load

    late = _late_and_before(times, reload.cut, clocks)
    doubtful = [file for file in late if came_with_it(file) or _may_be_in_another_zone(file, reload.cut, clocks)]
    if not doubtful:
        return reload
    cut = _answered_cut(table, doubtful, times, reload.cut, clocks, answer)
    return replace(reload, cut=cut, clocks=replace(clocks, known=True))


def with_sure_last_cut(table: LandingTable, state: TableState, pending: Pending, answer: Reply | None) -> TableState:
    """Asks the same about change files that land once the reload is stored."""
    cut, clocks = state.horizon.cut, state.horizon.clocks
    loads = [record for record in state.files.values() if record.is_load and record.in_force]
    if cut is None or not pending.pieces or any(record.twin for record in loads):
        return state
    times = change_times(table, state.files)
    if not clocks.known and (behind := shown_distance(times, cut)) is not None:
        clocks = replace(clocks, names=behind, known=True)
    late = [file for file in _late_and_before(times, cut, clocks) if file.name not in state.files]
    loaded = [record.written for record in loads]
    if doubtful := [file for file in late if _came_with(file, loaded) or _may_be_in_another_zone(file, cut, clocks)]:
        cut, clocks = _answered_cut(table, doubtful, times, cut, clocks, answer), replace(clocks, known=True)
    return with_last_cut(state, cut, clocks)


def with_last_cut(state: TableState, cut: float, clocks: Clocks) -> TableState:
    """The state in which the reload that is stored has this cut."""
    last = state.epochs[-1]
    epochs = [*state.epochs[:-1], replace(last, cut=cut, clocks=clocks) if last.cut == state.horizon.cut else last]
    return replace(state, horizon=replace(state.horizon, cut=cut, clocks=clocks), epochs=epochs)


def load_written_again(table: LandingTable, state: TableState, pending: Pending) -> tuple[float, HeldBackError] | None:
    """When a load came again unchanged, and the question, if the change files since the first time have all gone."""
    landing, present = table.settings.landing, {file.name for file in table.source.files}
    loads = {name for name, record in state.files.items() if record.is_load and record.in_force} & present
    if not loads or not loads <= pending.touched.keys() or landing.files_expire or landing.retention is not None:
        return None
    changes = {name for name, record in state.files.items() if record.in_force and not record.is_load}
    if not changes or changes & present or all(state.files[name].expired for name in changes):
        return None
    seen = "The load was written again with the same content, and the change files that followed it are gone."
    answers: dict[Reply, str] = {
        "skip": "If it is a reload, as of a source that was restored, so that those changes must be undone",
        "apply": "If it was only copied, so that they stay applied",
    }
    return min(pending.touched[name].modified for name in loads), question(table.name, seen, answers)


def changes_long_before_the_load(
    table: LandingTable, state: TableState, pending: Pending
) -> tuple[float, HeldBackError] | None:
    """When the first load was written, and the question, if every clock says that some changes are days older.

    In a zone that was copied whole the modification times are all new, and the changes go on top of the load.
    """
    if state.horizon.cut is not None or state.applies_old_changes or not pending.pieces:
        return None
    new = {piece.file.name for piece in pending.pieces}
    stored_loads = [record.written for record in state.files.values() if record.is_load and record.in_force]
    loaded = min([*stored_loads, *(piece.written for piece in pending.pieces if piece.file.is_load)], default=None)
    if loaded is None:
        return None
    old = [
        file
        for file in change_times(table, state.files)
        if abs(file.distance) <= FURTHEST_ZONE and max(file.own, file.landed) < loaded - _LONG_BEFORE
        if file.name in new or not stored_loads
    ]
    if not old:
        return None
    seen = (
        f"{_named(old)} written days before the load ({spelled_time(loaded)}), by name and by modification time. "
        "Changes from before a load would put old values back."
    )
    answers: dict[Reply, str] = {
        "skip": "If the load is newer than these changes",
        "apply": "If the load is older, and was only copied here later",
    }
    return loaded, question(table.name, seen, answers)


def _late_and_before(times: list[FileTimes], cut: float, clocks: Clocks) -> list[FileTimes]:
    """The files whose names are before the cut, and that landed well after their names' time."""
    return [file for file in times if file.own + clocks.names < cut and file.distance - clocks.names > TOLERANCE]


def _came_with(file: FileTimes, loaded: list[float]) -> bool:
    return bool(loaded) and min(loaded) - _ONE_COPY <= file.landed <= max(loaded) + _ONE_COPY


def _may_be_in_another_zone(file: FileTimes, cut: float, clocks: Clocks) -> bool:
    return not clocks.known and file.landed >= cut and file.distance <= FURTHEST_ZONE


def _answered_cut(
    table: LandingTable,
    doubtful: list[FileTimes],
    times: list[FileTimes],
    cut: float,
    clocks: Clocks,
    answer: Reply | None,
) -> float:
    if answer == "skip":
        return cut
    if answer == "apply":  # a file's first commits may be older than its name
        first = min(file.own for file in doubtful)
        return max([first - HOUR, *(file.own + 0.5 for file in times if file.own < first)]) + clocks.names
    seen = (
        f"{_named(doubtful)} named before the reload ({spelled_time(cut + table.settings.reload_overlap)}), but "
        "landed with it or after it. The reload may have been copied here late, or the names may be in another zone."
    )
    raise question(table.name, seen, BEFORE_OR_AFTER)


def _named(files: list[FileTimes]) -> str:
    first = min(files, key=lambda file: file.own).name
    return f"{first} was" if len(files) == 1 else f"{first} and {len(files) - 1:,} more were"
