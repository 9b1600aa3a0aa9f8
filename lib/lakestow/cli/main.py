"""Entry points. They return on success and raise on failure, which is what job platforms look for."""

import json
import os
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from lakestow import jvm
from lakestow.cli import monitoring, proving, render
from lakestow.cli.arguments import DEFAULT_CONFIG, output_path, parser, project_of
from lakestow.cli.demo import demo
from lakestow.cli.project_file import project_file
from lakestow.cli.watching import terminating_as_interrupt, watch_until_signalled
from lakestow.config.secrets import masked
from lakestow.errors import LakestowError, SettingsError
from lakestow.files import files_at
from lakestow.jobs import store as store_job
from lakestow.jobs.foreign import Foreign, compact_foreign
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.preview import preview
from lakestow.jobs.propose import propose
from lakestow.jobs.query import Answer, query
from lakestow.jobs.session import STOPPED
from lakestow.monitor.control import control_readables, publish
from lakestow.state.runs import RunResult

_SHOWN_ROWS = 1000


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parser().parse_args(argv)
    try:
        ok = _COMMANDS[arguments.command](arguments)
    except BrokenPipeError:  # the status is that of SIGPIPE, since what would have come is unknown
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (LakestowError, OSError, KeyboardInterrupt) as error:
        message, result = masked(_explained(error)), getattr(error, "result", None)
        render.say(message, "red")
        document = (
            result.model_dump_json(indent=2)
            if result
            else json.dumps({"state": "Error", "error": message, "tables": []})
        )
        with suppress(LakestowError, OSError):
            _write_result(arguments, document)
        if getattr(arguments, "json", False):
            print(document)
        raise SystemExit(getattr(error, "exit_status", 1)) from None
    if not ok:
        raise SystemExit(1)


def _explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    return str(error) or STOPPED


def console() -> None:
    """As a process of its own, which need not wait for threads that an abort left stuck in a call."""
    try:
        main()
    except SystemExit as end:
        if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
            sys.stdout.flush()
            os._exit(end.code if isinstance(end.code, int) else 1)
        raise


def land() -> None:
    main(["land", *sys.argv[1:]])


def store() -> None:
    main(["store", *sys.argv[1:]])


def compact() -> None:
    main(["compact", *sys.argv[1:]])


def verify() -> None:
    main(["verify", *sys.argv[1:]])


def erase() -> None:
    main(["erase", *sys.argv[1:]])


def run() -> None:
    main(["run", *sys.argv[1:]])


def _store_options(arguments: Namespace) -> StoreOptions:
    reload = arguments.reload or arguments.reload_from is not None
    if arguments.answer and getattr(arguments, "watch", False):
        raise SettingsError("--answer is for a question that has been asked. Give it to one run, without --watch.")
    return StoreOptions(
        arguments.tables,
        arguments.only,
        reload,
        arguments.reload_from,
        arguments.allow_removal,
        arguments.rebuild,
        arguments.apply,
        answer=arguments.answer,
        lands=arguments.command != "store",
        full=getattr(arguments, "full", False),
        compacts="due" if arguments.command == "run" else None,
    )


def _plan(arguments: Namespace) -> bool:
    shown = preview(project_of(arguments), _store_options(arguments))
    if arguments.json:
        print(shown.model_dump_json(indent=2))
    else:
        render.show_preview(shown)
    return not any(table.error for table in shown.tables) and not any(copy.error for copy in shown.copies)


def _job(arguments: Namespace, options: StoreOptions, show: Callable[[RunResult], None]) -> bool:
    _write_result(
        arguments, json.dumps({"state": "Running", "error": None, "tables": []})
    )  # an earlier run's must not pass for this one's
    project = project_of(arguments)
    with render.progress() as progress:
        if getattr(arguments, "watch", False):
            result = watch_until_signalled(project, options, progress, arguments.json)
        else:
            with terminating_as_interrupt():
                result = store_job.store(project, options, progress=progress, publish=publish)
    return _finish(arguments, result, show)


def _finish(arguments: Namespace, result: RunResult, show: Callable[[RunResult], None]) -> bool:
    _write_result(arguments, result.model_dump_json(indent=2))
    if arguments.json:
        print(result.model_dump_json(indent=2))
    else:
        show(result)
    render.show_problems(result)
    return result.ok


def _write_result(arguments: Namespace, document: str) -> None:
    if path := getattr(arguments, "result", None) and output_path(arguments.result):
        files_at(path).write(path, document.encode() + b"\n")


def _store(arguments: Namespace) -> bool:
    return _job(arguments, _store_options(arguments), render.show_run)


def _land(arguments: Namespace) -> bool:
    options = StoreOptions(arguments.tables, lands=True, full=arguments.full, stores=False)
    return _job(arguments, options, render.show_landing)


def _compact(arguments: Namespace) -> bool:
    show = partial(render.show_compaction, dry_run=arguments.dry_run)
    if not arguments.path and (arguments.format or arguments.header is not None):
        raise SettingsError("--format and --header are for --path.")
    if arguments.path or arguments.catalog_table:
        what = Foreign(
            arguments.path, arguments.format, arguments.catalog_table, arguments.header, dry_run=arguments.dry_run
        )
        what = replace(what, target_file_size=arguments.target_file_size or what.target_file_size)
        what = replace(what, only_writer=arguments.only_writer)
        has_project = arguments.catalog_table and (arguments.config != DEFAULT_CONFIG or Path(DEFAULT_CONFIG).exists())
        result = compact_foreign(what, project_of(arguments) if has_project else None)
        result.state = "Completed" if result.ok else "Error"
        return _finish(arguments, result, show)
    if arguments.target_file_size:
        raise SettingsError("--target-file-size is for --path and --catalog-table. In a project, set target_file_size.")
    return _job(
        arguments, StoreOptions(arguments.tables, stores=False, compacts="all", dry_run=arguments.dry_run), show
    )


def _init(arguments: Namespace) -> bool:
    folder, here = PurePosixPath(arguments.landing), PurePosixPath(Path.cwd())
    landing = folder.relative_to(here) if folder.is_relative_to(here) and folder != here else arguments.landing
    name = folder.parent.name if folder.name == "landing" else folder.name
    jvm.prepare({}, [arguments.landing])
    print(project_file(propose(arguments.landing.rstrip("/")), str(landing), name or "lake"), end="")
    return True


def _deploy(arguments: Namespace) -> bool:
    from lakestow.deploy.job import job_of
    from lakestow.deploy.targets import deploy

    folder = arguments.output or Path("deploy", arguments.target)
    made = deploy(job_of(arguments.config, dict(arguments.set)), arguments.target, folder, not arguments.no_libraries)
    if arguments.json:
        print(json.dumps({"folder": str(folder.absolute()), "next": made.next_steps, "notes": made.notes}, indent=2))
    else:
        print(" ".join([f"Wrote {folder}.", *made.notes, "Next:\n"]), *made.next_steps, sep="\n  ")
    return True


def _sql(arguments: Namespace) -> bool:
    limit = None if arguments.json else _SHOWN_ROWS + 1
    project = project_of(arguments)
    answer = query(project, arguments.statement, limit=limit, as_of=arguments.as_of, also=control_readables(project))
    if arguments.json:
        if len(set(answer.columns)) < len(answer.columns):
            raise SettingsError("Two of the result's columns share a name, which JSON cannot hold. Rename one with AS.")
        print(json.dumps([dict(zip(answer.columns, row, strict=True)) for row in answer.rows]))
        return True
    render.show_answer(Answer(answer.columns, answer.rows[:_SHOWN_ROWS]))
    if len(answer.rows) > _SHOWN_ROWS:
        render.say(f"These are the first {_SHOWN_ROWS:,} rows; --json prints them all.")
    return True


_COMMANDS: dict[str, Callable[[Namespace], bool]] = {
    "init": _init,
    "plan": _plan,
    "land": _land,
    "store": _store,
    "run": _store,
    "compact": _compact,
    "status": monitoring.show_status,
    "log": monitoring.show_log,
    "abort": monitoring.abort,
    "report": monitoring.write_report,
    "settings": monitoring.show_settings,
    "verify": proving.verify,
    "erase": proving.erase,
    "deploy": _deploy,
    "sql": _sql,
    "demo": lambda arguments: demo(arguments.folder),
}
