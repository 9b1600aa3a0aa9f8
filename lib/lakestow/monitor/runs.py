"""Reaching runs from outside: their logs, and stopping them."""

import time
from collections.abc import Iterator

from lakestow.config.models import Project
from lakestow.config.patterns import matches
from lakestow.errors import LakestowError, SettingsError
from lakestow.state.logs import Line, LogReader
from lakestow.state.owner import check_owner
from lakestow.state.records import ask_to_abort, read_run, recent_runs, unfinished_runs
from lakestow.state.runs import RunResult

_LOOK_EVERY = 0.25
_SEARCHED_RUNS = 1000


def abort(project: Project, run: str | None = None, wait: float = 60) -> list[RunResult]:
    """Stops one run, or all that are under way, and gives them as they ended."""
    check_owner(project)
    state_path, deadline = project.state_path, time.monotonic() + wait
    asked = [each.run for each in unfinished_runs(state_path) if each.state == "Running" and run in (None, each.run)]
    if run and not asked:
        raise LakestowError(f"No run {run} is under way. lakestow log --runs lists the runs.")
    for each in asked:
        ask_to_abort(state_path, each)
    while left := [each.run for each in unfinished_runs(state_path) if each.state == "Running" and each.run in asked]:
        if time.monotonic() > deadline:
            raise LakestowError(f"Run {left[0]} has not stopped yet. It is safe to kill it; the next run restores all.")
        time.sleep(_LOOK_EVERY)
    return [ended for each in asked if (ended := read_run(state_path, each))]


def find_run(project: Project, run: str | None, patterns: tuple[str, ...] = ("%",)) -> RunResult:
    """By default the last that had work for one of the tables."""
    check_owner(project)
    if run:
        if "/" in run or not (named := read_run(project.state_path, run)):
            raise SettingsError(f"There is no run {run}. log --runs lists them, and log --tables finds a table's.")
        return named
    for each in recent_runs(project.state_path, 1 if patterns == ("%",) else _SEARCHED_RUNS, with_work=True):
        if patterns == ("%",) or matches(patterns, [table.name for table in each.tables]):
            return each
    raise LakestowError("No run has had work yet." if patterns == ("%",) else "No run has had work for such a table.")


def log_lines(project: Project, run: str, patterns: tuple[str, ...] = ("%",), follow: bool = False) -> Iterator[Line]:
    """With `follow`, until the run ends."""
    reader = LogReader(project.state_path, run)
    while True:
        goes_on = follow and (found := read_run(project.state_path, run)) and found.state == "Running"
        yield from (line for line in reader.new_lines() if not line.table or matches(patterns, [line.table]))
        if not goes_on:
            return
        time.sleep(_LOOK_EVERY)
