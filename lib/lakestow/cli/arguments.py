"""The command line's grammar."""

import argparse
from datetime import UTC, datetime
from pathlib import Path

from lakestow import __version__
from lakestow.config import units
from lakestow.config.loader import load_project
from lakestow.config.models import Project
from lakestow.jobs.foreign import FORMATS
from lakestow.jobs.options import REPLIES

DEFAULT_CONFIG = "lakestow.yaml"
_FULL = "copy every row whatever incremental_column says, which catches deletes"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="lakestow", description="Turns landing files into exact lake tables.")
    top.add_argument("--version", action="version", version=f"lakestow {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, tables: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument(
            "-c",
            "--config",
            default=DEFAULT_CONFIG,
            metavar="FILE",
            help="the project file (default: lakestow.yaml)",
        )
        sub.add_argument("--json", action="store_true", help="print one JSON document")
        sub.add_argument(
            "--set",
            type=_setting,
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="override a setting, as in tables.orders.keys=[id]",
        )
        sub.add_argument(
            "--secrets", metavar="STORE", help="a folder of files, or databricks:SCOPE, to read ${NAME} from"
        )
        if name in ("land", "store", "run", "compact"):
            sub.add_argument("--result", metavar="FILE", help="write the run's result there as JSON, however it ends")
        if tables:
            sub.add_argument(
                "--tables",
                type=_patterns,
                default=("%",),
                metavar="a,b%",
                help="only these tables; %% matches anything",
            )
        return sub

    demo = commands.add_parser("demo", help="store a small landing zone and show the result")
    demo.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("lakestow-demo"),
        metavar="DIR",
        help="a new folder (default: lakestow-demo)",
    )

    init = commands.add_parser("init", help="look at a landing zone and print a project file for it")
    init.add_argument("landing", type=output_path, metavar="LANDING", help="the folder that holds the tables' folders")

    _store_options(command("plan", "show what the next store would do, with its statements"))
    land = command("land", "copy the source database's tables into the landing zone")
    land.add_argument("--full", action="store_true", help=_FULL)
    for name, summary in [
        ("store", "store new landing files in their tables"),
        ("run", "land if there is a source, then store, then compact where it is due"),
    ]:
        store = command(name, summary)
        _store_options(store)
        store.add_argument("--watch", action="store_true", help="keep going as files land, until SIGTERM or Ctrl-C")
    store.add_argument("--full", action="store_true", help=_FULL)
    _compact_options(command("compact", "merge small files, and remove what is no longer needed"))
    verify = command("verify", "compare the stored values with the landing files")
    verify.add_argument("--source", action="store_true", help="compare with the source database instead")
    erase = command("erase", "remove some keys from all that is stored, for good", tables=False)
    erase.add_argument("table", metavar="TABLE")
    keys = erase.add_mutually_exclusive_group(required=True)
    keys.add_argument(
        "--key", action="append", metavar="id=42", help="a=1,b=2 for a key of several columns; may be repeated"
    )
    keys.add_argument("--keys-from", metavar="FILE", help="a CSV file whose first line names the key's columns")
    erase.add_argument("--undo", action="store_true", help="let these keys be stored again")
    erase.add_argument("--yes", action="store_true", help="do it; otherwise it only shows what it would do")
    status = command("status", "show each table's state, lag and waiting files")
    status.add_argument("table", nargs="?", metavar="TABLE", help="show this table in full, with its error")
    status.add_argument("--watch", action="store_true", help="follow it until Ctrl-C")
    status.add_argument("--check", action="store_true", help="exit with 1 if a table or the last run has failed")
    status.add_argument("--max-lag", type=_duration, metavar="2h", help="and if a table is further behind")
    log = command("log", "show a run's log, or list the runs")
    log.add_argument("run", nargs="?", metavar="RUN", help="default: the last that had work")
    what = log.add_mutually_exclusive_group()
    what.add_argument("-f", "--follow", action="store_true", help="go on until the run ends")
    what.add_argument("--runs", type=int, nargs="?", const=20, metavar="N", help="list the last N runs (default: 20)")
    what.add_argument("--spark", action="store_true", help="show Spark's own output")
    abort = command("abort", "stop the runs that are under way", tables=False)
    abort.add_argument("run", nargs="?", metavar="RUN", help="only this run")
    report = command("report", "write a one-file HTML report")
    report.add_argument("-o", "--output", default="lakestow-report.html", metavar="FILE", help="default: %(default)s")
    settings = command("settings", "print the effective settings and versions, with no secrets", tables=False)
    settings.add_argument("--schema", action="store_true", help="print the project file's JSON Schema instead")
    settings.add_argument("--reference", action="store_true", help="print what each setting means instead")
    deploy = command("deploy", "write a folder that is ready to submit to a cluster", tables=False)
    deploy.add_argument("target", choices=("spark-submit", "databricks", "emr", "emr-serverless"))
    deploy.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: deploy/TARGET")
    deploy.add_argument(
        "--no-libraries", action="store_true", help="write only the definitions, with no archive or wheel"
    )
    query = command("sql", "query the project's tables by name", tables=False)
    query.add_argument("statement", metavar="SELECT")
    query.add_argument(
        "--as-of", type=_time, metavar="TIME", help="show tables as the source was then, from their history"
    )
    return top


def project_of(arguments: argparse.Namespace) -> Project:
    return load_project(arguments.config, dict(arguments.set), arguments.secrets)


def output_path(text: str) -> str:
    return text if "://" in text else str(Path(text).resolve())


def _store_options(store: argparse.ArgumentParser) -> None:
    how = store.add_mutually_exclusive_group()
    how.add_argument("--only", choices=("load", "changes"), help="store only full loads, or only changes")
    how.add_argument(
        "--reload",
        action="store_true",
        help="start again from the landing files, or publish a waiting reload now",
    )
    store.add_argument(
        "--reload-from",
        type=_time,
        metavar="TIME",
        help="start again from what was written since TIME (UTC unless it has a zone)",
    )
    store.add_argument("--allow-removal", action="store_true", help="publish what max_removed holds back")
    store.add_argument("--answer", choices=REPLIES, help="answer the question that a table is held back with")
    store.add_argument("--apply", action="store_true", help="apply waiting changes now, whatever apply_when says")
    store.add_argument("--rebuild", action="store_true", help="rewrite the stored rows in a new format or partitioning")


def _compact_options(compact: argparse.ArgumentParser) -> None:
    compact.add_argument(
        "--dry-run", action="store_true", help="show the files and bytes before and after; change nothing"
    )
    foreign = compact.add_argument_group("a table that lakestow did not write, with no project file")
    which = foreign.add_mutually_exclusive_group()
    which.add_argument("--catalog-table", metavar="DB.NAME", help="a table in Spark's catalog")
    which.add_argument(
        "--path",
        type=output_path,
        metavar="DIR",
        help="a Delta table or a folder",
    )
    foreign.add_argument("--format", type=str.lower, choices=FORMATS, help="of the files under --path")
    foreign.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether each text file begins with a header"
    )
    foreign.add_argument(
        "--only-writer", action="store_true", help="nothing else writes it meanwhile; for S3 and shared mounts"
    )
    foreign.add_argument("--target-file-size", type=_size, metavar="SIZE", help="default: 128MB")


def _size(text: str) -> int:
    try:
        return max(1, units.size(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _duration(text: str) -> float:
    try:
        return units.seconds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.split(".")):
        raise argparse.ArgumentTypeError("write it as KEY=VALUE, as in parallel_tables=8")
    return key.strip(), value


def _patterns(text: str) -> tuple[str, ...]:
    return tuple(pattern.strip() for pattern in text.split(","))


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2027-01-31T08:00:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
