"""The job erase: puts keys on a table's list, and purges them."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from lakestow import limits, sql
from lakestow.changes.erasure import ERASED, Erased
from lakestow.config.models import Project
from lakestow.errors import LakestowError, SettingsError, did_you_mean
from lakestow.jobs.damage import guarding
from lakestow.jobs.erased import with_erased
from lakestow.jobs.failures import explain
from lakestow.jobs.journal import Journal
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.pending import whole_piece
from lakestow.jobs.purge import purge
from lakestow.jobs.running import Progress, Run
from lakestow.jobs.survey import find_tables
from lakestow.jobs.tables import Tables
from lakestow.jobs.work import Work, columns_of, open_work
from lakestow.landing import values
from lakestow.landing.batch import read_batch
from lakestow.landing.formats.rows import NAME
from lakestow.landing.source import LandingFile, LandingTable
from lakestow.state.erased import erased_path, erasure_secret, read_erased
from lakestow.state.lease import Lease
from lakestow.state.ledger import Ledger, read_ledger
from lakestow.state.owner import check_owner
from lakestow.state.runs import TableResult

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Key = dict[str, str | None]  # each of its columns, as text


class Erasure(BaseModel):
    table: str
    undo: bool = False
    done: bool = False
    keys: int = 0  # that were given
    on_the_list: int = 0  # how many of them were, before
    unmatched: int = 0  # how many of the others no stored row had
    rows: dict[str, int] = Field(default_factory=dict)  # that they had, in each stored table
    landing_files: list[str] = Field(default_factory=list)  # that still hold them
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class EraseOptions:
    yes: bool = False
    undo: bool = False


def key_columns(project: Project, table: str) -> list[str]:
    check_owner(project)
    ledger = read_ledger(project.state_path, table) if re.fullmatch(r"\w+", table) else None
    if not ledger or not ledger.state.stored:
        raise SettingsError(f"No table {table} is stored{did_you_mean(table, find_tables(project).tables)}")
    if not ledger.state.schema.keys:
        raise SettingsError(f"{table} has no keys to erase rows by. Set tables.{table}.keys, and run store first.")
    return ledger.state.schema.keys


def erase(
    project: Project,
    table: str,
    keys: list[Key],
    options: EraseOptions,
    spark: SparkSession | None = None,
    progress: Progress = lambda table, doing: None,
    publish: Callable[[Run], None] = lambda run: None,
) -> Erasure:
    """Without `yes` it only finds out what it would do."""
    names = key_columns(project, table)
    if not 0 < len(keys) <= limits.ERASED_AT_ONCE:
        raise SettingsError(
            f"erase takes from 1 to {limits.ERASED_AT_ONCE:,} keys at a time, and was given {len(keys):,}."
        )
    if any(set(map(str.lower, key)) != set(map(str.lower, names)) for key in keys):
        raise SettingsError(f"A key of {table} is ({', '.join(names)}). Give each of those columns, and no other.")
    run = Run(project, StoreOptions((table,), stores=False, erases=True, dry_run=not options.yes), progress)
    found, result = Erasure(table=table, undo=options.undo), TableResult(name=table)

    def work() -> None:
        source = _source(project, table)
        run.queue(table)
        with run.reporting(result, lambda error: explain(error, source), traced=False):
            if options.yes:
                lease = Lease(project.state_path, table, guard=partial(run.check, table))
                with lease.held(
                    run.id, project.state.lease_wait, lambda holder: run.progress(table, f"waiting for {holder}")
                ):
                    _erase(run, lease, keys, found, result)
            else:
                _erase(run, None, keys, found, result)
        run.finish(result, is_news=False)
        publish(run)

    ended = run.supervise(work, spark)
    if error := ended.error or result.error:
        raise LakestowError(error)
    found.notes += result.notes
    return found


def _source(project: Project, table: str) -> LandingTable:
    found = find_tables(project)
    if table not in found.tables:
        raise SettingsError(found.clashes.get(table) or f"{table} is left out by include_tables or exclude_tables.")
    return found.tables[table]


def _erase(run: Run, lease: Lease | None, keys: list[Key], found: Erasure, result: TableResult) -> None:
    project, table = run.project, found.table
    ledger = read_ledger(project.state_path, table) or Ledger()
    source, listed = with_erased(project, _source(project, table), ledger), read_erased(project, table, ledger.erased)
    journal = Journal(project, table, ledger, lease or Lease(project.state_path, table), run.id)
    work = open_work(run, source, journal, result)
    schema = journal.state.schema
    if source.erased:
        source.erased.fitted(schema)
    secret = erasure_secret(project, table, make=not listed.hashes) if lease or listed.hashes else secrets.token_hex(32)
    asked = Erased(secret, {key: schema.columns[key] for key in schema.keys}, ())
    asked = replace(asked, hashes=_hashes(work.spark, asked, keys))
    found.keys, found.on_the_list = len(asked.hashes), len(set(asked.hashes).intersection(listed.hashes))
    if not found.undo:
        run.progress(table, "looking for the keys")
        found.unmatched = len(set(asked.hashes) - _count_rows(work, asked, found) - set(listed.hashes))
        _find_landing_files(work, asked, found, partial(run.check, table))
        if journal.state.quarantined:
            found.notes.append(
                "Their rows go from the quarantine too, and so does the text of any whose key cannot be read."
            )
    if not lease:
        return
    hashes = set(listed.hashes) - set(asked.hashes) if found.undo else {*listed.hashes, *asked.hashes}
    version = listed.version + 1
    changed = {"version": version, "grew_at": listed.grew_at if found.undo else version, "keys": asked.keys}
    changed["source"] = journal.state.source
    with guarding(work):
        journal.check_lease()
        listed.model_copy(update=changed | {"hashes": sorted(hashes)}).save(erased_path(project, table))
        if not found.undo:  # from here on, any run finishes it
            run.progress(table, "erasing")
            source = with_erased(project, source, ledger)
            purge(replace(work, tables=Tables(project, source, journal.check_lease)))
    found.done = True


def _hashes(spark: SparkSession, asked: Erased, keys: list[Key]) -> tuple[str, ...]:
    given = [
        tuple({name.lower(): value for name, value in key.items()}[name.lower()] for name in asked.keys) for key in keys
    ]
    rows = spark.createDataFrame(given, ", ".join(f"k{number} string" for number in range(len(asked.keys))))
    typed = [values.convert(f"k{number}", "string", kind) for number, kind in enumerate(asked.keys.values())]
    misfit = sql.first_of(
        (f"k{number} IS NOT NULL AND {value} IS NULL", str(number)) for number, value in enumerate(typed)
    )
    found = rows.selectExpr(asked.hash_of(typed), misfit).collect()
    for place, (_, number) in enumerate(found, start=1):
        if number is not None:
            name, kind = list(asked.keys.items())[number]
            raise LakestowError(f"In key {place}, {name} is not {values.expectation(kind)}. Nothing was erased.")
    return tuple(sorted({row[0] for row in found}))


def _count_rows(work: Work, asked: Erased, found: Erasure) -> set[str]:
    """Gives the hashes that have rows."""
    state = work.journal.state
    held = {work.tables.name(kind): work.table_of(kind).read() for kind in state.outputs}
    if state.logged:
        held["the change log"] = work.log_of(state).read(state.schema)
    seen: set[str] = set()
    for name, rows in held.items():
        counts = (
            asked.marked(rows).where(ERASED).selectExpr(f"{asked.hash_of()} AS hash").groupBy("hash").count().collect()
        )
        found.rows[name], seen = sum(count for _, count in counts), seen | {each for each, _ in counts}
    return seen


def _find_landing_files(work: Work, asked: Erased, found: Erasure, check: Callable[[], None]) -> None:
    source, state = work.source, work.journal.state

    def holding(files: list[LandingFile]) -> list[str]:
        pieces = [whole_piece(source, file, 0) for file in files]
        records = read_batch(work.spark, replace(source, erased=None), pieces, columns_of(state), 0).records
        return (
            []
            if records is None
            else [row[0] for row in asked.marked(records).where(ERASED).select(NAME).distinct().collect()]
        )

    def search(files: list[LandingFile]) -> None:
        try:
            found.landing_files += holding(files)
        except Exception:
            check()
            if len(files) == 1:
                found.notes.append(f"{files[0].name} could not be read, and may hold them too.")
                return
            search(files[: len(files) // 2])
            search(files[len(files) // 2 :])

    if not (source.source.copied and work.project.source):  # those are purged too
        search(source.source.files)
        found.landing_files.sort()
    if source.source.repeats:
        found.notes.append(f"Files that only repeat others, such as {source.source.repeats[0]}, were not searched.")
    if archive := source.settings.landing.archive:
        found.notes.append(f"The archive {archive} was not searched.")
