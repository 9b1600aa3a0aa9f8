"""The report: one HTML page that needs nothing else."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import pairwise

from lakestow.changes.record import Schema
from lakestow.config import units
from lakestow.config.models import Project
from lakestow.config.patterns import matches
from lakestow.errors import LakestowError
from lakestow.monitor.status import brief_duration, status
from lakestow.state.footprint import SIZE_STEPS
from lakestow.state.ledger import Ledger, read_ledger
from lakestow.state.records import recent_runs
from lakestow.state.runs import RunResult, TableResult

_RUNS = 30
_URGENCY = ("Error", "Canceled", "Loading", "Queued", "Completed")


@dataclass(frozen=True)
class _Span:
    table: TableResult
    left: float  # these two in percent of the run's time
    width: float


def report(project: Project, patterns: tuple[str, ...] = ("%",)) -> str:
    from jinja2 import Environment, StrictUndefined

    current, runs = status(project, patterns), recent_runs(project.state_path, _RUNS, with_work=True)
    past: dict[str, list[tuple[RunResult, TableResult]]] = defaultdict(list)
    for run in reversed(runs):
        for table in run.tables:
            past[table.name].append((run, table))
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"duration": brief_duration, "size": brief_size, "number": "{:,}".format}
    pages.filters["time"] = "{:%Y-%m-%d %H:%M:%S}".format
    steps = list(map(units.spelled_size, SIZE_STEPS))
    return pages.from_string((files(__package__) / "report.html").read_text(encoding="utf-8")).render(
        status=current,
        tables=sorted(current.tables, key=lambda table: (_URGENCY.index(table.state), -table.lag_seconds, table.name)),
        runs=runs,
        timeline=_timeline(runs[0], patterns) if runs else [],
        past=past,
        shapes={table.name: _schema_changes(project, table.name) for table in current.tables},
        size_labels=[*(f"under {step}" for step in steps), f"{steps[-1]} or more"],
    )


def brief_size(size: int) -> str:
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.{int(bool(power))}f} {' KMGT'[power].strip()}B"


def _timeline(run: RunResult, patterns: tuple[str, ...]) -> list[_Span]:
    spans, length = [], max(run.seconds, 0.01)
    for table in run.tables:
        if table.started and matches(patterns, [table.name]):
            start = (table.started - run.started).total_seconds()
            end = (table.ended - run.started).total_seconds() if table.ended else length
            spans.append(_Span(table, 100 * start / length, 100 * (min(end, length) - start) / length))
    return sorted(spans, key=lambda span: span.left)


def _schema_changes(project: Project, table: str) -> list[tuple[datetime, str]]:
    ledger = Ledger()
    with suppress(LakestowError):  # the table's error says so
        ledger = read_ledger(project.state_path, table) or ledger
    return [
        (datetime.fromtimestamp(after.since, UTC), _difference(before.schema, after.schema))
        for before, after in pairwise(ledger.shapes)
    ]


def _difference(old: Schema, new: Schema) -> str:
    parts = [f"added {name} {kind}" for name, kind in new.columns.items() if name not in old.columns]
    parts += [
        f"{name} from {old.columns[name]} to {kind}"
        for name, kind in new.columns.items()
        if old.columns.get(name, kind) != kind
    ]
    parts += [f"removed {name}" for name in old.columns if name not in new.columns]
    return ", ".join(parts + [f"keys now ({', '.join(new.keys)})"] * (old.keys != new.keys))
