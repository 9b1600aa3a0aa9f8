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


def with_clocks(reload: Reload, table: LandingTable, state: TableState) -> Reload:
    """The reload, knowing how far the names of the change files are behind the clock that dated it."""
    if reload.is_dated_by_producer:
        return reload
    behind = shown_distance(change_times(table, state.files), reload.cut)
    return replace(reload, clocks=Clocks(names=behind or 0, known=behind is not None))


def with_sure_cut(reload: Reload, table: LandingTable, state: TableState, answer: Reply | None) -> Reload:
    """Asks about change files that their names put before the reload, where the names may mislead."""
    if reload.is_dated_by_producer:
        return reload
    times, clocks = change_times(table, state.files), reload.clocks
    first_load = min(piece.file.info.modified for piece in reload.pieces)
    old_load = max((record.modified for record in state.files.values() if record.is_load), default=0)

    def came_with_it(file: FileTimes) -> bool:
        came_with_old_load = file.name in state.files and file.landed <= old_load + _ONE_COPY
        return first_load - _ONE_COPY <= file.landed <= reload.last_modified + _ONE_COPY and not came_with_old_load

    late = _late_and_before(times, reload.cut, clocks)
    doubtful = [file for file in late if came_with_it(file) or _may_be_in_another_zone(file, reload.cut, clocks)]
    if not doubtful:
        return reload
    cut = _answered_cut(table, doubtful, times, reload.cut, clocks, answer)
    return replace(reload, cut=cut, clocks=replace(clocks, known=True))


def with_sure_last_cut(table: LandingTable, state: TableState, answer: Reply | None) -> TableState:
    """The same after a reload that came before any change file had shown the zone of the names."""
    cut, clocks = state.horizon.cut, state.horizon.clocks
    if cut is None or clocks.known:
        return state
    times = change_times(table, state.files)
    late = [file for file in _late_and_before(times, cut, clocks) if file.name not in state.files]
    doubtful = [file for file in late if _may_be_in_another_zone(file, cut, clocks)]
    if not doubtful:
        return state
    if (behind := shown_distance(times, cut)) is None:
        cut = _answered_cut(table, doubtful, times, cut, clocks, answer)
    clocks = replace(clocks, names=behind or 0, known=True)
    epochs = [*state.epochs[:-1], replace(state.epochs[-1], cut=cut, clocks=clocks)]
    return replace(state, horizon=replace(state.horizon, cut=cut, clocks=clocks), epochs=epochs)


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
    answers: dict[Reply, str] = {
        "apply": "If these changes were made after the reload began",
        "skip": "If they were made before it, so that it holds them",
    }
    raise question(table.name, seen, answers)


def _named(files: list[FileTimes]) -> str:
    first = min(files, key=lambda file: file.own).name
    return f"{first} was" if len(files) == 1 else f"{first} and {len(files) - 1:,} more were"
