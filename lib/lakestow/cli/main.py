"""Entry points. They return on success and raise on failure, which is what job platforms look for."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lakestow.cli import render
from lakestow.cli.arguments import DEFAULT_CONFIG, parser
from lakestow.cli.demo import demo
from lakestow.cli.project_file import project_file
from lakestow.cli.watching import watch_until_signalled
from lakestow.config.loader import load_project
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs import store as store_job
from lakestow.jobs.foreign import Foreign, compact_foreign
from lakestow.jobs.plan import StoreOptions
from lakestow.jobs.preview import preview
from lakestow.jobs.propose import propose
from lakestow.jobs.query import Answer, query
from lakestow.jobs.session import STOPPED
from lakestow.monitor.status import status

_SHOWN_ROWS = 1000


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parser().parse_args(argv)
    try:
        ok = _COMMANDS[arguments.command](arguments)
    except (LakestowError, OSError, KeyboardInterrupt) as error:
        message = str(error) or STOPPED
        render.say(message, "red")
        if getattr(arguments, "json", False):
            print(json.dumps({"error": message}))
        raise SystemExit(getattr(error, "exit_status", 1)) from None
    if not ok:
        raise SystemExit(1)


def land() -> None:
    main(["land", *sys.argv[1:]])


def store() -> None:
    main(["store", *sys.argv[1:]])


def compact() -> None:
    main(["compact", *sys.argv[1:]])


def run() -> None:
    main(["run", *sys.argv[1:]])


def _store_options(arguments: Namespace) -> StoreOptions:
    if arguments.only and arguments.reload_from is not None:
        raise SettingsError("--only cannot be used with --reload-from.")
    reload = arguments.reload or arguments.reload_from is not None
    return StoreOptions(
        arguments.tables,
        arguments.only,
        reload,
        arguments.reload_from,
        arguments.allow_removal,
        arguments.rebuild,
        arguments.apply,
        lands=arguments.command != "store",
        full=getattr(arguments, "full", False),
        compacts="due" if arguments.command == "run" else None,
    )


def _plan(arguments: Namespace) -> bool:
    shown = preview(load_project(arguments.config), _store_options(arguments))
    if arguments.json:
        print(shown.model_dump_json(indent=2))
    else:
        render.show_preview(shown)
    return not any(table.error for table in shown.tables) and not any(copy.error for copy in shown.copies)


def _store(arguments: Namespace) -> bool:
    options = _store_options(arguments)
    project = load_project(arguments.config)
    with render.progress() as progress:
        result = (
            watch_until_signalled(project, options, progress, arguments.json)
            if arguments.watch
            else store_job.store(project, options, progress=progress)
        )
    if arguments.json:
        print(result.model_dump_json(indent=2))
    else:
        render.show_run(result)
    render.show_problems(result)
    return result.ok


def _land(arguments: Namespace) -> bool:
    options = StoreOptions(arguments.tables, lands=True, full=arguments.full, stores=False)
    project = load_project(arguments.config)
    with render.progress() as progress:
        result = store_job.store(project, options, progress=progress)
    if arguments.json:
        print(result.model_dump_json(indent=2))
    else:
        render.show_landing(result)
    render.show_problems(result)
    return result.ok


def _compact(arguments: Namespace) -> bool:
    if not arguments.path and (arguments.format or arguments.header is not None):
        raise SettingsError("--format and --header are for --path.")
    if arguments.path or arguments.catalog_table:
        what = Foreign(
            arguments.path, arguments.format, arguments.catalog_table, arguments.header, dry_run=arguments.dry_run
        )
        what = replace(what, target_file_size=arguments.target_file_size or what.target_file_size)
        has_project = arguments.catalog_table and (arguments.config != DEFAULT_CONFIG or Path(DEFAULT_CONFIG).exists())
        result = compact_foreign(what, load_project(arguments.config) if has_project else None)
    elif arguments.target_file_size:
        raise SettingsError("--target-file-size is for --path and --catalog-table. In a project, set target_file_size.")
    else:
        project = load_project(arguments.config)
        with render.progress() as progress:
            result = store_job.compact(project, arguments.tables, arguments.dry_run, progress=progress)
    if arguments.json:
        print(result.model_dump_json(indent=2))
    else:
        render.show_compaction(result, arguments.dry_run)
    render.show_problems(result)
    return result.ok


def _init(arguments: Namespace) -> bool:
    folder = arguments.landing.resolve()
    inside = folder.is_relative_to(Path.cwd()) and folder != Path.cwd()
    landing = folder.relative_to(Path.cwd()) if inside else folder
    name = folder.parent.name if folder.name == "landing" else folder.name
    print(project_file(propose(str(folder)), str(landing), name or "lake"), end="")
    return True


def _status(arguments: Namespace) -> bool:
    current = status(load_project(arguments.config), arguments.tables)
    if arguments.json:
        print(current.model_dump_json(indent=2))
    else:
        render.show_status(current)
    return True


def _sql(arguments: Namespace) -> bool:
    limit = None if arguments.json else _SHOWN_ROWS + 1
    answer = query(load_project(arguments.config), arguments.statement, limit=limit, as_of=arguments.as_of)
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
    "status": _status,
    "sql": _sql,
    "demo": lambda arguments: demo(arguments.folder),
}
