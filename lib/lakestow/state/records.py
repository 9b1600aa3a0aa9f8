"""The record of each run. It lies in `running/` while the run lasts, and then in `runs/`."""

from collections.abc import Set
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

from lakestow.documents import DamagedError, Document, read_document
from lakestow.files import files_at
from lakestow.state.lease import Holder
from lakestow.state.logs import LogReader
from lakestow.state.runs import RunResult, Stage, TableResult, last_result, record_table

_UNSAVED = ".unsaved"


class Running(Document):
    holder: Holder
    result: RunResult


def save_running(state_path: str, result: RunResult) -> None:
    Running(holder=Holder.me(result.run), result=result).save(f"{state_path}/running/{result.run}.json")


def save_finished(state_path: str, result: RunResult) -> None:
    """Tables that had nothing to do are left out."""
    busy = [table for table in result.tables if table.started or table.state != "Completed"]
    result.model_copy(update={"tables": busy}).save(f"{state_path}/runs/{result.run}.json")
    for suffix in (".json", f"{_UNSAVED}.json", ".abort"):
        files_at(state_path).delete(f"{state_path}/running/{result.run}{suffix}")


def mark_unsaved(state_path: str, run: str) -> None:
    """Shows that a run has ended, where a full disk has no room for its result. A new name needs no space."""
    files_at(state_path).move(f"{state_path}/running/{run}.json", f"{state_path}/running/{run}{_UNSAVED}.json")


def unfinished_runs(state_path: str) -> list[RunResult]:
    """Each is Running or Dead. The newest comes first."""
    found = []
    for run in _ids(state_path, "running"):
        with suppress(DamagedError):
            if running := read_document(Running, f"{state_path}/running/{run}.json"):
                if run.endswith(_UNSAVED):
                    found.append(_dead(running, "could not save its result: the disk may be full"))
                elif running.holder.alive:
                    found.append(running.result)
                else:
                    found.append(_dead(running, "is dead: it ended with no result"))
    # One that ended as it was read has left its process dead too.
    return [run for run in found if run.state == "Running" or not _finished(state_path, run.run)]


def bury_dead_runs(state_path: str) -> None:
    for run in unfinished_runs(state_path):
        if run.state == "Dead":
            for table in died_with(state_path, run):
                record_table(state_path, run.run, table, command=run.command)
            save_finished(state_path, run)


def died_with(state_path: str, run: RunResult) -> list[TableResult]:
    """The tables whose last word is that this run died."""
    failed = (table for table in run.tables if table.error == run.error)
    return [table for table in failed if not (last := last_result(state_path, table.name)) or last.run <= run.run]


def read_run(state_path: str, run: str) -> RunResult | None:
    return _finished(state_path, run) or next((each for each in unfinished_runs(state_path) if each.run == run), None)


def recent_runs(state_path: str, limit: int, with_work: bool = False) -> list[RunResult]:
    """The newest comes first. Only a run with work has a log, so idle ones are passed over unread."""
    unfinished, ids = {run.run: run for run in unfinished_runs(state_path)}, _ids(state_path, "runs")
    worked = set(files_at(state_path).children(f"{state_path}/logs")) if with_work else set(ids)
    wanted = sorted(worked.intersection(ids) | unfinished.keys(), reverse=True)[:limit]
    return [found for run in wanted if (found := unfinished.get(run) or _finished(state_path, run))]


def ask_to_abort(state_path: str, run: str) -> None:
    files_at(state_path).write(f"{state_path}/running/{run}.abort", b"")


def is_asked_to_abort(state_path: str, run: str) -> bool:
    return files_at(state_path).exists(f"{state_path}/running/{run}.abort")


def remove_runs_before(state_path: str, time: float) -> None:
    files, first = files_at(state_path), f"{datetime.fromtimestamp(max(time, 0), UTC):%Y%m%dT%H%M%S}"
    running = set(_ids(state_path, "running"))
    for folder in ("runs", "logs"):
        for name in files.children(f"{state_path}/{folder}"):
            if name < first and name[0].isdigit() and name not in running:
                files.delete(f"{state_path}/{folder}/{name}")


def control_path(state_path: str) -> str:
    return f"{state_path}/control.json"


class _Forgotten(Document):
    columns: list[str]  # the sensitive ones, which no earlier failure quotes any more


def forget_what_quotes(state_path: str, table: str, sensitive: Set[str], own_run: str) -> None:
    """An error may quote a column that was never stored, so this does not wait for the table's own purge."""
    if not sensitive:
        return
    path, done = f"{state_path}/forgotten/{table}.json", None
    with suppress(DamagedError):
        done = read_document(_Forgotten, path)
    if done and sensitive <= set(done.columns):
        return
    others = [run for run in unfinished_runs(state_path) if run.state == "Running" and run.run != own_run]
    forget_failures(state_path, table, own_run)
    if not others:  # they may have the earlier settings, so the next run looks again
        _Forgotten(columns=sorted(sensitive)).save(path)


def forget_failures(state_path: str, table: str, own_run: str = "") -> None:
    """Removes the records and logs of the runs in which a table failed."""
    files, unfinished = files_at(state_path), {run.run: run for run in unfinished_runs(state_path)}
    for run in {*_ids(state_path, "runs"), *files.children(f"{state_path}/logs"), *unfinished} - {own_run}:
        record = unfinished.get(run) or _finished(state_path, run)
        if record and record.state == "Running":
            continue
        is_recorded = record and any(each.name == table and each.error for each in record.tables)
        # The record of a long run has only each table's last result.
        lines = LogReader(state_path, run).new_lines()
        if is_recorded or any(line.table == table and (line.level == "error" or line.details) for line in lines):
            for path in (f"logs/{run}", f"runs/{run}.json", f"running/{run}.json", f"running/{run}{_UNSAVED}.json"):
                files.delete(f"{state_path}/{path}")
    if files_at(state_path).exists(control_path(state_path)):
        files_at(state_path).write(f"{control_path(state_path)}.purge", b"")  # the control tables have them too
    for stage in get_args(Stage):
        if (last := last_result(state_path, table, stage)) and last.result.error and last.run != own_run:
            bare = {"error": "It failed, and the message has been purged. Run again to see it.", "statement": None}
            record_table(state_path, last.run, last.result.model_copy(update=bare), stage, last.command)


def _ids(state_path: str, folder: str) -> list[str]:
    names = files_at(state_path).children(f"{state_path}/{folder}")
    return [name.removesuffix(".json") for name in reversed(names) if name.endswith(".json")]


def _finished(state_path: str, run: str) -> RunResult | None:
    with suppress(DamagedError):
        return read_document(RunResult, f"{state_path}/runs/{run}.json")
    return None


def _dead(running: Running, fate: str) -> RunResult:
    error = f"The {running.holder} {fate}. The next run finishes the work."
    tables = [
        table.model_copy(update={"state": "Error", "error": error, "doing": None})
        if table.state == "Loading"
        else table
        for table in running.result.tables
    ]
    return running.result.model_copy(update={"state": "Dead", "error": error, "tables": tables})
