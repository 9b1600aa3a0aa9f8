"""`--watch` in a terminal or under a supervisor: signals, and a line for each batch."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, current_thread, main_thread

from lakestow.cli import render
from lakestow.config.models import Project
from lakestow.errors import SettingsError
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.running import Progress
from lakestow.jobs.watch import watch
from lakestow.monitor.control import publish
from lakestow.state.runs import RunResult


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    """Schedulers stop a task with SIGTERM, which then does what Ctrl-C does."""
    if current_thread() is not main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def watch_until_signalled(project: Project, options: StoreOptions, progress: Progress, quiet: bool) -> RunResult:
    if options.reload or options.rebuild or options.allow_removal or options.full:
        raise SettingsError("--reload, --rebuild, --full and --allow-removal are for one run. Use them before --watch.")
    stop = Event()

    def on_signal(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        render.say("Stopping once the batches under way are done. Ask again to stop at once.")

    def on_progress(table: str, doing: str | None) -> None:
        progress(table, doing if sys.stderr.isatty() else None)  # a log gets one line a batch

    earlier = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        render.say(f"Watching {project.landing.path}. Stop with Ctrl-C.")
        on_batch, on_note = partial(render.show_batch, stderr=quiet), partial(render.say, style="yellow")
        return watch(project, options, stop, None, on_progress, on_batch, on_note, publish)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
