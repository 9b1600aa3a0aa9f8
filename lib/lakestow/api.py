"""lakestow from Python. Each function does what the command of its name does, and returns what that prints.

A table that fails is in the result, whose `ok` is then false. What stops a whole run raises LakestowError.
Without `spark`, the active session is used, or one is started for the call.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

from lakestow.config.loader import load_project
from lakestow.config.models import Project
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs import erase as _erase
from lakestow.jobs import query as _query
from lakestow.jobs import store as _store
from lakestow.jobs import verify as _verify
from lakestow.jobs.erase import Erasure
from lakestow.jobs.options import Reply, StoreOptions
from lakestow.jobs.preview import Preview, preview
from lakestow.jobs.query import Answer
from lakestow.jobs.verify import Verification
from lakestow.monitor import status as _status
from lakestow.monitor.control import control_readables, publish
from lakestow.monitor.runs import abort
from lakestow.monitor.status import Status
from lakestow.state.runs import RunResult, TableResult

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = [
    "Answer",
    "Erasure",
    "LakestowError",
    "Preview",
    "Project",
    "RunResult",
    "SettingsError",
    "Status",
    "TableResult",
    "Verification",
    "abort",
    "compact",
    "erase",
    "land",
    "load_project",
    "plan",
    "run",
    "sql",
    "status",
    "store",
    "verify",
]  # fmt: skip
Tables = str | Sequence[str]


class Options(TypedDict, total=False):
    tables: Tables
    only: Literal["load", "changes"] | None
    reload: bool
    reload_from: datetime | None
    allow_removal: bool
    answer: Reply | None
    rebuild: bool
    apply: bool


def run(
    project: Project, spark: SparkSession | None = None, *, full: bool = False, **options: Unpack[Options]
) -> RunResult:
    return _job(project, spark, replace(_options(options), lands=True, full=full, compacts="due"))


def land(project: Project, spark: SparkSession | None = None, *, tables: Tables = "%", full: bool = False) -> RunResult:
    return _job(project, spark, StoreOptions(_patterns(tables), lands=True, full=full, stores=False))


def store(project: Project, spark: SparkSession | None = None, **options: Unpack[Options]) -> RunResult:
    return _job(project, spark, _options(options))


def compact(
    project: Project, spark: SparkSession | None = None, *, tables: Tables = "%", dry_run: bool = False
) -> RunResult:
    return _job(project, spark, StoreOptions(_patterns(tables), stores=False, compacts="all", dry_run=dry_run))


def plan(project: Project, spark: SparkSession | None = None, **options: Unpack[Options]) -> Preview:
    return preview(project, _options(options), spark)


def verify(
    project: Project, spark: SparkSession | None = None, *, tables: Tables = "%", source: bool = False
) -> Verification:
    return _verify.verify(project, _patterns(tables), source, spark)


def erase(
    project: Project,
    table: str,
    keys: Sequence[Mapping[str, object]],
    spark: SparkSession | None = None,
    *,
    yes: bool = False,
    undo: bool = False,
) -> Erasure:
    """A key maps its columns to their values, as in {"id": 42}."""
    texts = [
        {
            name: value.hex() if isinstance(value, bytes) else None if value is None else str(value)
            for name, value in key.items()
        }
        for key in keys
    ]
    return _erase.erase(project, table.lower(), texts, _erase.EraseOptions(yes, undo), spark, publish=publish)


def status(project: Project, *, tables: Tables = "%") -> Status:
    return _status.status(project, _patterns(tables))


def sql(
    project: Project, statement: str, spark: SparkSession | None = None, *, as_of: datetime | None = None
) -> Answer:
    return _query.query(project, statement, spark, as_of=_seconds(as_of), also=control_readables(project))


def _job(project: Project, spark: SparkSession | None, options: StoreOptions) -> RunResult:
    if not isinstance(project, Project):
        raise SettingsError("Pass a project, as load_project gives it.")
    result = _store.store(project, options, spark, publish=publish)
    if result.interrupted:  # the caller is to stop too
        raise KeyboardInterrupt
    return result


def _options(given: Options) -> StoreOptions:
    since = _seconds(given.get("reload_from"))
    read = {"tables": _patterns(given.get("tables", "%")), "reload_from": since}
    return StoreOptions(**cast(Any, {**given, **read, "reload": given.get("reload", False) or since is not None}))


def _patterns(tables: Tables) -> tuple[str, ...]:
    if not tables:
        raise SettingsError("tables is empty. Leave it out to take them all.")
    return tuple(each.strip() for each in (tables.split(",") if isinstance(tables, str) else tables))


def _seconds(time: datetime | None) -> float | None:
    """A time with no zone is UTC, as on the command line."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None
