"""The commands for whoever is on call: status, log, abort, report and settings."""

import json
import sys
import time
from argparse import Namespace
from contextlib import suppress

from rich.console import Console

from lakestow.cli.arguments import output_path
from lakestow.cli.render import say, show_gaps, show_quarantined, show_table, waiting_changes
from lakestow.config.loader import load_as_written, load_for_monitoring
from lakestow.config.models import Project
from lakestow.config.patterns import matches
from lakestow.config.reference import reference
from lakestow.config.schema import project_schema
from lakestow.errors import LakestowError, SettingsError
from lakestow.files import files_at, read_bytes
from lakestow.monitor import runs
from lakestow.monitor.report import brief_size, report
from lakestow.monitor.settings import settings
from lakestow.monitor.status import Status, TableStatus, brief_duration, status
from lakestow.state.logs import SPARK_LOG, log_folder
from lakestow.state.records import recent_runs
from lakestow.state.runs import RunResult

_STYLES = {"info": "", "note": "yellow", "error": "red"}
_TIME = "%Y-%m-%d %H:%M:%S"


def show_status(arguments: Namespace) -> bool:
    checks = arguments.check or arguments.max_lag is not None
    if arguments.watch and checks:
        raise SettingsError("--watch goes on for good, so it cannot give --check's exit status.")
    project, patterns = _project(arguments), (arguments.table,) if arguments.table else arguments.tables
    if arguments.watch:
        with suppress(KeyboardInterrupt):
            shown = None
            while True:
                current = status(project, patterns)
                # A terminal is drawn anew. A pipe gets the status only when more than the clock has changed.
                news = (
                    [(t.name, t.state, t.doing, t.waiting_files, t.last_run) for t in current.tables],
                    [(r.run, r.state) for r in current.runs],
                )
                if sys.stdout.isatty() or news != shown:
                    Console().clear()
                    _print_status(current, arguments, indent=None)
                    sys.stdout.flush()
                shown = news
                time.sleep(project.poll_interval)
        return True
    current = status(project, patterns)
    _print_status(current, arguments, indent=2)
    problems = current.problems(arguments.max_lag) if checks else []
    if problems:
        say(
            f"Check failed: {'; '.join(problems[:20])}{f'; and {len(problems) - 20} more' * (len(problems) > 20)}.",
            "red",
        )
    return not problems


def _print_status(current: Status, arguments: Namespace, indent: int | None) -> None:
    if arguments.json:
        print(current.model_dump_json(indent=indent))
        return
    if arguments.table:
        for table in current.tables:
            _print_table(table)
    else:
        _print_tables(current)
    for run in current.runs:
        begun = f"Run {run.run} ({run.command}), begun {run.started:{_TIME}} UTC"
        said = f"{begun}: {run.state}, {brief_duration(run.seconds)}."
        say(f"{said} {run.error or ''}".strip(), "red" if run.error else "", stderr=False)
    for note in current.notes:
        say(note, "yellow")


def _print_tables(current: Status) -> None:
    def counts(tables: list[TableStatus]) -> list[str]:
        known = [table.rows for table in tables if table.rows is not None]
        return [
            f"{sum(known):,}" if known else "",
            f"{sum(table.changed_rows for table in tables):,}",
            brief_duration(sum(table.seconds for table in tables)),
            brief_duration(max((table.lag_seconds for table in tables), default=0)),
            f"{sum(table.waiting_files for table in tables):,}",
            f"{sum(table.small_files for table in tables):,}",
        ]

    rows = [[table.name, table.state, *counts([table])] for table in current.tables]
    headers = ["Table", "State", "Rows", "Changed", "Time", "Lag", "Waiting files", "Small files"]
    show_table(headers, [*rows, ["Total", "", *counts(current.tables)]], numbers=range(2, 8))
    say(", ".join(f"{count:,} {state}" for state, count in current.totals.items()) + ".", stderr=False)
    for table in current.tables:
        show_quarantined(table.name, table.quarantined)
        show_gaps(table.name, table.gaps)
        if table.waiting_since:
            since = f"the first since {table.waiting_since:{_TIME}} UTC"
            say(f"{table.name}: {waiting_changes(table.name, table.waiting_changes)}, {since}.", stderr=False)
        if table.error and table.state != "Canceled":
            say(f"{table.name}: {'Last time: ' * (table.state != 'Error')}{table.error}", "red", stderr=False)


def _print_table(table: TableStatus) -> None:
    files = table.footprint
    facts = {
        "State": table.state + f" ({table.doing})" * bool(table.doing),
        "Rows": table.rows is not None and f"{table.rows:,}",
        "Files": files and f"{files.files:,} ({brief_size(files.bytes)}), {files.small_files:,} of them small",
        "Lag": brief_duration(table.lag_seconds),
        "Latest change": table.latest_change and f"{table.latest_change:{_TIME}} UTC",
        "Landing files": f"{table.stored_files:,} stored, {table.waiting_files:,} waiting",
        "Deferred changes": table.waiting_changes and f"{table.waiting_changes:,}",
        "In quarantine": table.quarantined and f"{table.quarantined:,}",
        "Last work": table.last_run and f"{table.changed_rows:,} rows in {brief_duration(table.seconds)}",
        "Log": table.last_run and f"lakestow log {table.last_run} --tables {table.name}",
        "Notes": " ".join(table.notes),
        "Error": table.error,
        "Statement": table.statement,
    }
    say(table.name, "bold", stderr=False)
    for name, value in facts.items():
        if value:
            say(f"  {name:<17}{value}".replace("\n", "\n" + 19 * " "), "red" * (name == "Error"), stderr=False)


def show_log(arguments: Namespace) -> bool:
    project = _project(arguments)
    if arguments.runs is not None:
        every = arguments.tables == ("%",)
        found = recent_runs(project.state_path, arguments.runs, with_work=not every)
        _print_runs(
            [r for r in found if every or matches(arguments.tables, [t.name for t in r.tables])], arguments.json
        )
        return True
    record = runs.find_run(project, arguments.run, arguments.tables)
    run = record.run
    if arguments.spark:
        if (output := read_bytes(f"{log_folder(project.state_path, run)}/{SPARK_LOG}")) is None:
            raise LakestowError(f"Run {run} started no Spark. If it was given one, the platform has its log.")
        sys.stdout.buffer.write(output)
        return True
    lines = runs.log_lines(project, run, arguments.tables, arguments.follow)
    if arguments.json and not arguments.follow:
        print(json.dumps({"run": run, "lines": [line.model_dump(mode="json") for line in lines]}, indent=2))
        return True
    say(f"Run {run}; times are UTC.", "dim")
    with suppress(KeyboardInterrupt):
        for line in lines:
            text = f"{line.at:{_TIME}} {f'{line.table}: ' * bool(line.table)}{line.text}"
            text += f"\n{line.details}".rstrip().replace("\n", "\n    ") if line.details else ""
            say(line.model_dump_json() if arguments.json else text, _STYLES[line.level], stderr=False)
    if record.state == "Dead":
        say(str(record.error), "red")
    return True


def _print_runs(found: list[RunResult], as_json: bool) -> None:
    if as_json:
        print(json.dumps([run.model_dump(mode="json") for run in found], indent=2))
        return
    rows = [
        [
            run.run,
            run.command,
            run.state,
            f"{run.started:{_TIME}}",
            brief_duration(run.seconds),
            f"{len(run.tables):,}",
            f"{sum(table.state == 'Error' for table in run.tables):,}",
            f"{sum(t.changed_rows for t in run.tables):,}",
        ]
        for run in found
    ]
    show_table(["Run", "Command", "State", "Begun (UTC)", "Time", "Tables", "Failed", "Rows"], rows, range(4, 8))


def abort(arguments: Namespace) -> bool:
    ended = runs.abort(project := _project(arguments), arguments.run)
    if ended or arguments.json:
        _print_runs(ended, arguments.json)
    else:
        say(f"No run is under way in {project.state_path}.", stderr=False)
    return True


def write_report(arguments: Namespace) -> bool:
    path = output_path(arguments.output)
    files_at(path).write(path, report(_project(arguments), arguments.tables).encode(errors="replace"))
    print(json.dumps({"report": path}) if arguments.json else path)
    return True


def show_settings(arguments: Namespace) -> bool:
    if arguments.schema or arguments.reference:
        print(json.dumps(project_schema(), indent=1) if arguments.schema else reference().rstrip())
        return True
    try:
        project = load_as_written(arguments.config, dict(arguments.set))[0]
    except SettingsError:  # a variable may stand for a number
        project = _project(arguments)
    found = settings(project)
    if arguments.json:
        print(found.model_dump_json(indent=2))
        return True
    say(", ".join(f"{name} {version}" for name, version in found.versions.items()), stderr=False)
    for each in found.settings:
        say(
            f"{each.key}: {json.dumps(each.value, ensure_ascii=False)}{'  # default' * each.default}",
            "dim" * each.default,
            stderr=False,
        )
    return True


def _project(arguments: Namespace) -> Project:
    return load_for_monitoring(arguments.config, dict(arguments.set), arguments.secrets)
