"""Results as a terminal shows them. Names and values are printed as text, never as markup."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from lakestow.config.models import LIVE_SUFFIX, QUARANTINE_SUFFIX
from lakestow.jobs import running
from lakestow.jobs.preview import Preview
from lakestow.jobs.query import Answer
from lakestow.state.runs import Gaps, RunResult, TableResult, now

_SHOWN_FILES = 5
_COLOURS = {
    "Completed": "green",
    "Error": "red",
    "Loading": "cyan",
    "Queued": "yellow",
    "Canceled": "magenta",
    "Dead": "red",
    "Same": "green",
    "Different": "red",
    "Running": "cyan",
}


def say(message: str, style: str = "", stderr: bool = True) -> None:
    Console(stderr=stderr).print(Text("\n".join(map(_printable, message.split("\n"))), style), soft_wrap=True)


@contextmanager
def progress() -> Iterator[running.Progress]:
    """A line for each busy table on a terminal; elsewhere, a line for each step."""
    console = Console(stderr=True)
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    tasks: dict[str, tuple[TaskID, str]] = {}

    def update(table: str, doing: str | None) -> None:
        task, before = tasks.pop(table, (None, None))
        if doing is None:
            if task is not None:
                display.remove_task(task)
            return
        task = display.add_task("") if task is None else task
        tasks[table] = task, doing
        display.update(task, description=f"{table}: {doing}")
        if doing != before and not console.is_terminal:
            sys.stderr.write(f"{table}: {doing}\n")  # in one piece, since tables report from their own threads

    if console.is_terminal:
        display.start()
    try:
        yield update
    finally:
        if console.is_terminal:
            display.stop()


def show_landing(result: RunResult) -> None:
    rows = [[t.name, t.state, f"{t.landed or 0:,}", str(t.connections), f"{t.seconds:.1f} s"] for t in result.tables]
    show_table(["Table", "State", "Rows copied", "Connections", "Time"], rows, numbers=range(2, 5))


def show_run(result: RunResult) -> None:
    rows = [
        [
            t.name,
            t.state,
            *(f"{count:,}" for count in (t.files, t.loaded, t.upserted, t.deleted)),
            f"{t.seconds:.1f} s",
        ]
        for t in result.tables
    ]
    show_table(
        ["Table", "State", "Files", "Loaded", "Inserted or updated", "Deleted", "Time"],
        rows,
        numbers=range(2, 7),
    )
    for table in result.tables:
        show_quarantined(table.name, table.quarantined_in_all, table.quarantined)
        show_gaps(table.name, table.gaps)
        if table.compaction:
            say(f"{table.name}: {table.compaction}.", stderr=False)
        if table.waiting:
            say(f"{table.name}: {waiting_changes(table.name, table.waiting)}.", stderr=False)
        if table.trimmed_times:
            say(
                f"{table.name}: {table.trimmed_times:,} times had digits past the microsecond, which were dropped.",
                stderr=False,
            )


def show_batch(table: TableResult, stderr: bool) -> None:
    start = f"{now():%Y-%m-%d %H:%M:%S} {table.name}:"
    if table.error:
        say(f"{start} {table.error}", "red")
        return
    say(f"{start} {table.summary}", stderr=stderr)


def show_compaction(result: RunResult, dry_run: bool) -> None:
    rows = []
    for table in result.tables:
        done = table.compaction
        counts = (done.files_before, done.files_after, done.bytes_before, done.bytes_after)
        rows.append([table.name, table.state, *(f"{count:,}" for count in counts), f"{table.seconds:.1f} s"])
    show_table(
        ["Table", "State", "Files before", "Files after", "Bytes before", "Bytes after", "Time"], rows, range(2, 7)
    )
    for table in result.tables:
        if others := str(table.compaction.model_copy(update={"files_before": 0})):
            say(f"{table.name}: {'would have ' * dry_run}{others}.", stderr=False)
    if dry_run:
        say(
            "A dry run: nothing was changed. The bytes after are an estimate, and replaced files are not counted.",
            stderr=False,
        )
    elif result.ok and not any(table.compaction or table.notes for table in result.tables):
        say("Nothing to do.", stderr=False)


def waiting_changes(table: str, changes: int) -> str:
    return (
        f"{changes:,} {'change waits' if changes == 1 else 'changes wait'} to be applied, shown in {table}{LIVE_SUFFIX}"
    )


def show_problems(result: RunResult) -> None:
    for note in [
        *result.notes,
        *(f"{table.name}: {note}" for table in result.tables for note in table.notes),
    ]:
        say(note, "yellow")
    for table in result.tables:
        if table.state == "Error":
            say(f"{table.name}: {table.error}", "red")
    if result.error:
        say(result.error, "red")
    if not result.ok and result.log:
        say(f"Log: lakestow log {result.run}")


def show_preview(preview: Preview) -> None:
    if preview.copies:
        copies = [
            [c.name, "all rows" if c.full else "newer rows", f"{c.rows:,}", str(c.connections)]
            for c in preview.copies
            if not c.error
        ]
        show_table(["Table", "Copy", "About", "Connections"], copies, numbers=(2, 3))
        for copy in (copy for copy in preview.copies if copy.error):
            say(f"{copy.name}: {copy.error}", "red", stderr=False)
        say("\nWhat has already landed:", stderr=False)
    rows = [[t.name, t.format, t.work, t.action or "", f"{t.files:,}", f"{t.bytes:,}"] for t in preview.tables]
    show_table(["Table", "Format", "Work", "Table action", "Files", "Bytes"], rows, numbers=(4, 5))
    for table in preview.tables:
        if table.pending or table.statements or table.warnings or table.error:
            say(f"\n{table.name}", "bold", stderr=False)
        _show_files(table.pending)
        for statement in table.statements:
            say(f"  {statement};", stderr=False)
        for warning in table.warnings:
            say(f"  Warning: {warning}", "yellow", stderr=False)
        if table.error:
            say(f"  Error: {table.error}", "red", stderr=False)
    for rule, names in preview.passed_over.items():
        say(f"\nPassed over, because {rule}:", stderr=False)
        _show_files(names)
    if preview.passed_over_events:
        say(f"\nEvents that are passed over: {'; '.join(preview.passed_over_events)}.", stderr=False)
    for note in preview.notes:
        say(note, "yellow")


def _show_files(names: list[str]) -> None:
    for name in names[:_SHOWN_FILES]:
        say(f"  {name}", "dim", stderr=False)
    if len(names) > _SHOWN_FILES:
        say(f"  and {len(names) - _SHOWN_FILES:,} more, which --json lists", "dim", stderr=False)


def show_gaps(table: str, gaps: Gaps) -> None:
    if str(gaps):
        say(f"{table}: changes may be missing from the landing zone ({gaps}).", "yellow", stderr=False)


def show_quarantined(table: str, in_all: int, now: int | None = None) -> None:
    if in_all:
        this_run = "" if now is None else f", {now:,} of them by this run"
        say(
            f"{table}: {in_all:,} bad row{'s' * (in_all != 1)} set aside in {table}{QUARANTINE_SUFFIX}{this_run}.",
            "yellow",
            stderr=False,
        )


def show_answer(answer: Answer) -> None:
    def cell(value: object) -> str:
        return "NULL" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    show_table(answer.columns, [[cell(value) for value in row] for row in answer.rows], coloured=False)


def show_table(
    headers: Sequence[str], rows: list[list[str]], numbers: Sequence[int] = (), coloured: bool = True
) -> None:
    cells = [list(map(_printable, row)) for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    console, lines = Console(), []

    def styled(cell: str) -> Text:
        return Text(cell, _COLOURS.get(cell, "") if coloured else "")

    if console.is_terminal and sum(widths) + 3 * len(widths) > console.width:  # rich folds cells, but slowly
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, header in enumerate(cells[0]):
            table.add_column(Text(header), justify="right" if index in numbers else "left", overflow="fold")
        for row in cells[1:]:
            table.add_row(*map(styled, row))
        console.print(table)
        return
    for row in cells:
        lines.append(line := Text())
        for index, cell in enumerate(row):
            room = " " * (widths[index] - cell_len(cell))
            line.append("   " * bool(index) + room * (index in numbers))
            line.append(cell, _COLOURS.get(cell) if coloured else None)
            line.append(room * (index not in numbers and index + 1 < len(row)))
    lines[0].stylize("bold")
    lines.insert(1, Text(("─" if console.encoding.startswith("utf") else "-") * (sum(widths) + 3 * len(widths) - 3)))
    console.print(Text("\n").join(lines), soft_wrap=True)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
